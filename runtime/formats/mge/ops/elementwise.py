"""Elemwise and its kin: casts, and simulated quantisation."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from runtime.formats.mge.ops.common import converted
from runtime.formats.mge.ops.table import OPS
from runtime.formats.options import option
from runtime.model import Node
from runtime.primitives import move
from runtime.primitives.elementwise import add, binary, cast, clip, div, mul, select, sub, unary
from runtime.primitives.quantize import dequantize
from runtime.value import Value, is_float

_UNARY = {
    **{name.upper(): name for name in ("abs", "ceil", "floor", "sign", "square", "sqrt", "not", "isnan", "isinf")},
    **{name.upper(): name for name in ("exp", "expm1", "log", "log1p", "erf", "erfc", "erfinv")},
    **{name.upper(): name for name in ("sin", "cos", "tan", "asin", "acos")},
    **{name.upper(): name for name in ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh")},
    **{name.upper(): name for name in ("relu", "relu6", "sigmoid", "silu", "gelu", "softplus")},
    "NEGATE": "neg",
    "ROUND": "round_away",
    "H_SWISH": "hard_swish",
    "HSIGMOID": "hard_sigmoid",
    "LOGSIGMOID": "log_sigmoid",
}
_BINARY = {
    **{name.upper(): name for name in ("add", "sub", "mul", "floor_div", "pow", "max", "min", "atan2", "prelu")},
    **{name.upper(): name for name in ("and", "or", "xor")},
    "TRUE_DIV": "div",
    "LOG_SUM_EXP": "logaddexp",
    "SHL": "shift_left",
    "SHR": "shift_right",
    "LT": "less",
    "LEQ": "less_equal",
    "EQ": "equal",
    "NEQ": "not_equal",
}
_less, _at_most, _square = partial(binary, "less"), partial(binary, "less_equal"), partial(unary, "square")


def _of_sum(name: str) -> Callable[[Value, Value], Value]:
    return lambda a, b: unary(name, add(a, b))


def _fast_tanh(x: Value) -> Value:
    return div(mul(x, add(_square(x), 27)), add(mul(_square(x), 9), 27))


def _rounded_high_half(a: Value, b: Value) -> Value:
    """The product of two fixed-point fractions."""
    limits = np.iinfo(a.dtype)
    product = add(mul(cast(a, np.int64), cast(b, np.int64)), 1 << limits.bits - 2)
    return clip(binary("shift_right", product, limits.bits - 1), limits.min, limits.max)


def _between(x: Value, low: float, high: float, inside: Value) -> Value:
    return select(binary("and", _less(low, x), _less(x, high)), inside, 0)


def _silu_slope(x: Value) -> Value:
    gate = unary("sigmoid", x)
    return mul(gate, add(mul(x, sub(1, gate)), 1))


def _gelu_slope(x: Value) -> Value:
    density = mul(unary("exp", mul(_square(x), -0.5)), 1 / math.sqrt(2 * math.pi))
    return add(mul(add(unary("erf", mul(x, math.sqrt(0.5))), 1), 0.5), mul(x, density))


MODES: dict[str, Callable[..., Value]] = {
    **{mode: partial(unary, name) for mode, name in _UNARY.items()},
    **{mode: partial(binary, name) for mode, name in _BINARY.items()},
    "FAST_TANH": _fast_tanh,
    "ERFCINV": lambda x: unary("erfinv", sub(1, cast(x, np.float64))),
    "MOD": lambda a, b: binary("trunc_mod" if is_float(a.dtype) else "floor_mod", a, b),
    "RMULH": _rounded_high_half,
    "SWITCH_GT0": lambda a, b: select(_less(0, a), b, 0),
    "COND_LT_MOV": lambda a, b, c: select(_less(a, b), c, 0),
    "COND_LEQ_MOV": lambda a, b, c: select(_at_most(a, b), c, 0),
    "CLIP": lambda x, low, high: select(_at_most(x, low), low, select(_at_most(x, high), x, high)),
    "FUSE_MUL_ADD3": lambda a, b, c: add(mul(a, b), c),
    "FUSE_MUL_ADD4": lambda a, b, c, d: add(mul(a, b), mul(c, d)),
    "FUSE_ADD_RELU": _of_sum("relu"),
    "FUSE_ADD_SIGMOID": _of_sum("sigmoid"),
    "FUSE_ADD_TANH": _of_sum("tanh"),
    "FUSE_ADD_H_SWISH": _of_sum("hard_swish"),
    # Gradients. The first two take the function's result, and the others its argument.
    "SIGMOID_GRAD": lambda y, dy: mul(mul(y, sub(1, y)), dy),
    "TANH_GRAD": lambda y, dy: mul(sub(1, _square(y)), dy),
    "ABS_GRAD": lambda x, dy: select(_less(0, x), dy, unary("neg", dy)),
    "FAST_TANH_GRAD": lambda x, dy: mul(_square(div(sub(_square(x), 9), add(mul(_square(x), 3), 9))), dy),
    "H_SWISH_GRAD": lambda x, dy: mul(select(_less(x, -3), 0, select(_less(3, x), 1, add(div(x, 3), 0.5))), dy),
    "SILU_GRAD": lambda x, dy: mul(_silu_slope(x), dy),
    "GELU_GRAD": lambda x, dy: mul(_gelu_slope(x), dy),
    "ASINH_GRAD": lambda x, dy: mul(unary("rsqrt", add(_square(x), 1)), dy),
    "ACOSH_GRAD": lambda x, dy: mul(unary("rsqrt", sub(_square(x), 1)), dy),
    "ATANH_GRAD": lambda x, dy: div(dy, sub(1, _square(x))),
    "SOFTPLUS_GRAD": lambda x, dy: mul(unary("sigmoid", x), dy),
    "RELU6_GRAD": lambda x, dy: _between(x, 0, 6, dy),
    "HSIGMOID_GRAD": lambda x, dy: _between(x, -3, 3, div(dy, 6)),
    "PRELU_GRAD": lambda x, dy, slope: select(_less(x, 0), mul(dy, slope), dy),
}

# Modes that turn plain integers into floats as they go.
_MIXED = {
    "FUSE_MUL_ADD3_INT16xF32xF32xF32": "FUSE_MUL_ADD3",
    "FUSE_MUL_ADD3_UINT8xF32xF32xF32": "FUSE_MUL_ADD3",
    "MUL_INT16xF32xF32": "MUL",
}


@OPS.op("Elemwise")
def elemwise(first: Value, *others: Value, mode: str) -> Value:
    """Even a comparison gives the type of its inputs."""
    return converted(option("mode", mode, MODES)(*map(dequantize, (first, *others))), first)


@OPS.op("ElemwiseMultiType")
def elemwise_multi_type(*inputs: Value, mode: str, node: Node) -> Value:
    if mode in _MIXED:
        return MODES[_MIXED[mode]](*(cast(each, np.float32) for each in inputs))
    return converted(option("mode", mode.removeprefix("Q"), MODES)(*map(dequantize, inputs)), node.output())


@OPS.op("PowC")
def power(x: Value, *, exp: float) -> Value:
    return cast(binary("pow", cast(x, np.float32), exp), x.dtype)


@OPS.op("TypeCvt")
def type_cvt(x: Value, *, dtype: str, node: Node) -> Value:
    return converted(x, node.output())


@OPS.op("Where")
def where(mask: Value, if_true: Value, if_false: Value) -> Value:
    return select(mask, if_true, if_false)


@OPS.op("Identity", "Copy", "MarkDynamicVar", "MarkNoBroadcastElemwise", "VirtualDep", "AssertEqual")
def first_input(x: Value, *others: Value) -> Value:
    """AssertEqual's first input is the expected value."""
    return move.reshape(x, x.shape)


@OPS.op("FakeQuant")
def fake_quant(x: Value, scale: Value, zero_point: Value, *, qmin: int, qmax: int) -> Value:
    steps = clip(add(unary("round_away", div(x, scale)), zero_point), qmin, qmax)
    return mul(sub(steps, zero_point), scale)


@OPS.op("TQT")
def trained_threshold(x: Value, log2_scale: Value, *, qmin: int, qmax: int) -> Value:
    return fake_quant(x, binary("pow", 2, log2_scale), Value.of(0, x.dtype), qmin=qmin, qmax=qmax)


@OPS.op("LSQ")
def learned_step(x: Value, scale: Value, zero_point: Value, grad_scale: Value, *, qmin: int, qmax: int) -> Value:
    steps = unary("round_away", clip(add(div(x, scale), zero_point), qmin, qmax))
    return mul(sub(steps, zero_point), scale)
