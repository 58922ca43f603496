"""How far one array is from another."""

import math
from dataclasses import dataclass

import numpy as np

from runtime.value import Array, Value, is_float

FLOOR = 1e-6  # the least reference that an error is divided by
MASK = -9999.0  # attention masks use -10000 and below for "never"


@dataclass(frozen=True, slots=True)
class Measures:
    error: float  # max|a - b| / max|reference|
    absolute: float  # max|a - b|
    cosine: float
    unmasked: float  # the error without mask values, beside which any other difference would look like none


UNRELATED = Measures(math.inf, math.inf, math.nan, math.inf)


def is_numeric(value: Value) -> bool:
    return value.data is not None and (value.dtype.kind in "biu" or is_float(value.dtype))


def is_discrete(value: Value) -> bool:
    """Indices, counts and truth values, which are either equal or wrong."""
    return value.quant is None and not is_float(value.dtype)


def numbers(value: Value) -> Array:
    """Real values, as floats that hold them exactly."""
    array = value.real
    return array if array.dtype == np.float32 else array.astype(np.float32 if array.itemsize < 4 else np.float64)


def measure(got: Array, want: Array) -> Measures:
    """Of two float arrays of one shape. A NaN or Inf must be on both sides, or the error is infinite."""
    if not got.size:
        return Measures(0.0, 0.0, 1.0, 0.0)
    a, b = _flat_together(got, want)
    gaps = np.abs(a - b)
    absolute = float(gaps.max())
    if not math.isfinite(absolute):
        finite = np.isfinite(a) & np.isfinite(b)
        if finite.all() or not np.array_equal(a[~finite], b[~finite], equal_nan=True):
            return UNRELATED
        return measure(a[finite], b[finite])
    low, high = float(b.min()), float(b.max())
    error = unmasked = absolute / max(-low, high, FLOOR)
    if low <= MASK and high < -low / 10 and (shown := b > MASK).any():
        unmasked = float(gaps[shown].max()) / max(float(np.abs(b[shown]).max()), FLOOR)
    return Measures(error, absolute, _cosine(a, b) if absolute else 1.0, unmasked)


def _flat_together(got: Array, want: Array) -> tuple[Array, Array]:
    """Both in the first one's memory order, which spares a copy of channels-last arrays."""
    if got.flags.c_contiguous:
        return got.ravel(), want.ravel()
    order = sorted(range(got.ndim), key=got.strides.__getitem__, reverse=True)
    return got.transpose(order).ravel(), want.transpose(order).ravel()


def _cosine(a: Array, b: Array) -> float:
    a, b = a.astype(np.float64, copy=False), b.astype(np.float64, copy=False)
    lengths = math.sqrt(a.dot(a)) * math.sqrt(b.dot(b))
    return max(-1.0, min(float(a.dot(b)) / lengths, 1.0)) if lengths else 0.0
