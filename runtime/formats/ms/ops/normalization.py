"""Softmax and the normalisations."""

from collections.abc import Sequence

from runtime.errors import Unsupported
from runtime.formats.ms.ops.elementwise import activated
from runtime.formats.ms.ops.table import OPS
from runtime.primitives import move, normalize
from runtime.primitives.core import axis_of
from runtime.primitives.elementwise import clip, div, unary
from runtime.primitives.reduce import reduce
from runtime.value import Value


@OPS.op("Softmax")
def softmax(x: Value, *, axis: Sequence[int] = (-1,)) -> Value:
    if len(axis) != 1:
        raise Unsupported(f"a softmax has one axis, not {list(axis)}")
    return normalize.softmax(x, axis[0])


@OPS.op("LogSoftmax")
def log_softmax(x: Value, *, axis: int) -> Value:
    return normalize.softmax(x, axis, log=True)


@OPS.op("LayerNormFusion")
def layer_norm(
    x: Value,
    scale: Value | None = None,
    bias: Value | None = None,
    *,
    begin_norm_axis: int,
    begin_params_axis: int,
    epsilon: float,
) -> Value:
    shape = x.shape[axis_of(begin_params_axis, x.rank) :]
    y = normalize.standardize(x, range(axis_of(begin_norm_axis, x.rank), x.rank), epsilon)
    return normalize.affine(y, scale and move.reshape(scale, shape), bias and move.reshape(bias, shape))


@OPS.op("InstanceNorm")
def instance_norm(x: Value, scale: Value, bias: Value, *, epsilon: float, format: str) -> Value:
    """`format` is the input's stored format, which is NHWC after a convolution. It counts only for four axes."""
    if x.rank == 4 and format not in ("NCHW", "NHWC"):
        raise Unsupported(f"opscope does not support an input in the {format} format")
    channels, area = (3, range(1, 3)) if x.rank == 4 and format == "NHWC" else (1, range(2, x.rank))
    return normalize.affine(normalize.standardize(x, area, epsilon), scale, bias, channels)


@OPS.op("GroupNormFusion")
def group_norm(
    x: Value, scale: Value | None = None, bias: Value | None = None, *, num_groups: int, epsilon: float, affine: bool
) -> Value:
    """Unlike most image ops, this takes channels first."""
    scale, bias = (scale, bias) if affine else (None, None)
    groups = move.reshape(x, (x.shape[0], num_groups, -1))
    return normalize.affine(move.reshape(normalize.standardize(groups, [2], epsilon), x.shape), scale, bias, 1)


@OPS.op("FusedBatchNorm")
def fused_batch_norm(x: Value, scale: Value, bias: Value, mean: Value, variance: Value, *, epsilon: float) -> Value:
    return normalize.batch_norm(x, scale, bias, mean, variance, epsilon, -1)


@OPS.op("BatchNorm")
def batch_norm(x: Value, mean: Value, variance: Value, *, epsilon: float) -> Value:
    return normalize.batch_norm(x, Value.of(1, x.dtype), Value.of(0, x.dtype), mean, variance, epsilon, -1)


@OPS.op("L2NormalizeFusion")
def l2_normalize(x: Value, *, axis: Sequence[int] = (), epsilon: float, activation_type: str) -> Value:
    squares = reduce("sum_square", x, axis or None, keep=True)
    return activated(div(x, unary("sqrt", clip(squares, max(epsilon, 1e-6), None))), activation_type)


@OPS.op("LpNormalization")
def lp_normalize(x: Value, *, axis: int, p: int) -> Value:
    if p not in (1, 2):
        raise Unsupported(f"opscope has no norm for p = {p}")
    return div(x, reduce("l2" if p == 2 else "sum_abs", x, [axis], keep=True))


@OPS.op("LRN")
def local_response(
    x: Value, *, depth_radius: int, bias: float, alpha: float, beta: float, norm_region: str = "ACROSS_CHANNELS"
) -> Value:
    if norm_region not in ("", "ACROSS_CHANNELS"):
        raise Unsupported(f"opscope cannot normalise over {norm_region}")
    return normalize.local_response(x, -1, (depth_radius, depth_radius), bias, alpha, beta)
