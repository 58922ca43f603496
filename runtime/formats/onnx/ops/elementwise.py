"""Ops on each element: arithmetic, logic, activations and casts."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from runtime.errors import ShapeError, Unsupported
from runtime.formats.onnx.dtypes import DTYPES, bits_of, dtype_named, range_of
from runtime.formats.onnx.ops.table import OPS
from runtime.formats.options import option
from runtime.model import Node, Trait
from runtime.primitives import elementwise, move
from runtime.primitives.bits import reinterpret
from runtime.primitives.elementwise import add, binary, div, mul, select, sub, unary
from runtime.primitives.random import random_sample
from runtime.primitives.scales import power_of_two
from runtime.value import Array, DType, Value, is_float

_SAME_NAME = "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor IsNaN Log Log1p Mish Neg Not"
_SAME_NAME += " Reciprocal Relu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh"
_UNARY = {kind: kind.lower() for kind in _SAME_NAME.split()}
_UNARY |= {"BitwiseNot": "bit_not", "HardSwish": "hard_swish", "Round": "round_even"}
_BINARY = {kind: kind.lower() for kind in ("Add", "And", "Div", "Equal", "Greater", "Less", "Mul", "Or", "Pow", "Sub")}
_BINARY |= {"GreaterOrEqual": "greater_equal", "LessOrEqual": "less_equal", "Xor": "xor"}
_BINARY |= {"BitwiseAnd": "bit_and", "BitwiseOr": "bit_or", "BitwiseXor": "bit_xor"}
_EXPONENTS: dict[str, Callable[[Array], Array]] = {
    "up": np.ceil,
    "down": np.floor,
    "nearest": lambda exponent: np.floor(exponent + 1 - np.log2(1.5)),
}


def _unary(name: str, x: Value) -> Value:
    return unary(name, x)


def _variadic(name: str, first: Value, *rest: Value) -> Value:
    return reduce(partial(binary, name), rest, first)


for _kind, _name in _UNARY.items():
    OPS.op(_kind)(partial(_unary, _name))
for _kind, _name in _BINARY.items():
    OPS.op(_kind)(partial(binary, _name))
for _kind, _name in {"Sum": "add", "Max": "max", "Min": "min"}.items():
    OPS.op(_kind)(partial(_variadic, _name))


@OPS.op("Mean")
def mean(*parts: Value) -> Value:
    return div(_variadic("add", *parts), len(parts))


@OPS.op("Mod")
def mod(a: Value, b: Value, *, fmod: int = 0) -> Value:
    return binary("trunc_mod" if fmod else "floor_mod", a, b)


@OPS.op("BitShift")
def bit_shift(x: Value, count: Value, *, direction: str) -> Value:
    return binary(option("direction", direction, {"LEFT": "shift_left", "RIGHT": "shift_right"}), x, count)


@OPS.op("Where")
def where(condition: Value, if_true: Value, if_false: Value) -> Value:
    return select(condition, if_true, if_false)


@OPS.op("IsInf")
def is_inf(x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    wanted = select(binary("greater", x, Value.of(0)), Value.of(detect_positive, bool), detect_negative)
    return binary("and", unary("isinf", x), wanted)


@OPS.op("Clip")
def clip_by_attributes(x: Value, *, min: float | None = None, max: float | None = None) -> Value:
    low, high = range_of(DTYPES["FLOAT"])
    return elementwise.clip(x, low if min is None else min, high if max is None else max)


@OPS.op("Clip", since=11)
def clip(x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    if all(each is None or each.data is not None for each in (low, high)):
        lowest, highest = range_of(x.dtype)
        return elementwise.clip(x, low.item() if low else lowest, high.item() if high else highest)
    x = binary("max", x, low) if low else x
    return binary("min", x, high) if high else x


@OPS.op("PRelu", since=7)
def prelu(x: Value, slope: Value) -> Value:
    return binary("prelu", x, slope)


@OPS.op("LeakyRelu")
def leaky_relu(x: Value, *, alpha: float = 0.01) -> Value:
    return unary("leaky_relu", x, slope=alpha)


@OPS.op("ThresholdedRelu")
def thresholded_relu(x: Value, *, alpha: float = 1.0) -> Value:
    return unary("threshold_relu", x, threshold=alpha)


@OPS.op("Elu")
def elu(x: Value, *, alpha: float = 1.0) -> Value:
    return unary("elu", x, alpha=alpha)


@OPS.op("Selu")
def selu(x: Value, *, alpha: float = 1.6732632, gamma: float = 1.050701) -> Value:
    return unary("elu", x, alpha=alpha, scale=gamma)


@OPS.op("Celu")
def celu(x: Value, *, alpha: float = 1.0) -> Value:
    return unary("celu", x, alpha=alpha)


@OPS.op("HardSigmoid")
def hard_sigmoid(x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return unary("hard_sigmoid", x, slope=alpha, offset=beta)


@OPS.op("Swish")
def swish(x: Value, *, alpha: float = 1.0) -> Value:
    return unary("silu", x, alpha=alpha)


@OPS.op("Gelu")
def gelu(x: Value, *, approximate: str = "none") -> Value:
    return unary(option("approximate", approximate, {"none": "gelu", "tanh": "gelu_tanh"}), x)


@OPS.op("SwiGLU")
def swiglu(gate: Value, x: Value, *, alpha: float = 1.0) -> Value:
    return mul(swish(gate, alpha=alpha), x)


@OPS.op("GeGLU")
def geglu(gate: Value, x: Value, *, approximate: str = "none") -> Value:
    return mul(gelu(gate, approximate=approximate), x)


@OPS.op("Shrink")
def shrink(x: Value, *, bias: float = 0.0, lambd: float = 0.5) -> Value:
    wide = x if x.dtype == np.float32 else elementwise.cast(x, np.float64)  # so that the attributes are not rounded
    above = select(binary("greater", wide, lambd), sub(wide, bias), 0)
    return elementwise.cast(select(binary("less", wide, -lambd), add(wide, bias), above), x.dtype)


@OPS.op("Cast")
def cast(x: Value, *, to: str, saturate: int = 1, round_mode: str = "up") -> Value:
    return converted(x, dtype_named(to), saturate, round_mode)


@OPS.op("CastLike")
def cast_like(x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    return converted(x, like.dtype, saturate, round_mode)


def converted(x: Value, dtype: DType, saturate: int = 1, round_mode: str = "up") -> Value:
    """`saturate` speaks only of floats of 8 bits or fewer, and `round_mode` only of the type with no mantissa."""
    if dtype == DTYPES["FLOAT8E8M0"]:
        x = power_of_two(x, option("round_mode", round_mode, _EXPONENTS))
    if saturate and is_float(dtype) and dtype.itemsize == 1:
        x = elementwise.clip(x if is_float(x.dtype) else elementwise.cast(x, np.float32), *range_of(dtype))
    if x.dtype.kind == dtype.kind == "V" and x.dtype != dtype:  # ml_dtypes does not cast between all of its types
        x = elementwise.cast(x, np.float32)
    return elementwise.cast(x, dtype)


@OPS.op("BitCast")
def bit_cast(x: Value, *, to: str) -> Value:
    dtype = dtype_named(to)
    if bits_of(dtype) != bits_of(x.dtype):
        raise ShapeError(f"{x.dtype} and {dtype} differ in width")
    return reinterpret(x, dtype)


@OPS.op("Identity")
def identity(x: Value) -> Value:
    return x


@OPS.op("Dropout", since=7, ignoring=("ratio",))
def dropout_with_a_float_mask(x: Value) -> list[Value]:
    return [x, move.broadcast_to(Value.of(1, x.dtype), x.shape)]


@OPS.op("Dropout", since=10, ignoring=("ratio", "seed"))
def dropout(x: Value, ratio: Value | None = None, training: Value | None = None, *, node: Node) -> list[Value]:
    share = (ratio.item() if ratio else 0.5) if training and training.item() else 0
    if not share:
        return [x, move.broadcast_to(Value.of(True), x.shape)]
    if Trait.RANDOM not in node.op.traits:  # the analyses would take its result for one that every run repeats
        raise Unsupported("its training mode is switched on at run time, and then its result is random")
    samples = random_sample("uniform", 0, 1, x.shape, DTYPES["FLOAT"], key=node.output().name)
    kept = binary("greater_equal", samples, share)
    return [select(kept, div(x, 1 - share), 0), kept]
