"""The fused float ops that onnxruntime's optimiser writes, in the domain com.microsoft."""

from collections.abc import Sequence

import numpy as np

from runtime.formats.onnx.ops.convolution import WINDOW, conv_
from runtime.formats.onnx.ops.creation import positions
from runtime.formats.onnx.ops.matmul import gemm, scaled
from runtime.formats.onnx.ops.normalization import moments
from runtime.formats.onnx.ops.table import OPS
from runtime.formats.options import option
from runtime.model import Node
from runtime.primitives import create, move
from runtime.primitives.elementwise import add, binary, cast, clip, unary
from runtime.primitives.index import gather
from runtime.primitives.matmul import matmul
from runtime.primitives.normalize import affine, standardize
from runtime.primitives.reduce import reduce
from runtime.value import Value


def _activated(x: Value, activation: str, alpha: float = 0.0, beta: float = 0.0) -> Value:
    meanings = {
        "": lambda: x,
        "Relu": lambda: unary("relu", x),
        "Tanh": lambda: unary("tanh", x),
        "Sigmoid": lambda: unary("sigmoid", x),
        "Softplus": lambda: unary("softplus", x),
        "Softsign": lambda: unary("softsign", x),
        "LeakyRelu": lambda: unary("leaky_relu", x, slope=alpha),
        "HardSigmoid": lambda: unary("hard_sigmoid", x, slope=alpha, offset=beta),
        "HardSwish": lambda: unary("hard_swish", x),
        "Clip": lambda: clip(x, alpha, beta),
    }
    return option("activation", activation, meanings)()


@OPS.op("com.microsoft.FusedConv", reading=WINDOW)
def fused_conv(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    residual: Value | None = None,
    *,
    node: Node,
    activation: str = "",
    activation_params: Sequence[float] = (),
    group: int = 1,
) -> Value:
    return _activated(
        affine(conv_(x, weight, bias, node=node, group=group), None, residual), activation, *activation_params
    )


@OPS.op("com.microsoft.FusedGemm")
def fused_gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float = 0.5,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    slope = (0.01 if activation == "LeakyRelu" else 0.2) if activation_alpha is None else activation_alpha
    sums = gemm(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    return _activated(sums, activation, slope, activation_beta)


@OPS.op("com.microsoft.FusedMatMul")
def fused_mat_mul(
    a: Value,
    b: Value,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Value:
    a, b = (move.move_axis(x, 0, -2) if turned else x for x, turned in ((a, transBatchA), (b, transBatchB)))
    return scaled(matmul(a, b, transpose_a=bool(transA), transpose_b=bool(transB)), alpha)


@OPS.op("com.microsoft.Gelu", "com.microsoft.BiasGelu")
def bias_gelu(x: Value, bias: Value | None = None) -> Value:
    return unary("gelu", affine(x, None, bias))


@OPS.op("com.microsoft.FastGelu")
def fast_gelu(x: Value, bias: Value | None = None) -> Value:
    return unary("gelu_tanh", affine(x, None, bias))


@OPS.op("com.microsoft.QuickGelu")
def quick_gelu(x: Value, *, alpha: float = 1.702) -> Value:
    return unary("silu", x, alpha=alpha)


@OPS.op("com.microsoft.SkipLayerNormalization")
def skip_layer_normalization(
    x: Value,
    skip: Value,
    scale: Value,
    shift: Value | None = None,
    bias: Value | None = None,
    *,
    node: Node,
    epsilon: float = 1e-12,
) -> list[Value | None]:
    total = affine(add(x, skip), None, bias)
    result = affine(standardize(total, [-1], epsilon), scale, shift)
    if all(tensor is None for tensor in node.op.outputs[1:3]):
        return [result, None, None, total]
    mean, variance = moments(cast(total, np.float32), [-1])
    return [result, mean, unary("rsqrt", add(variance, epsilon)), total]


@OPS.op("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_simplified_layer_normalization(
    x: Value, skip: Value, scale: Value, bias: Value | None = None, *, epsilon: float = 1e-12
) -> list[Value | None]:
    total = affine(add(x, skip), None, bias)
    return [affine(standardize(total, [-1], epsilon, centre=False), scale, None), None, None, total]


@OPS.op("com.microsoft.EmbedLayerNormalization", ignoring=("mask_index_type",))  # it says only whether a mask is wanted
def embed_layer_normalization(
    ids: Value,
    segment_ids: Value | None,
    words: Value,
    places: Value,
    segments: Value | None,
    scale: Value,
    shift: Value,
    mask: Value | None = None,
    position_ids: Value | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Value]:
    total = add(gather(words, ids), gather(places, position_ids or positions(ids.shape[1])))
    if segments and segment_ids:
        total = add(total, gather(segments, segment_ids))
    lengths = reduce("sum", cast(binary("equal", mask, 1), np.int32), [1]) if mask else None
    result = affine(standardize(total, [-1], epsilon), scale, shift)
    return [result, lengths or create.full(ids.shape[:1], 0, np.int32), total]
