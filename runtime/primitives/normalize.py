"""Softmax and the normalisations."""

import math
from collections.abc import Sequence

import numpy as np

from runtime.primitives import move
from runtime.primitives.core import Box, Kind, axis_of, derive, widened
from runtime.primitives.elementwise import add, div, mul, sub, unary
from runtime.primitives.reduce import along
from runtime.value import Array, Value


def softmax(x: Value, axis: int, *, log: bool = False) -> Value:
    axis = axis_of(axis, x.rank)

    def kernel() -> Array:
        source = widened(x.array)
        shifted = source - source.max(axis, keepdims=True, initial=-np.inf)
        if log:  # the peak's own 1 is kept out of the sum, where it would swallow the small terms
            peaks = shifted == 0
            others = (np.exp(shifted) - peaks).sum(axis, keepdims=True)
            return np.asarray(shifted - np.log1p(others + (peaks.sum(axis, others.dtype, keepdims=True) - 1)))
        np.exp(shifted, out=shifted)
        shifted /= shifted.sum(axis, keepdims=True)
        return np.asarray(shifted)

    return derive(
        "softmax", Kind.REDUCE, (x,), x.shape, x.dtype, kernel, flops=4 * x.size, reads=along(x.shape, (axis,))
    )


def standardize(x: Value, axes: Sequence[int], epsilon: float, *, centre: bool = True) -> Value:
    """Zero mean and unit variance over `axes`. Without `centre`, a unit root mean square."""
    over = tuple(axis_of(axis, x.rank) for axis in axes)
    count = math.prod(x.shape[axis] for axis in over)

    def kernel() -> Array:
        source = widened(x.array)
        if centre:
            source = source - source.sum(over, keepdims=True) / count
        result = np.asarray(np.square(source))
        return np.divide(source, np.sqrt(result.sum(over, keepdims=True) / count + epsilon), out=result)

    return derive(
        "standardize", Kind.REDUCE, (x,), x.shape, x.dtype, kernel, flops=5 * x.size, reads=along(x.shape, over)
    )


def affine(x: Value, scale: Value | None, bias: Value | None, axis: int | None = None) -> Value:
    """x * scale + bias. With `axis`, scale and bias hold one number for each index along it."""
    if scale is not None:
        x = mul(x, scale if axis is None else per_channel(scale, x.rank, axis))
    return x if bias is None else add(x, bias if axis is None else per_channel(bias, x.rank, axis))


def per_channel(numbers: Value, rank: int, axis: int) -> Value:
    """A list of numbers, shaped to broadcast along one axis."""
    return move.reshape(numbers, (numbers.size,) + (1,) * (rank - 1 - axis_of(axis, rank)))


def batch_norm(x: Value, scale: Value, bias: Value, mean: Value, variance: Value, epsilon: float, axis: int) -> Value:
    factor = div(scale, unary("sqrt", add(variance, epsilon)))
    return affine(sub(x, per_channel(mean, x.rank, axis)), factor, bias, axis)


def local_response(x: Value, axis: int, reach: tuple[int, int], bias: float, alpha: float, beta: float) -> Value:
    """x / (bias + alpha * sum of squares) ** beta, summed from `reach[0]` places before to `reach[1]` after."""
    axis = axis_of(axis, x.rank)
    length = x.shape[axis]
    before, after = (min(each, length) for each in reach)

    def kernel() -> Array:
        source = widened(x.array)
        squares = np.pad(np.square(source), [(before, after) if each == axis else (0, 0) for each in range(x.rank)])
        sums = np.lib.stride_tricks.sliding_window_view(squares, before + after + 1, axis).sum(-1)
        return np.asarray(source / (bias + alpha * sums) ** beta)

    def reads(box: Box) -> list[Box]:
        span = range(max(box[axis].start - before, 0), min(box[axis].stop + after, length))
        return [(*box[:axis], span, *box[axis + 1 :])]

    return derive(
        "local_response", Kind.REDUCE, (x,), x.shape, x.dtype, kernel, flops=(before + after + 4) * x.size, reads=reads
    )
