"""Quantisation whose scales and zero points are tensors of the graph. In `quantize.py` they belong to the value."""

from collections.abc import Callable

import numpy as np

from runtime.errors import ShapeError
from runtime.primitives import index, move
from runtime.primitives.core import axis_of, replaced
from runtime.primitives.elementwise import cast, conversion, div, pointwise
from runtime.primitives.normalize import per_channel
from runtime.primitives.positions import positions
from runtime.value import Array, DType, Value, is_float, show_shape


def aligned(numbers: Value, x: Value, axis: int, block: int = 0) -> Value:
    """Scales or zero points, shaped to broadcast: one in all, one for each index along `axis`, or one a block."""
    if numbers.size == 1 and (numbers.rank <= 1 or not block):
        return move.reshape(numbers, ()) if numbers.rank else numbers
    length = x.shape[axis := axis_of(axis, x.rank)]
    if numbers.shape != (replaced(x.shape, axis, -(-length // block)) if block else (length,)):
        raise ShapeError(f"scales of {show_shape(numbers.shape)} do not fit axis {axis} of {show_shape(x.shape)}")
    return index.gather(numbers, div(positions(length), block), axis) if block else per_channel(numbers, x.rank, axis)


def centred(x: Value, zero_point: Value | None, axis: int, block: int = 0) -> Value:
    """The integers less their zero point, in a type that holds the difference."""
    dtype = np.dtype(np.float32 if is_float(x.dtype) else np.int16 if x.dtype.itemsize == 1 else np.int32)
    if zero_point is None:
        return cast(x, dtype)
    offset = zero_point if zero_point.rank > 1 and not block else aligned(zero_point, x, axis, block)
    return conversion("centre", (x, offset), dtype, lambda a, b: a.astype(dtype) - b.astype(dtype))


def times_scale(steps: Value, scale: Value, dtype: DType) -> Value:
    return conversion("dequantize", (steps, scale), dtype, lambda q, s: q.astype(np.float32) * s)


def over_scale(x: Value, scale: Value) -> Value:
    return conversion("divide_by_scale", (x, scale), x.dtype, np.divide)


def to_codes(steps: Value, zero_point: Value, dtype: DType, low: float, high: float) -> Value:
    """Halves round to even."""

    def kernel(array: Array, offset: Array) -> Array:
        return np.clip(np.rint(array) + offset.astype(np.float32), low, high)

    return conversion("quantize", (steps, zero_point), dtype, kernel)


def power_of_two(x: Value, rounding: Callable[[Array], Array]) -> Value:
    """For scales that have no mantissa. `rounding` makes the exponent whole."""
    return pointwise("power_of_two", (x,), np.dtype(np.float64), lambda a: 2 ** rounding(np.log2(a, dtype=float)))
