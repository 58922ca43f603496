"""Choosing by order: top k, distinct values and differences of sets."""

import numpy as np
from numpy.typing import DTypeLike

from runtime.errors import ShapeError
from runtime.primitives import move
from runtime.primitives.core import Kind, axis_of, derive, discover, replaced, widened
from runtime.primitives.index import gather_elements
from runtime.primitives.reduce import along
from runtime.value import Array, Value, show_shape


def top_k(x: Value, k: int, axis: int, dtype: DTypeLike, *, largest: bool = True) -> tuple[Value, Value]:
    """The values in order, and their positions. Among equals the earlier comes first."""
    axis = axis_of(axis, x.rank)
    length = x.shape[axis]
    if not 0 <= k <= length:
        raise ShapeError(f"the top {k} are asked of axis {axis} of {show_shape(x.shape)}, which has {length}")

    def kernel() -> Array:
        source = widened(x.array)
        if largest:  # not by negating, which fails for unsigned numbers
            order = length - 1 - np.flip(np.argsort(np.flip(source, axis), axis, kind="stable"), axis)
        else:
            order = np.argsort(source, axis, kind="stable")
        return order.take(np.arange(k), axis)

    shape = replaced(x.shape, axis, k)
    positions = derive(
        "top_k", Kind.CHOOSE, (x,), shape, np.dtype(dtype), kernel, flops=x.size, reads=along(x.shape, (axis,))
    )
    return gather_elements(x, positions, axis), positions


def unique(x: Value, axis: int, dtype: DTypeLike, *, in_order: bool = True) -> tuple[Value, Value, Value]:
    """Of the distinct slices along `axis`: where each first occurs, which of them each slice is, and their counts.

    They are sorted by value, or without `in_order` by first occurrence.
    """

    def kernel() -> Array:
        _, first, inverse, counts = np.unique(widened(x.array), True, True, True, axis)
        order = np.arange(len(first)) if in_order else np.argsort(first)
        return np.concatenate([first[order], np.argsort(order)[inverse.ravel()], counts[order]]).astype(dtype)

    joined, length = discover("unique", Kind.CHOOSE, (x,), kernel), x.shape[axis]
    first, inverse, counts = move.split(joined, 0, ((joined.size - length) // 2, length, -1))
    return first, inverse, counts


def without(x: Value, removed: Value) -> Value:
    """The elements of x that are not among `removed`, in their order."""
    return discover("set_difference", Kind.CHOOSE, (x, removed), lambda: x.array[~np.isin(x.array, removed.array)])
