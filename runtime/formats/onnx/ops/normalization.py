"""Softmax and the normalisations."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from runtime.errors import ShapeError
from runtime.formats.onnx.dtypes import dtype_named
from runtime.formats.onnx.ops.table import OPS
from runtime.formats.options import option
from runtime.model import Node
from runtime.primitives import create, index, move, normalize
from runtime.primitives.core import axis_of
from runtime.primitives.elementwise import add, binary, cast, div, mul, select, sub, unary
from runtime.primitives.moments import moments
from runtime.primitives.normalize import affine, standardize
from runtime.primitives.reduce import arg_extreme, reduce
from runtime.value import Value, show_shape

AlongAxis = Callable[[Value, int], Value]


def _hardmax(x: Value, axis: int) -> Value:
    on, off = Value.of(1, x.dtype), Value.of(0, x.dtype)
    return index.one_hot(arg_extreme(x, axis, np.int64), x.shape[axis], axis_of(axis, x.rank), on, off)


def over_the_rest(function: AlongAxis, x: Value, *, axis: int = 1) -> Value:
    """Before opset 13, everything from `axis` on is one row."""
    if axis_of(axis, x.rank) == x.rank - 1:
        return function(x, axis)
    return move.reshape(function(move.flatten(x, axis), 1), x.shape)


def _over_one_axis(function: AlongAxis, x: Value, *, axis: int = -1) -> Value:
    return function(x, axis)


_ALONG_AXIS: dict[str, AlongAxis] = {
    "Softmax": normalize.softmax,
    "LogSoftmax": partial(normalize.softmax, log=True),
    "Hardmax": _hardmax,
}
for _kind, _function in _ALONG_AXIS.items():
    OPS.op(_kind)(partial(over_the_rest, _function))
    OPS.op(_kind, since=13)(partial(_over_one_axis, _function))


def statistics(x: Value, axes: Sequence[int], epsilon: float, *, centre: bool = True) -> tuple[Value, Value]:
    """The mean and the inverse deviation that a normalisation uses. Without `centre`, the mean is taken as 0."""
    if centre:
        mean, variance = moments(x, axes)
    else:
        variance = reduce("mean", unary("square", x), axes, keep=True)
        mean = create.full(variance.shape, 0, x.dtype)
    return mean, unary("rsqrt", add(variance, epsilon))


@OPS.op("BatchNormalization", since=7)
def batch_normalization(
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    node: Node,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> list[Value]:
    axis = min(1, x.rank - 1)
    if training_mode or len(node.op.writes) > 1:  # before opset 14, only the further outputs ask for training
        batch = moments(cast(x, mean.dtype), [each for each in range(x.rank) if each != axis], keep=False)
        pairs = zip((mean, variance), batch, strict=True)
        running = [add(mul(old, momentum), mul(new, 1 - momentum)) for old, new in pairs]
        saved = [batch[0], unary("rsqrt", add(batch[1], epsilon))]  # as onnxruntime defines them
        return [normalize.batch_norm(x, scale, bias, *batch, epsilon, axis), *running, *saved]
    if not spatial:  # there are statistics for each place in the image
        return [
            move.reshape(normalize.batch_norm(move.flatten(x, 1), scale, bias, mean, variance, epsilon, 1), x.shape)
        ]
    return [normalize.batch_norm(x, scale, bias, mean, variance, epsilon, axis)]


@OPS.op("InstanceNormalization")
def instance_normalization(x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5) -> Value:
    return affine(standardize(x, range(2, x.rank), epsilon), scale, bias, 1)


@OPS.op("GroupNormalization", ignoring=("stash_type",))  # statistics are taken in at least float32
def group_normalization(x: Value, scale: Value, bias: Value, *, num_groups: int, epsilon: float = 1e-5) -> Value:
    if x.rank < 2 or num_groups < 1 or x.shape[1] % num_groups:
        raise ShapeError(f"the channels of {show_shape(x.shape)} do not make {num_groups} groups")
    groups = standardize(move.reshape(x, (x.shape[0], num_groups, -1)), [2], epsilon)
    if scale.size == num_groups:  # as in opset 18
        return move.reshape(affine(groups, scale, bias, 1), x.shape)
    return affine(move.reshape(groups, x.shape), scale, bias, 1)


@OPS.op("LayerNormalization")
def layer_normalization(
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    node: Node,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: str = "FLOAT",
) -> list[Value]:
    axes = range(axis_of(axis, x.rank), x.rank)
    result = affine(standardize(x, axes, epsilon), scale, bias)
    if len(node.op.outputs) == 1:
        return [result]
    return [result, *statistics(cast(x, dtype_named(stash_type)), axes, epsilon)]


@OPS.op("RMSNormalization", "SimplifiedLayerNormalization")
def rms_normalization(
    x: Value, scale: Value, *, node: Node, axis: int = -1, epsilon: float = 1e-5, stash_type: str = "FLOAT"
) -> list[Value]:
    axes = range(axis_of(axis, x.rank), x.rank)
    result = mul(cast(standardize(x, axes, epsilon, centre=False), scale.dtype), scale)
    if len(node.op.outputs) == 1:
        return [result]
    return [result, statistics(cast(x, dtype_named(stash_type)), axes, epsilon, centre=False)[1]]


@OPS.op("MeanVarianceNormalization")
def mean_variance_normalization(x: Value, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9) -> Value:
    mean, variance = moments(x, axes)
    return div(sub(x, mean), add(unary("sqrt", variance), epsilon))


@OPS.op("LpNormalization")
def lp_normalization(x: Value, *, axis: int = -1, p: int = 2) -> Value:
    norm = reduce(option("p", p, {1: "sum_abs", 2: "l2"}), x, [axis], keep=True)
    return div(x, select(binary("equal", norm, 0), 1, norm))


@OPS.op("LRN")
def lrn(x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Value:
    return normalize.local_response(x, 1, ((size - 1) // 2, size // 2), bias, alpha / size, beta)
