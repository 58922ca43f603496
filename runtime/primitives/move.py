"""Primitives that only move data. Besides its kernel, each gives the strided copies that would do the same."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Literal

import numpy as np

from runtime.errors import ShapeError
from runtime.limits import MAX_PIECES
from runtime.primitives.core import Box, Copy, Kind, axis_of, checked_size, derive, replaced
from runtime.primitives.elementwise import broadcast_reads, broadcast_shapes
from runtime.value import Array, Shape, Value, show_shape


def strides_of(shape: Shape) -> Shape:
    """Of the dense row-major array, in elements."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def reshape(x: Value, target: Sequence[int]) -> Value:
    """One size may be -1, for whatever is left."""
    shape = tuple(target)
    if shape.count(-1) == 1 and (rest := -math.prod(shape)) > 0:
        shape = replaced(shape, shape.index(-1), x.size // rest)
    if (shape and min(shape) < 0) or math.prod(shape) != math.prod(x.shape):
        room = f"{math.prod(target):,}" if -1 not in target else f"a multiple of {abs(math.prod(target)):,}"
        raise ShapeError(f"{show_shape(x.shape)} has {x.size:,} elements, but the shape {list(target)} takes {room}")

    def reads(box: Box) -> list[Box]:
        first = np.unravel_index(np.ravel_multi_index([span[0] for span in box], shape), x.shape)
        last = np.unravel_index(np.ravel_multi_index([span[-1] for span in box], shape), x.shape)
        split = next((axis for axis in range(x.rank) if first[axis] != last[axis]), x.rank)
        return [tuple(range(first[i], last[i] + 1) if i <= split else range(x.shape[i]) for i in range(x.rank))]

    def copies() -> list[Copy]:
        return [Copy(0, (x.size,), 0, (1,), 0, (1,))]

    return derive(
        "reshape", Kind.MOVE, (x,), shape, x.dtype, lambda: x.array.reshape(shape), reads=reads, copies=copies
    )


def squeeze(x: Value, axes: Sequence[int] | None = None) -> Value:
    """Without `axes`, every axis of size 1 goes."""
    dropped = {axis_of(a, x.rank) for a in axes} if axes is not None else {a for a, n in enumerate(x.shape) if n == 1}
    for axis in dropped:
        if x.shape[axis] != 1:
            raise ShapeError(f"axis {axis} of {show_shape(x.shape)} has size {x.shape[axis]}, so it cannot be squeezed")
    return reshape(x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


def unsqueeze(x: Value, axes: Sequence[int]) -> Value:
    """`axes` are positions in the result."""
    shape, rank = list(x.shape), len(x.shape) + len(axes)
    for axis in sorted([axis_of(axis, rank) for axis in axes]):
        shape.insert(axis, 1)
    return reshape(x, shape)


def flatten(x: Value, axis: int) -> Value:
    """A matrix whose rows are the axes before `axis`."""
    return reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


def transpose(x: Value, order: Sequence[int]) -> Value:
    axes = tuple(axis + x.rank if axis < 0 else axis for axis in order)
    if sorted(axes) != list(range(x.rank)):
        raise ShapeError(f"{list(order)} is not a permutation of the {x.rank} axes of {show_shape(x.shape)}")
    shape = tuple(x.shape[axis] for axis in axes)

    def reads(box: Box) -> list[Box]:
        return [tuple(box[axes.index(axis)] for axis in range(x.rank))]

    def copies() -> list[Copy]:
        return [Copy(0, shape, 0, tuple(strides_of(x.shape)[axis] for axis in axes), 0, strides_of(shape))]

    return derive(
        "transpose", Kind.MOVE, (x,), shape, x.dtype, lambda: x.array.transpose(axes), reads=reads, copies=copies
    )


def move_axis(x: Value, source: int, destination: int) -> Value:
    order = list(range(x.rank))
    order.insert(axis_of(destination, x.rank), order.pop(axis_of(source, x.rank)))
    return transpose(x, order)


def channels_first(x: Value) -> Value:
    return move_axis(x, -1, 1)


def channels_last(x: Value) -> Value:
    return move_axis(x, 1, -1)


def take_slices(x: Value, slices: Sequence[slice]) -> Value:
    """Python's slicing, on the leading axes."""
    if len(slices) > x.rank:
        raise ShapeError(f"{len(slices)} axes are sliced, but {show_shape(x.shape)} has {x.rank}")
    cuts = (*slices, *[slice(None)] * (x.rank - len(slices)))
    spans = [range(size)[cut] for size, cut in zip(x.shape, cuts, strict=True)]
    shape = tuple(map(len, spans))

    def reads(box: Box) -> list[Box]:
        ends = ((span[part[0]], span[part[-1]]) for span, part in zip(spans, box, strict=True))
        return [tuple(range(min(pair), max(pair) + 1) for pair in ends)]

    def copies() -> list[Copy]:
        pairs = list(zip(spans, strides_of(x.shape), strict=True))
        offset = sum(span.start * stride for span, stride in pairs)
        return [Copy(0, shape, offset, tuple(span.step * stride for span, stride in pairs), 0, strides_of(shape))]

    return derive("slice", Kind.MOVE, (x,), shape, x.dtype, lambda: x.array[cuts], reads=reads, copies=copies)


def slice_axis(x: Value, axis: int, start: int | None, stop: int | None, step: int | None = None) -> Value:
    return take_slices(x, [*[slice(None)] * axis_of(axis, x.rank), slice(start, stop, step)])


def flip(x: Value, axes: Sequence[int]) -> Value:
    flipped = {axis_of(axis, x.rank) for axis in axes}
    return take_slices(x, [slice(None, None, -1 if axis in flipped else 1) for axis in range(x.rank)])


def split(x: Value, axis: int, sizes: Sequence[int]) -> list[Value]:
    """One size may be -1, for whatever is left."""
    length = x.shape[axis_of(axis, x.rank)]
    rest = length - sum(sizes) - 1
    parts = [rest if size == -1 else size for size in sizes]
    if sum(parts) != length or min(parts, default=0) < 0:
        raise ShapeError(f"axis {axis} of {show_shape(x.shape)} has {length}, which is not the sum of {list(sizes)}")
    return [slice_axis(x, axis, end - size, end) for size, end in zip(parts, accumulate(parts), strict=True)]


def split_evenly(x: Value, axis: int, count: int) -> list[Value]:
    return split(x, axis, [x.shape[axis_of(axis, x.rank)] // count] * _pieces(count))


def chunks(x: Value, axis: int, size: int) -> list[Value]:
    """The last may be shorter."""
    if size < 1:
        raise ShapeError(f"a tensor cannot be cut into pieces of size {size}")
    whole, rest = divmod(x.shape[axis_of(axis, x.rank)], size)
    return split(x, axis, [size] * _pieces(whole) + [rest] * bool(rest))


def unstack(x: Value, axis: int) -> list[Value]:
    return [squeeze(part, [axis]) for part in chunks(x, axis, 1)]


def _pieces(count: int) -> int:
    if count > MAX_PIECES:
        raise ShapeError(f"{count:,} pieces are over the limit of {MAX_PIECES:,}")
    return count


def concat(parts: Sequence[Value], axis: int) -> Value:
    first = parts[0]
    axis = axis_of(axis, first.rank)
    for part in parts:
        if part.rank != first.rank or replaced(part.shape, axis, 0) != replaced(first.shape, axis, 0):
            shapes = f"{show_shape(first.shape)} and {show_shape(part.shape)}"
            raise ShapeError(f"{shapes} cannot be joined along axis {axis}: the other axes must match")
    starts = [0, *accumulate(part.shape[axis] for part in parts)]
    shape = replaced(first.shape, axis, starts[-1])

    def reads(box: Box) -> list[Box | None]:
        spans = (
            range(max(box[axis].start - start, 0), min(box[axis].stop - start, part.shape[axis]))
            for part, start in zip(parts, starts, strict=False)
        )
        return [(*box[:axis], span, *box[axis + 1 :]) if span else None for span in spans]

    def copies() -> list[Copy]:
        strides = strides_of(shape)
        return [
            Copy(i, part.shape, 0, strides_of(part.shape), starts[i] * strides[axis], strides)
            for i, part in enumerate(parts)
        ]

    def kernel() -> Array:
        return np.concatenate([part.array for part in parts], axis)

    return derive("concat", Kind.MOVE, parts, shape, first.dtype, kernel, reads=reads, copies=copies)


def stack(parts: Sequence[Value], axis: int) -> Value:
    return concat([unsqueeze(part, [axis]) for part in parts], axis)


def broadcast_to(x: Value, target: Sequence[int]) -> Value:
    """Both ways, as NumPy broadcasts: a 1 in `target` keeps x's size."""
    shape = broadcast_shapes(x.shape, tuple(target))

    def copies() -> list[Copy]:
        strides = (0 if size == 1 else stride for size, stride in zip(x.shape, strides_of(x.shape), strict=True))
        return [Copy(0, shape, 0, (0,) * (len(shape) - x.rank) + tuple(strides), 0, strides_of(shape))]

    def reads(box: Box) -> list[Box]:
        return [broadcast_reads(x.shape, box)]

    def kernel() -> Array:
        return np.broadcast_to(x.array, shape)

    return derive("broadcast", Kind.MOVE, (x,), shape, x.dtype, kernel, reads=reads, copies=copies)


def tile(x: Value, repeats: Sequence[int]) -> Value:
    if len(repeats) != x.rank:
        raise ShapeError(f"{list(repeats)} gives no count for each axis of {show_shape(x.shape)}")
    pairs = list(zip(repeats, x.shape, strict=True))
    spaced = reshape(x, [size for _, length in pairs for size in (1, length)])
    return reshape(broadcast_to(spaced, [size for pair in pairs for size in pair]), [n * size for n, size in pairs])


PadMode = Literal["constant", "edge", "reflect", "symmetric", "wrap"]


def pad(x: Value, widths: Sequence[tuple[int, int]], mode: PadMode = "constant", fill: float = 0) -> Value:
    """(before, after) for each axis. A negative width crops."""
    if len(widths) != x.rank:
        raise ShapeError(f"there is padding for {len(widths)} axes, but {show_shape(x.shape)} has {x.rank}")
    if any(width < 0 for pair in widths for width in pair):
        checked_size(tuple(size + sum(pair) for size, pair in zip(x.shape, widths, strict=True)))
        cuts = [slice(max(-before, 0), after if after < 0 else None) for before, after in widths]
        widths = [(max(before, 0), max(after, 0)) for before, after in widths]
        if mode == "constant":  # a crop may reach into the padding of the far side
            return take_slices(pad(x, widths, mode, fill), cuts)
        x = take_slices(x, cuts)
    if mode != "constant":
        for axis, pair in enumerate(widths):
            x = _extend(x, axis, *pair, mode) if any(pair) else x
        return x
    shape = tuple(before + size + after for size, (before, after) in zip(x.shape, widths, strict=True))
    inside = [range(before, before + size) for size, (before, _) in zip(x.shape, widths, strict=True)]

    def kernel() -> Array:
        padded = np.full_like(x.array, fill, shape=shape)
        padded[tuple(slice(span.start, span.stop) for span in inside)] = x.array
        return padded

    def reads(box: Box) -> list[Box | None]:
        pairs = zip(box, inside, strict=True)
        spans = tuple(range(max(a.start, b.start) - b.start, min(a.stop, b.stop) - b.start) for a, b in pairs)
        return [spans if all(spans) else None]

    def copies() -> list[Copy]:
        offset = sum(span.start * stride for span, stride in zip(inside, strides_of(shape), strict=True))
        return [Copy(0, x.shape, 0, strides_of(x.shape), offset, strides_of(shape))]

    return derive("pad", Kind.MOVE, (x,), shape, x.dtype, kernel, reads=reads, copies=copies, fill=fill)


def _extend(x: Value, axis: int, before: int, after: int, mode: PadMode) -> Value:
    """Pad one axis with runs of x's own elements."""
    if not x.shape[axis]:
        raise ShapeError(f"axis {axis} of {show_shape(x.shape)} is empty, so it has nothing to pad with")
    shape = replaced(x.shape, axis, before + x.shape[axis] + after)

    def sources() -> Array:
        return np.pad(np.arange(x.shape[axis]), (before, after), mode)

    def reads(box: Box) -> list[Box]:
        used = sources()[box[axis].start : box[axis].stop]
        return [(*box[:axis], range(used.min(), used.max() + 1), *box[axis + 1 :])]

    def copies() -> list[Copy]:
        order, src, dst = sources(), strides_of(x.shape), strides_of(shape)
        steps = np.diff(order, append=order[-1])
        starts = [0, *(np.flatnonzero(np.diff(steps)) + 1).tolist()]
        return [
            Copy(
                0,
                replaced(shape, axis, stop - start),
                int(order[start]) * src[axis],
                replaced(src, axis, int(steps[start]) * src[axis]),
                start * dst[axis],
                dst,
            )
            for start, stop in zip(starts, [*starts[1:], len(order)], strict=True)
        ]

    return derive(
        "pad", Kind.MOVE, (x,), shape, x.dtype, lambda: x.array.take(sources(), axis), reads=reads, copies=copies
    )
