"""Multiplying integers by a real number, with the rounding that an integer kernel does.

Kernels write the multiplier as an integer mantissa and a power of two. Each `Scaling` is one way to apply that.
A multiplier is one number, or one for each index of the last axis.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from runtime.primitives import special
from runtime.primitives.core import Kind, derive
from runtime.primitives.elementwise import conversion, pointwise
from runtime.primitives.reduce import along
from runtime.value import Array, Quantization, Value

Scaling: TypeAlias = Callable[[Array], Array]  # gives a fresh int64 array

TILE = 1 << 14  # elements at a time: the several passes over 64-bit numbers then stay in the cache


def rounding_twice(multiplier: ArrayLike, divisor: int = 1) -> Scaling:
    """The high half of the product with a 31-bit mantissa, halves up; then a shift, halves away from zero.

    `divisor` is folded into the mantissa, as it is for a mean.
    """
    mantissa, exponent = split_multiplier(multiplier)
    room = np.minimum(divisor.bit_length() - 1, 31 + exponent)
    mantissa, exponent = (mantissa << room) // divisor, exponent - room
    first, second = 31 - np.maximum(exponent, 0), np.maximum(-exponent, 0)
    # One shift does both, once both halves have been added.
    halves = (1 << first >> 1) + (1 << second >> 1 << first)
    below_zero = np.where(second > 0, 1 << first, 0)

    def scale(array: Array) -> Array:
        product = np.asarray(array * mantissa)
        product -= (product >> 63) & below_zero
        product += halves
        product >>= first + second
        return product

    return scale


def rounding_short(multiplier: ArrayLike) -> Scaling:
    """For 64-bit sums, which leave room for only a 15-bit mantissa. One rounding, halves up."""
    mantissa, exponent = split_multiplier(multiplier)
    short, shift = np.minimum((mantissa + (1 << 15)) >> 16, 0x7FFF), np.maximum(15 - exponent, 0)
    return lambda array: np.asarray((array * short + (1 << shift >> 1)) >> shift)


def rounding_once(multiplier: ArrayLike) -> Scaling:
    """The exact product, halves away from zero."""
    return lambda array: special.round_away(array * np.asarray(multiplier, np.float64)).astype(np.int64)


def rescale(x: Value, scaling: Scaling) -> Value:
    return pointwise("rescale", (x,), np.dtype(np.int64), scaling)


def requantize(sums: Value, scaling: Scaling, quant: Quantization, dtype: DTypeLike) -> Value:
    """Scaled, moved to the zero point, and held to the quantisation's range."""
    zero_point = quant.zero_point.item()

    def kernel(array: Array) -> Array:
        rows = array.reshape(-1, array.shape[-1]) if array.ndim and array.size else array.reshape(-1, 1)
        result = np.empty(rows.shape, dtype)
        count = max(TILE // rows.shape[1], 1)
        for top in range(0, len(rows), count):
            steps = scaling(rows[top : top + count])
            steps += zero_point
            np.clip(steps, quant.low, quant.high, out=result[top : top + count], casting="unsafe")
        return result.reshape(array.shape)

    return conversion("requantize", (sums,), np.dtype(dtype), kernel).with_quant(quant)


def standardize_integers(x: Value, fallback_variance: int) -> Value:
    """Normalise int16 rows to mean 0 and deviation 1, in steps of 1/1024, as LiteRT's integer LSTM does.

    The variance is a whole number, and one that comes out below 1 is replaced with `fallback_variance`.
    """
    count = x.shape[-1]

    def kernel() -> Array:
        rows = x.array.astype(np.int64)
        mean = special.divide(1024 * rows.sum(-1, keepdims=True), np.asarray(count))
        variance = (np.square(rows).sum(-1, keepdims=True) * ((1 << 20) // count) - np.square(mean)) >> 20
        return rounding_twice(np.where(variance < 1, fallback_variance, variance) ** -0.5)(1024 * rows - mean)

    reads = along(x.shape, (x.rank - 1,))
    return derive("standardize", Kind.REDUCE, (x,), x.shape, np.dtype(np.int64), kernel, flops=4 * x.size, reads=reads)


def split_multiplier(multiplier: ArrayLike) -> tuple[Array, Array]:
    """multiplier = mantissa * 2 ** (exponent - 31). One too small to shift becomes 0, and one too large is capped."""
    fraction, exponent = np.frexp(np.minimum(np.asarray(multiplier, np.float64), 2.0**30))
    mantissa = special.round_away(np.asarray(fraction * 2**31)).astype(np.int64)
    carry = mantissa >> 31 > 0
    mantissa, exponent = mantissa >> carry, exponent.astype(np.int64) + carry
    return np.where(exponent < -31, 0, mantissa), np.where(exponent < -31, 0, exponent)
