"""The fused float ops that onnxruntime's optimiser writes, in the domain com.microsoft."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest

import numpy as np

from runtime.formats.onnx.ops.convolution import WINDOW, conv_
from runtime.formats.onnx.ops.matmul import gemm, scaled
from runtime.formats.onnx.ops.normalization import statistics
from runtime.formats.onnx.ops.table import OPS
from runtime.formats.options import option
from runtime.model import Node
from runtime.primitives import create, move
from runtime.primitives.elementwise import add, binary, cast, clip, mul, unary
from runtime.primitives.index import gather
from runtime.primitives.matmul import matmul
from runtime.primitives.normalize import affine, standardize
from runtime.primitives.positions import positions
from runtime.primitives.reduce import reduce
from runtime.value import Value

# Each fused activation, and the defaults of the alpha, beta and gamma that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Value], tuple[float, ...]]] = {
    "": (lambda x: x, ()),
    **{name: (partial(unary, name.lower()), ()) for name in ("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh")},
    "Clip": (clip, (-math.inf, math.inf)),
    "Elu": (lambda x, alpha: unary("elu", x, alpha=alpha), (1.0,)),
    "HardSigmoid": (lambda x, alpha, beta: unary("hard_sigmoid", x, slope=alpha, offset=beta), (0.2, 0.5)),
    "HardSwish": (partial(unary, "hard_swish"), ()),
    "LeakyRelu": (lambda x, alpha: unary("leaky_relu", x, slope=alpha), (0.01,)),
    "ParametricSoftplus": (lambda x, alpha, beta: mul(unary("softplus", mul(x, beta)), alpha), (1.0, 1.0)),
    "ScaledTanh": (lambda x, alpha, beta: mul(unary("tanh", mul(x, beta)), alpha), (1.0, 1.0)),
    "Selu": (lambda x, alpha, _, gamma: unary("elu", x, alpha=alpha, scale=gamma), (1.6732632, 0.0, 1.050701)),
    "ThresholdedRelu": (lambda x, alpha: unary("threshold_relu", x, threshold=alpha), (1.0,)),
}


def activated(x: Value, activation: str, *parameters: float | None) -> Value:
    function, defaults = option("activation", activation, _ACTIVATIONS)
    pairs = zip_longest(parameters[: len(defaults)], defaults)
    return function(x, *(default if given is None else given for given, default in pairs))


def in_layout(function: Callable[[Value], Value], channels_last: int, x: Value) -> Value:
    """Apply a function of NCHW images to an image that may have its channels last."""
    return move.channels_last(function(move.channels_first(x))) if channels_last else function(x)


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
    return activated(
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
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    sums = gemm(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    return activated(sums, activation, activation_alpha, activation_beta, activation_gamma)


@OPS.op("com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul")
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
    a, b = (move.move_axis(x, 0, -2) if swap else x for x, swap in ((a, transBatchA), (b, transBatchB)))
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
    return _skip_normalization(x, skip, scale, shift, bias, node, epsilon, centre=True)


@OPS.op("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_simplified_layer_normalization(
    x: Value, skip: Value, scale: Value, bias: Value | None = None, *, node: Node, epsilon: float = 1e-12
) -> list[Value | None]:
    return _skip_normalization(x, skip, scale, None, bias, node, epsilon, centre=False)


def _skip_normalization(
    x: Value,
    skip: Value,
    scale: Value,
    shift: Value | None,
    bias: Value | None,
    node: Node,
    epsilon: float,
    *,
    centre: bool,
) -> list[Value | None]:
    """Half floats are added in float32, so a sum past their range still normalises."""
    total = affine(add(cast(x, np.float32) if x.dtype.itemsize < 4 else x, skip), None, bias)
    result = cast(affine(standardize(total, [-1], epsilon, centre=centre), scale, shift), x.dtype)
    wanted = any(tensor is not None for tensor in node.op.outputs[1:3])
    mean, inverse = statistics(cast(total, np.float32), [-1], epsilon, centre=centre) if wanted else (None, None)
    return [result, mean, inverse, cast(total, x.dtype)]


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
