"""MindSpore Lite's ops, by family."""

from runtime.formats.ms.ops import (  # noqa: F401
    control,
    creation,
    detection,
    elementwise,
    indexing,
    matmul,
    movement,
    normalization,
    quantization,
    recurrent,
    reduction,
    sequences,
    spatial,
)
from runtime.formats.ms.ops.table import OPS

__all__ = ["OPS"]
