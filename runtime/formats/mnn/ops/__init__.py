"""MNN's ops, as functions over primitives. A result with no layout takes that of the op's first input."""

from runtime.formats.mnn.ops import (  # noqa: F401  (each family registers its ops)
    attention,
    control,
    convolution,
    creation,
    detection,
    elementwise,
    fused,
    indexing,
    lowered,
    movement,
    normalization,
    patches,
    pooling,
    quantization,
    recurrent,
    reduction,
    reshape,
    resize,
    rois,
    sequences,
    spectral,
)
from runtime.formats.mnn.ops.table import OPS

__all__ = ["OPS"]
