"""Arithmetic on each element, and the activations."""

from functools import reduce

from runtime.errors import ShapeError, Unsupported
from runtime.formats.mnn.ops.table import OPS
from runtime.formats.mnn.types import FLOAT, INT, dtype_of
from runtime.formats.options import option
from runtime.layout import channel_axis
from runtime.primitives import elementwise as each
from runtime.primitives import move
from runtime.primitives.normalize import per_channel
from runtime.value import Value, is_float

_SAME_NAME = """
    abs neg floor ceil square sqrt rsqrt exp log sin cos tan asin acos atan reciprocal log1p acosh sinh asinh atanh sign
    cosh erf erfc erfinv expm1 sigmoid tanh silu
"""
UNARY = {name.upper(): name for name in _SAME_NAME.split()} | {
    "BNLL": "softplus",
    "ROUND": "round_away",
    "HARDSWISH": "hard_swish",
    "GELU": "gelu_tanh",
    "GELU_STANDARD": "gelu",
}
BINARY = {
    name.upper(): name for name in ("add", "sub", "mul", "div", "pow", "atan2", "equal", "less", "less_equal")
} | {
    "REALDIV": "div",
    "MINIMUM": "min",
    "MIN_TEMP": "min",
    "MAXIMUM": "max",
    "MAX_TEMP": "max",
    "GREATER": "greater",
    "GREATER_EQUAL": "greater_equal",
    "NOTEQUAL": "not_equal",
    "FLOORDIV": "floor_div",
    "FLOORMOD": "floor_mod",
    "MOD": "floor_mod",
    "SquaredDifference": "squared_difference",
    "LOGICALOR": "or",
    "LOGICALXOR": "xor",
    "BITWISE_AND": "bit_and",
    "BITWISE_OR": "bit_or",
    "BITWISE_XOR": "bit_xor",
    "LEFTSHIFT": "shift_left",
    "RIGHTSHIFT": "shift_right",
}
_ELTWISE = {"PROD": "mul", "SUM": "add", "MAXIMUM": "max", "SUB": "sub"}


@OPS.op("UnaryOp")
def unary_op(x: Value, *, opType: str) -> Value:
    return each.unary(option("UnaryOp", opType, UNARY), x)


@OPS.op("BinaryOp")
def binary_op(a: Value, b: Value, *, opType: str, activationType: str = "NONE") -> Value:
    if is_float(a.dtype) != is_float(b.dtype):
        raise ShapeError(f"one operand is {a.dtype} and the other is {b.dtype}")
    if activationType not in ("NONE", "RELU"):
        raise Unsupported(f"opscope does not know the fused activation {activationType}")
    if opType == "MUL_SILU":
        result = each.mul(a, each.unary("silu", b))
    elif opType == ("MOD" if is_float(a.dtype) else "FLOORMOD"):  # the converter relies on this for ONNX's fmod
        result = each.binary("trunc_mod", a, b)
    else:
        result = each.binary(option("BinaryOp", opType, BINARY), a, b)
    result = each.cast(result, INT) if result.dtype == bool else result
    result = each.unary("relu", result) if activationType == "RELU" else result
    return result.with_layout((b if b.rank > a.rank else a).layout)


@OPS.op("Eltwise")
def eltwise(*inputs: Value, type: str, coeff: tuple[float, ...] = ()) -> Value:
    if coeff and type == "SUM":
        inputs = tuple(each.mul(x, factor) for x, factor in zip(inputs, coeff, strict=True))
    name = option("Eltwise", type, _ELTWISE)
    return reduce(lambda a, b: each.binary(name, a, b), inputs)


@OPS.op("Select")
def select(condition: Value, if_true: Value, if_false: Value) -> Value:
    return each.select(condition, if_true, if_false).with_layout(if_true.layout)


@OPS.op("Cast")
def cast(x: Value, *, dstT: str) -> Value:
    return each.cast(each.binary("not_equal", x, 0) if dstT == "DT_BOOL" else x, dtype_of(dstT))


@OPS.op("CastLike")
def cast_like(x: Value, other: Value) -> Value:
    return each.cast(x, other.dtype)


@OPS.op("Sigmoid")
def sigmoid(x: Value) -> Value:
    return each.unary("sigmoid", x)


@OPS.op("TanH")
def tanh(x: Value) -> Value:
    return each.unary("tanh", x)


@OPS.op("ReLU")
def relu(x: Value, *, slope: float = 0.0) -> Value:
    return each.unary("leaky_relu", x, slope=slope) if slope else each.unary("relu", x)


@OPS.op("ReLU6")
def relu6(x: Value, *, minValue: float = 0.0, maxValue: float = 6.0) -> Value:
    return each.clip(x, minValue, maxValue)


@OPS.op("PReLU")
def prelu(x: Value, *, slope: Value) -> Value:
    return each.binary("prelu", x, per_channel(slope, x.rank, channel_axis(x.shape, x.layout)))


@OPS.op("ELU")
def elu(x: Value, *, alpha: float) -> Value:
    return each.unary("elu", x, alpha=alpha)


@OPS.op("Selu")
def selu(x: Value, *, scale: float, alpha: float) -> Value:
    return each.unary("elu", x, alpha=alpha, scale=scale)


@OPS.op("Threshold")
def threshold(x: Value, *, alpha: float) -> Value:
    return each.cast(each.binary("greater", x, alpha), FLOAT)


@OPS.op("SpatialProduct")
def spatial_product(x: Value, factors: Value) -> Value:
    return each.mul(x, factors)


@OPS.op("SplitGeLU")
def split_gelu(x: Value, bias: Value | None = None) -> Value:
    values, gates = move.split_evenly(x if bias is None else each.add(x, bias), -1, 2)
    return each.mul(values, each.unary("gelu", gates))
