"""What a kernel with int8 weights does to float inputs: it quantises them on the fly, each row by its own range."""

from collections.abc import Sequence

import numpy as np

from runtime.primitives.core import Kind, axis_of, derive
from runtime.primitives.reduce import along
from runtime.primitives.special import round_away
from runtime.value import Array, Value


def snap_to_range(x: Value, axes: Sequence[int], *, symmetric: bool) -> Value:
    """Floats rounded to an 8-bit grid that spans 0 and the values along `axes`."""
    over = tuple(axis_of(axis, x.rank) for axis in axes)

    def kernel() -> Array:
        array = x.array
        low, high = array.min(over, keepdims=True, initial=0), array.max(over, keepdims=True, initial=0)
        if symmetric:
            reach = np.maximum(-low, high)
            return round_away(array * (127 / np.where(reach == 0, 1, reach))) * (reach / 127)
        exact = np.where(low == high, 1, (high.astype(np.float64) - low) / 255)
        zero_point, scale = round_away(-128 - low / exact).astype(x.dtype), exact.astype(x.dtype)
        return (round_away(zero_point + array * (1 / scale)).clip(-128, 127) - zero_point) * scale

    return derive(
        "snap_to_range", Kind.CONVERT, (x,), x.shape, x.dtype, kernel, flops=4 * x.size, reads=along(x.shape, over)
    )
