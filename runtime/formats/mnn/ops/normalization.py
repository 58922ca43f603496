"""Softmax and the normalisations."""

import math

from runtime.errors import ShapeError
from runtime.formats.mnn.ops.common import as_nchw, like
from runtime.formats.mnn.ops.table import OPS
from runtime.layout import channel_axis
from runtime.primitives import move, normalize
from runtime.primitives.core import axis_of
from runtime.primitives.elementwise import add, binary, mul, sub, unary
from runtime.primitives.moments import moments
from runtime.primitives.pool import average_pool
from runtime.primitives.reduce import reduce
from runtime.primitives.window import Window
from runtime.value import Layout, Shape, Value


@OPS.op("Softmax")
def softmax(x: Value, *, axis: int = 1) -> Value:
    return normalize.softmax(x, axis)


@OPS.op("Scale")
def scale(x: Value, *, scaleData: Value, biasData: Value | None = None) -> Value:
    return normalize.affine(x, scaleData, biasData, channel_axis(x.shape, x.layout))


@OPS.op("BatchNorm")
def batch_norm(
    x: Value, *, slopeData: Value, meanData: Value, varData: Value, biasData: Value, epsilon: float
) -> Value:
    return normalize.batch_norm(x, slopeData, biasData, meanData, varData, epsilon, channel_axis(x.shape, x.layout))


@OPS.op("LayerNorm")
def layer_norm(
    x: Value,
    residual: Value | None = None,
    *,
    epsilon: float,
    group: int,
    useRMSNorm: bool,
    defaultDimentionFormat: str,
    axis: Shape = (),
    gamma: Value | None = None,
    beta: Value | None = None,
) -> list[Value]:
    """With a residual, the results are the sum and its normal form. The packed form normalises the channels."""
    x = x if residual is None else add(x, residual).with_layout(x.layout)
    if defaultDimentionFormat == "NC4HW4":
        x, axis = x.with_layout(Layout.NC4HW4), (1,)
    source, axes = (
        (move.reshape(x, (x.shape[0], group, -1)), [2]) if group > 1 else (x, [axis_of(a, x.rank) for a in axis])
    )
    result = normalize.standardize(source, axes, epsilon, centre=not useRMSNorm)
    across = [size if place in axes else 1 for place, size in enumerate(source.shape)]
    if gamma and gamma.size != math.prod(across):  # the converter folds a lone factor after a norm into its gamma
        raise ShapeError(f"its gamma has the size {gamma.size:,}, and MNN would read {math.prod(across):,} numbers")
    result = normalize.affine(result, gamma and move.reshape(gamma, across), beta and move.reshape(beta, across))
    result = (move.reshape(result, x.shape) if group > 1 else result).with_layout(x.layout)
    return [result] if residual is None else [x, result]


@OPS.op("GroupNorm")
def group_norm(
    x: Value,
    shift: Value | None = None,
    *,
    epsilon: float,
    group: int,
    bSwish: int,
    gamma: Value | None = None,
    beta: Value | None = None,
) -> Value:
    """`shift` is one number for each image and channel, added first."""
    image = as_nchw(x)
    if shift is not None:
        image = add(image, move.reshape(shift, (-1, image.shape[1], *[1] * (x.rank - 2))))
    grouped = normalize.standardize(move.reshape(image, (x.shape[0], group, -1)), [2], epsilon)
    result = normalize.affine(move.reshape(grouped, image.shape), gamma, beta, 1)
    return like(unary("silu", result) if bSwish else result, x)


@OPS.op("Moments")
def moments_(x: Value, *, dim: Shape, keepDims: bool) -> list[Value]:
    """Over an image's height and width; `dim` may name them in either order of axes."""
    axes = range(2, x.rank) if x.layout is Layout.NC4HW4 else dim
    return list(moments(x, axes, keep=keepDims))


@OPS.op("InstanceNorm")
def instance_norm(
    x: Value, mean: Value, variance: Value, *, slopeData: Value, biasData: Value, epsilon: float
) -> Value:
    standard = mul(sub(x, mean), unary("rsqrt", add(variance, epsilon)))
    return normalize.affine(standard, slopeData, biasData, channel_axis(x.shape, x.layout))


@OPS.op("LRN")
def local_response(x: Value, *, regionType: str, localSize: int, alpha: float, beta: float, bias: float) -> Value:
    """Across channels, or over a square within each."""
    reach = (localSize // 2, (localSize - 1) // 2)
    if regionType == "ACROSS_CHANNELS":
        return normalize.local_response(x, channel_axis(x.shape, x.layout), reach, bias, alpha / localSize, beta)
    image, window = as_nchw(x), Window.of((localSize,) * 2, before=reach[:1] * 2, after=reach[1:] * 2)
    energy = average_pool(unary("square", image), window, count="window")
    return like(mul(image, binary("pow", add(mul(energy, alpha), bias), -beta)), x)


@OPS.op("Normalize")
def unit_length(x: Value, *, acrossSpatial: int, channelShared: int, eps: float, scale: Value) -> Value:
    image = as_nchw(x)
    energy = reduce("sum_square", image, range(1, x.rank) if acrossSpatial else [1], keep=True)
    factors = move.slice_axis(scale, 0, 0, 1) if channelShared else scale
    return like(normalize.affine(mul(image, unary("rsqrt", add(energy, eps))), factors, None, 1), x)
