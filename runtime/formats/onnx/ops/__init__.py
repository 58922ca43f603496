"""ONNX's ops, a file for each family. Keyword defaults are the standard's."""

from runtime.formats.onnx.ops import (  # noqa: F401
    attention,
    control,
    convolution,
    creation,
    elementwise,
    experts,
    group_query_attention,
    indexing,
    loss,
    matmul,
    microsoft,
    microsoft_attention,
    microsoft_layers,
    microsoft_quantization,
    microsoft_weights,
    movement,
    nchwc,
    normalization,
    packed,
    pooling,
    quantization,
    random,
    recurrent,
    reduction,
    resize,
    sequences,
    spectral,
    state,
)
from runtime.formats.onnx.ops.table import NEWEST_OPSET, OPS

__all__ = ["NEWEST_OPSET", "OPS"]
