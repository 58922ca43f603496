"""TFLite's ops, a file for each family. Importing a family adds its ops to the table."""

from runtime.formats.tflite.ops import (  # noqa: F401
    activation,
    control,
    convolution,
    detection,
    elementwise,
    indexing,
    matmul,
    movement,
    pooling,
    recurrent,
    reduction,
    resize,
    spectral,
)
from runtime.formats.tflite.ops.table import OPS

__all__ = ["OPS"]
