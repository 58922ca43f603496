"""Arithmetic on each element, with NumPy's broadcasting."""

import math
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from runtime.errors import ShapeError, Unsupported
from runtime.primitives import special
from runtime.primitives.core import Box, Kind, Limits, derive, widened
from runtime.value import Array, DType, Shape, Value, is_float, show_shape

Operand: TypeAlias = Value | float  # a Python number takes the type of the tensor beside it

UNARY: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "neg": np.negative,
    "sign": np.sign,
    "square": np.square,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "reciprocal": lambda x: 1 / x,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "round_even": np.rint,
    "round_away": special.round_away,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "erf": special.erf,
    "erfc": special.erfc,
    "erfinv": special.erfinv,
    "not": np.logical_not,
    "bit_not": np.invert,
    "isnan": np.isnan,
    "isinf": np.isinf,
    "isfinite": np.isfinite,
    "relu": lambda x: special.clip(x, 0, None),
    "relu6": lambda x: np.clip(x, 0, 6),
    "leaky_relu": lambda x, slope: np.where(x < 0, x * slope, x),
    "threshold_relu": lambda x, threshold: np.where(x > threshold, x, 0),
    "elu": lambda x, alpha=1.0, scale=1.0: scale * np.where(x < 0, alpha * np.expm1(x), x),
    "celu": lambda x, alpha: np.maximum(x, 0) + np.minimum(0, alpha * np.expm1(x / alpha)),
    "sigmoid": special.sigmoid,
    "log_sigmoid": lambda x: -np.logaddexp(0, -x),
    "hard_sigmoid": special.hard_sigmoid,
    "hard_swish": special.hard_swish,
    "silu": lambda x, alpha=1.0: x * special.sigmoid(x if alpha == 1 else alpha * x),
    "softplus": lambda x: np.logaddexp(0, x),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "gelu": lambda x: 0.5 * x * (1 + special.erf(x * math.sqrt(0.5))),
    "gelu_tanh": special.gelu_tanh,
}

BINARY: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": special.divide,  # integers truncate
    "floor_div": lambda a, b: np.floor(a / b) if is_float(a.dtype) else a // b,
    "floor_mod": np.mod,  # the sign of the divisor
    "trunc_mod": np.fmod,  # the sign of the dividend
    "pow": special.power,
    "max": np.maximum,
    "min": np.minimum,
    "squared_difference": lambda a, b: np.square(a - b),
    "atan2": np.arctan2,
    "logaddexp": np.logaddexp,
    "prelu": lambda x, slope: np.where(x < 0, x * slope, x),
    "equal": np.equal,
    "not_equal": np.not_equal,
    "less": np.less,
    "less_equal": np.less_equal,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "xor": np.logical_xor,
    "bit_and": np.bitwise_and,
    "bit_or": np.bitwise_or,
    "bit_xor": np.bitwise_xor,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
}

