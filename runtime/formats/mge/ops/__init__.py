"""MegEngine's operators. Importing a family adds it to the table."""

from runtime.formats.mge.ops import (  # noqa: F401
    attention,
    convolution,
    detection,
    elementwise,
    image,
    indexing,
    matmul,
    movement,
    normalization,
    patches,
    pooling,
    recurrent,
    reduction,
)
from runtime.formats.mge.ops.table import OPS

__all__ = ["OPS"]
