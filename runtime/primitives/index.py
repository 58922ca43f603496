"""Reading and writing at positions that a tensor gives. A negative position counts from the end."""

import math

import numpy as np
from numpy.typing import DTypeLike

from runtime.errors import ShapeError, Unsupported
from runtime.primitives.core import Box, Kind, axis_of, derive, discover, whole
from runtime.value import Array, Shape, Value, is_float, show_shape

_COMBINE = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def gather(table: Value, indices: Value, axis: int = 0, *, batch_dims: int = 0) -> Value:
    axis = axis_of(axis, table.rank)
    batch_dims += indices.rank if batch_dims < 0 else 0
    picked = indices.shape[batch_dims:]
    shape = (*table.shape[:axis], *picked, *table.shape[axis + 1 :])

    def kernel() -> Array:
        positions = _within(indices.array, table.shape, axis)
        if not batch_dims:
            return np.asarray(table.array.take(positions, axis))
        batch = math.prod(table.shape[:batch_dims])
        source = table.array.reshape(batch, math.prod(table.shape[batch_dims:axis]), table.shape[axis], -1)
        return np.take_along_axis(source, positions.reshape(batch, 1, -1, 1), 2).reshape(shape)

    def reads(box: Box) -> list[Box]:
        chosen = (*box[:batch_dims], *box[axis : axis + len(picked)])
        rows = range(table.shape[axis])
        if indices.data is not None:
            used = indices.array[tuple(slice(span.start, span.stop) for span in chosen)] % len(rows)
            rows = range(int(used.min()), int(used.max()) + 1)
        return [(*box[:axis], rows, *box[axis + len(picked) :]), chosen]

    return derive("gather", Kind.GATHER, (table, indices), shape, table.dtype, kernel, reads=reads)


def gather_elements(source: Value, indices: Value, axis: int) -> Value:
    axis = axis_of(axis, source.rank)

    def kernel() -> Array:
        return np.asarray(source.array[_element_positions(source, indices, axis)])

    def reads(box: Box) -> list[Box]:
        return [(*box[:axis], whole(source.shape)[axis], *box[axis + 1 :]), box]

    return derive("gather_elements", Kind.GATHER, (source, indices), indices.shape, source.dtype, kernel, reads=reads)


def gather_nd(source: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    """The last axis of `indices` holds coordinates."""
    shape = (*indices.shape[:-1], *source.shape[batch_dims + indices.shape[-1] :])

    def kernel() -> Array:
        batch = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
        return np.asarray(source.array[(*batch, *_coordinates(source.shape, indices, batch_dims))])

    return derive("gather_nd", Kind.GATHER, (source, indices), shape, source.dtype, kernel)


def scatter_elements(target: Value, indices: Value, updates: Value, axis: int, combine: str | None = None) -> Value:
    """`combine` is add, sub, mul, max, min or mean; without it, updates replace."""

    def kernel() -> Array:
        positions = _element_positions(target, indices, axis_of(axis, target.rank))
        return _scattered(target, positions, updates.array[tuple(map(slice, indices.shape))], combine)

    return derive("scatter_elements", Kind.SCATTER, (target, indices, updates), target.shape, target.dtype, kernel)


def scatter_nd(target: Value, indices: Value, updates: Value, combine: str | None = None) -> Value:
    if not indices.rank:
        raise ShapeError("its indices are a scalar, which has no axis of coordinates")

    def kernel() -> Array:
        return _scattered(target, _coordinates(target.shape, indices, 0), updates.array, combine)

    return derive("scatter_nd", Kind.SCATTER, (target, indices, updates), target.shape, target.dtype, kernel)


def set_slices(target: Value, slices: tuple[slice, ...], updates: Value) -> Value:
    def kernel() -> Array:
        result = target.array.copy()
        result[slices] = updates.array
        return result

    return derive("set_slices", Kind.SCATTER, (target, updates), target.shape, target.dtype, kernel)


def one_hot(indices: Value, depth: int, axis: int, on: Value, off: Value) -> Value:
    """A position outside 0..depth gives a row of `off`."""
    axis = axis_of(axis, indices.rank + 1)
    shape = (*indices.shape[:axis], depth, *indices.shape[axis:])

    def kernel() -> Array:
        classes = np.arange(depth).reshape(-1, *[1] * (indices.rank - axis))
        return np.where(np.expand_dims(indices.array, axis) == classes, on.item(), off.item())

    return derive("one_hot", Kind.SCATTER, (indices, on, off), shape, on.dtype, kernel)


def nonzero(x: Value, dtype: DTypeLike) -> Value:
    """The coordinates of each element that is not zero, one a row."""
    return discover("nonzero", Kind.CHOOSE, (x,), lambda: np.argwhere(x.array).astype(dtype))


def _within(positions: Array, shape: Shape, axis: int) -> Array:
    positions, size = positions.astype(np.intp, copy=False), shape[axis]
    for extreme in (positions.max(), positions.min()) if positions.size > 2 else positions.ravel().tolist():
        if not -size <= extreme < size:
            raise ShapeError(f"index {extreme} is outside axis {axis} of {show_shape(shape)}, which has {size}")
    return positions


def _element_positions(source: Value, indices: Value, axis: int) -> tuple[Array, ...]:
    if indices.rank != source.rank:
        raise ShapeError(f"indices of {show_shape(indices.shape)} do not fit {show_shape(source.shape)}")
    grid = np.indices(indices.shape, sparse=True)
    return (*grid[:axis], _within(indices.array, source.shape, axis), *grid[axis + 1 :])


def _coordinates(shape: Shape, indices: Value, first: int) -> tuple[Array, ...]:
    return tuple(_within(indices.array[..., i], shape, first + i) for i in range(indices.shape[-1]))


def _scattered(target: Value, positions: tuple[Array, ...], updates: Array, combine: str | None) -> Array:
    result = target.array.copy()
    if combine is None:
        result[positions] = updates
    elif combine in _COMBINE:
        _COMBINE[combine].at(result, positions, updates)
    elif combine == "mean":  # the target's own value counts once, and integers round down
        sums, counts = result.astype(np.float64 if is_float(target.dtype) else object), np.ones(target.shape, np.intp)
        np.add.at(sums, positions, updates.astype(sums.dtype))
        np.add.at(counts, positions, 1)
        return np.asarray(sums / counts if is_float(target.dtype) else sums // counts)
    else:
        raise Unsupported(f"opscope cannot scatter with {combine}")
    return result