_TESTS = {"not", "isnan", "isinf", "isfinite", "and", "or", "xor"}
_TESTS |= {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
_BOOL = np.dtype(np.bool_)


def unary(name: str, x: Value, **parameters: float) -> Value:
    """A function from `UNARY`. The result has x's type, or is boolean for a test."""
    kernel = _known(UNARY, name)
    return pointwise(name, (x,), _BOOL if name in _TESTS else x.dtype, lambda array: kernel(array, **parameters))


def binary(name: str, a: Operand, b: Operand) -> Value:
    """A function from `BINARY`. The result has the first tensor's type, or is boolean for a test."""
    left, right = _as_values(a, b)
    return pointwise(name, (left, right), _BOOL if name in _TESTS else left.dtype, _known(BINARY, name))


def add(a: Operand, b: Operand) -> Value:
    return binary("add", a, b)


def sub(a: Operand, b: Operand) -> Value:
    return binary("sub", a, b)


def mul(a: Operand, b: Operand) -> Value:
    return binary("mul", a, b)


def div(a: Operand, b: Operand) -> Value:
    return binary("div", a, b)


def clip(x: Value, low: float | None, high: float | None) -> Value:
    if low is None and high is None:
        return x
    return pointwise("clip", (x,), x.dtype, lambda a: special.clip(a, low, high), limits=(low, high))


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    yes, no = _as_values(if_true, if_false)
    return pointwise("select", (condition, yes, no), yes.dtype, np.where)


def cast(x: Value, dtype: DTypeLike) -> Value:
    """Floats become integers by truncation."""
    return x if x.dtype == dtype else conversion("cast", (x,), np.dtype(dtype), lambda array: array.astype(dtype))


def saturating_cast(x: Value, dtype: DType, *, nan: int) -> Value:
    """Floats become integers by truncation, and those outside the type's range become its nearest end."""
    limits = np.iinfo(dtype)

    def kernel(array: Array) -> Array:
        too_high = array >= float(limits.max + 1)  # a power of two, which floats hold exactly
        result = np.where(too_high, limits.max, np.maximum(array, float(limits.min)).astype(dtype))
        return np.where(np.isnan(array), nan, result)

    return conversion("cast", (x,), dtype, kernel)


def conversion(name: str, operands: Sequence[Value], dtype: DType, kernel: Callable[..., ArrayLike]) -> Value:
    """The same real values in another number type, apart from rounding."""
    return pointwise(name, operands, dtype, kernel, Kind.CONVERT)


def pointwise(
    name: str,
    operands: Sequence[Value],
    dtype: DType,
    kernel: Callable[..., ArrayLike],
    kind: Kind = Kind.ELEMENTWISE,
    limits: Limits | None = None,
) -> Value:
    """Any function of the operands' elements at one place."""
    shape = broadcast_shapes(*[each.shape for each in operands])

    def compute() -> ArrayLike:
        arrays = [widened(each.array) for each in operands]
        return kernel(*arrays) if len(shape) != 4 or len(arrays) == 1 else _in_memory_order(kernel, arrays)

    def reads(box: Box) -> list[Box]:
        return [broadcast_reads(each.shape, box) for each in operands]

    return derive(name, kind, operands, shape, dtype, compute, flops=math.prod(shape), reads=reads, limits=limits)


def broadcast_shapes(first: Shape, *rest: Shape) -> Shape:
    result = first
    for shape in rest:
        if shape and shape != result:
            pairs = list(zip_longest(reversed(result), reversed(shape), fillvalue=1))
            if any(a != b and a != 1 and b != 1 for a, b in pairs):
                raise ShapeError(f"the shapes {' and '.join(map(show_shape, (first, *rest)))} do not broadcast")
            result = tuple([b if a == 1 else a for a, b in reversed(pairs)])
    return result


def broadcast_reads(shape: Shape, box: Box) -> Box:
    spans = box[len(box) - len(shape) :]
    return tuple(range(1) if size == 1 else span for size, span in zip(shape, spans, strict=True))


def _in_memory_order(kernel: Callable[..., ArrayLike], arrays: list[Array]) -> ArrayLike:
    """Keep a channels-last image channels-last. Given operands in mixed orders, NumPy would fall back to row-major."""
    largest = max(arrays, key=np.size)
    if largest.ndim != 4 or largest.flags.c_contiguous or largest.strides[1] != largest.itemsize:
        return kernel(*arrays)
    channels_last = (np.array(array, ndmin=4, copy=None).transpose(0, 2, 3, 1) for array in arrays)
    return np.asarray(kernel(*channels_last)).transpose(0, 3, 1, 2)


def _as_values(a: Operand, b: Operand) -> tuple[Value, Value]:
    dtype = a.dtype if isinstance(a, Value) else b.dtype if isinstance(b, Value) else np.float32
    return a if isinstance(a, Value) else Value.of(a, dtype), b if isinstance(b, Value) else Value.of(b, dtype)


def _known(table: dict[str, Callable[..., Any]], name: str) -> Callable[..., Any]:
    if name not in table:
        raise Unsupported(f"opscope has no function {name}")
    return table[name]
