"""Functions as integer kernels compute them: from a short table, in which int16 kernels interpolate.

The tables are coarse, so the results can lie many steps from the true function. That error is the point here.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from runtime.primitives.core import Kind, derive
from runtime.primitives.elementwise import pointwise
from runtime.primitives.fixed_point import rounding_twice
from runtime.primitives.reduce import along
from runtime.primitives.special import round_away, sigmoid
from runtime.value import Array, Quantization, Value

Function: TypeAlias = Callable[[Array], Array]

LOW, HIGH = -32768, 32767
_INT16 = np.dtype(np.int16)


def by_step(name: str, x: Value, grid: Quantization, results: Array) -> Value:
    """The function `name` of real numbers, from its result for each step of `grid`. Step 0 is in the middle."""
    reach = len(results) // 2

    def kernel(array: Array) -> Array:
        steps = np.nan_to_num(np.rint(array / grid.scale[0]) + grid.zero_point[0]).clip(-reach, reach)
        return np.asarray(results[steps.astype(np.intp) + reach])

    return pointwise(name, (x,), x.dtype, kernel)


def interpolated(x: Value, function: Function, scale: float, output_scale: float) -> Value:
    """Through 512 straight pieces that span x's range. The table is made in float32."""

    def kernel(array: Array) -> Array:
        source, target = np.float32(scale), np.float32(output_scale)
        steps_per_unit = 65536 / (target * HIGH - target * LOW)
        return _look_up(_table(function, source * LOW, source * HIGH, steps_per_unit), array)

    return pointwise("interpolate", (x,), _INT16, kernel)


def softmax(x: Value, scale: float) -> Value:
    """Over the last axis, in steps of 1/32768, from tables of exp(x) on [-10, 0] and 1/(1 + x) on [0, 1]."""

    def kernel() -> Array:
        source = x.array.astype(np.int64)
        below_peak = rounding_twice(scale * 6553.5)(source - source.max(-1, keepdims=True, initial=LOW))
        powers = _look_up(_table(np.exp, -10.0, 0.0, 32768.0), (below_peak + HIGH).clip(LOW, HIGH))
        sums = powers.sum(-1, keepdims=True)
        bits = np.frexp(sums)[1].astype(np.int64)
        fractions = (((sums << 31 - bits) + (1 << 13) >> 14) - (3 << 15)).clip(LOW, HIGH)
        inverses = _look_up(_table(lambda a: 1 / (1 + a), 0.0, 1.0, 32768.0), fractions)
        return (powers * inverses + (1 << bits - 2) >> bits - 1).clip(0, HIGH)

    reads = along(x.shape, (x.rank - 1,))
    return derive("softmax", Kind.REDUCE, (x,), x.shape, _INT16, kernel, flops=4 * x.size, reads=reads)


def logistic(x: Value, scale: float, *, tanh: bool = False) -> Value:
    """In steps of 1/32768. One table, with an entry every 1/24, serves both: tanh(x) = 2 logistic(2x) - 1."""
    fraction, exponent = np.frexp(scale * 4096 * 3)
    mantissa, shift = int(fraction * 32768), max(15 - int(exponent), 0)
    bits = 8 if tanh else 9

    def kernel(array: Array) -> Array:
        table = _table(sigmoid, 0.0, 256 / 24, 65536.0, pieces=256, limit=65535)
        places = array.astype(np.int64) * mantissa + (1 << shift >> 1) >> shift
        piece, offset = np.divmod(np.minimum(np.abs(places), 255 << bits), 1 << bits)
        height = (table[piece] << bits) + offset * (table[piece + 1] - table[piece])
        height = np.where(piece == 255, 0xFFFF << 8 if tanh else 0x7FFF << 10, height)
        if tanh:
            return np.sign(places) * (height - (1 << 23) + (1 << 7) >> 8)
        upper = height + (1 << 9) >> 10
        return np.where(places < 0, 32768 - upper, upper)

    return pointwise("tanh" if tanh else "sigmoid", (x,), _INT16, kernel)


def _table(
    function: Function,
    start: float | np.float32,
    stop: float | np.float32,
    gain: float | np.float32,
    pieces: int = 512,
    limit: int = HIGH,
) -> Array:
    """Each entry is moved by half the error in the middle of its piece, which spreads that error evenly."""
    step = (stop - start) / pieces
    places = start + np.arange(pieces + 1, dtype=np.asarray(step).dtype) * step
    exact, middles = function(places) * gain, round_away(function(places[:-1] + step / 2) * gain)
    entries = round_away(exact)
    entries[:-1] -= round_away((round_away((exact[1:] + entries[:-1]) / 2) - middles) / 2)
    return np.nan_to_num(entries, nan=limit).clip(LOW, limit).astype(np.int64)


def _look_up(table: Array, array: Array) -> Array:
    piece, offset = np.divmod(array.astype(np.int64) - LOW, 128)
    slope = (table[piece + 1] - table[piece]).astype(np.int16)  # the kernels' own type, so a cliff wraps round
    return table[piece] + (slope * offset + 64 >> 7)
