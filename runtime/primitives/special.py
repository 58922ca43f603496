"""Functions of arrays that NumPy lacks, or that it defines otherwise than the engines do."""

import math

import numpy as np

from runtime.value import Array, is_float

# erf(x) = tanh(x * p(x²)) to a relative 1e-7 on [-4, 4]: a minimax fit, highest power first.
_ERF = (
    1.418970111e-07,
    -5.669079362e-06,
    8.76401377e-05,
    -6.197901513e-04,
    -1.918264348e-04,
    0.1027690547,
    1.128379274,
)


def clip(x: Array, low: float | None, high: float | None, out: Array | None = None) -> Array:
    """NumPy clips floats between two limits three times as fast as against one."""
    if x.dtype.kind != "f":
        return np.asarray(np.clip(x, low, high, out=out))
    return np.asarray(x).clip(-math.inf if low is None else low, math.inf if high is None else high, out=out)


def erf(x: Array) -> Array:
    if x.dtype != np.float32:
        return np.asarray(np.vectorize(math.erf, otypes=[float])(x))
    bounded = np.asarray(x.clip(-4, 4))
    square = bounded * bounded
    result = np.asarray(square * _ERF[0])
    for coefficient in _ERF[1:-1]:
        result += coefficient
        result *= square
    result += _ERF[-1]
    result *= bounded
    return np.tanh(result, out=result)


def erfc(x: Array) -> Array:
    """Not `1 - erf`, which loses the whole tail."""
    return np.asarray(np.vectorize(math.erfc, otypes=[float])(x))


def erfinv(y: Array) -> Array:
    """Newton's method on erfc, from Winitzki's closed-form estimate."""
    tail = 1 - np.abs(y.astype(np.float64))
    log = np.log(tail * (2 - tail))
    half = 2 / (math.pi * 0.147) + log / 2
    x = np.sqrt(np.sqrt(half * half - log / 0.147) - half)
    for _ in range(3):
        x = x + (erfc(x) - tail) * (math.sqrt(math.pi) / 2) * np.exp(x * x)
    return np.asarray(np.copysign(np.where(tail == 0, np.inf, x), y))


def sigmoid(x: Array) -> Array:
    result = np.asarray(np.exp(-x))
    result += 1
    return np.reciprocal(result, out=result)


def hard_sigmoid(x: Array, slope: float = 1 / 6, offset: float = 0.5) -> Array:
    result = np.asarray(x * slope)
    result += offset
    return result.clip(0, 1, out=result)


def hard_swish(x: Array) -> Array:
    result = hard_sigmoid(x)
    result *= x
    return result


def gelu_tanh(x: Array) -> Array:
    scale = math.sqrt(2 / math.pi)
    result = np.asarray(x * x)
    result *= 0.044715 * scale
    result += scale
    result *= x
    np.tanh(result, out=result)
    result += 1
    result *= x
    result *= 0.5
    return result


def round_away(x: Array) -> Array:
    """Halves go away from zero. Adding 0.5 first would misround the float just below a half."""
    whole = np.trunc(x)
    return np.asarray(whole + np.trunc(2 * (x - whole)) if np.isfinite(x).all() else _round_finite(x))


def _round_finite(x: Array) -> Array:
    finite = np.isfinite(x)
    return np.where(finite, round_away(np.where(finite, x, 0)), x)


def divide(a: Array, b: Array) -> Array:
    return np.asarray(a / b if is_float(a.dtype) else (a - np.fmod(a, b)) // b)


def power(base: Array, exponent: Array) -> Array:
    if is_float(base.dtype):
        if exponent.size == 1 and exponent.ndim <= base.ndim and exponent.item() in (2, 3):
            return np.asarray(base * base if exponent.item() == 2 else base * base * base)
        return np.asarray(np.power(base, exponent.astype(base.dtype)))
    exact = not is_float(exponent.dtype) and (exponent >= 0).all()
    return np.asarray(np.power(base, exponent.astype(base.dtype) if exact else exponent.astype(np.float64)))
