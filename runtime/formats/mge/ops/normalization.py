"""Softmax and the normalisations. Most also give the statistics that they used."""

from collections.abc import Sequence

import numpy as np

from runtime.errors import ShapeError
from runtime.formats.mge.ops.common import SCRATCH
from runtime.formats.mge.ops.table import OPS
from runtime.model import Node
from runtime.primitives import move, normalize
from runtime.primitives.elementwise import add, cast, mul, sub, unary
from runtime.primitives.moments import moments
from runtime.value import Value, show_shape


@OPS.op("Softmax")
def softmax(x: Value, *, axis: int) -> Value:
    return normalize.softmax(x, axis)


@OPS.op("LRN")
def local_response(x: Value, *, n: int, k: float, alpha: float, beta: float) -> Value:
    return normalize.local_response(x, 1, (n // 2, n // 2), k, alpha, beta)


def _moments(x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    return moments(cast(x, np.float32), axes)


@OPS.op("BatchNorm")
def batch_norm(
    x: Value, scale: Value, bias: Value, mean: Value, variance: Value, *, epsilon: float, node: Node
) -> list[Value]:
    """The result is the last output. The engine fills those before it only in training."""
    factor = mul(scale, unary("rsqrt", add(variance, epsilon)))
    y = normalize.affine(sub(cast(x, np.float32), mean), factor, bias)
    return [*[SCRATCH] * (len(node.op.outputs) - 1), cast(y, x.dtype)]


def _normalized(x: Value, start: int, stop: int, eps: float, affine: Sequence[Value]) -> list[Value]:
    """Over a run of axes. The mean and the reciprocal deviation lose those axes."""
    if not 0 <= start < stop <= x.rank:
        raise ShapeError(f"{show_shape(x.shape)} has no axes {start} to {stop - 1} to normalise over")
    axes = range(start, stop)
    y = normalize.standardize(x, axes, eps)
    if affine:
        scale, bias = (move.reshape(each, x.shape[start:stop] + (1,) * (x.rank - stop)) for each in affine)
        y = normalize.affine(y, scale, bias)
    mean, variance = (move.squeeze(each, axes) for each in _moments(x, axes))
    return [y, mean, unary("rsqrt", add(variance, eps))]


@OPS.op("LayerNorm")
def layer_norm(x: Value, *weights: Value, affine: bool, eps: float, normalized_dim: int) -> list[Value]:
    return _normalized(x, x.rank - normalized_dim, x.rank, eps, weights if affine else ())


@OPS.op("GeneralNorm")
def general_norm(x: Value, *weights: Value, affine: bool, eps: float, axis_start: int, axis_end: int) -> list[Value]:
    return _normalized(x, axis_start, axis_end, eps, weights if affine else ())


@OPS.op("GroupNorm")
def group_norm(x: Value, *weights: Value, affine: bool, eps: float, group: int) -> list[Value]:
    """The engine calls the third output rstd, but fills it with the variance."""
    grouped = move.reshape(x, (x.shape[0], group, -1))
    y = move.reshape(normalize.standardize(grouped, [2], eps), x.shape)
    scale, bias = weights if affine else (None, None)
    return [normalize.affine(y, scale, bias, 1), *(move.squeeze(each, [2]) for each in _moments(grouped, [2]))]


@OPS.op("InstanceNorm")
def instance_norm(x: Value, *weights: Value, affine: bool, eps: float) -> list[Value]:
    return group_norm(x, *weights, affine=affine, eps=eps, group=x.shape[1])
