"""Strided blocks of flat memory, where a file gives the offsets and strides. Every block is checked for bounds."""

from collections.abc import Sequence

import numpy as np

from runtime.errors import ShapeError
from runtime.primitives.core import Copy, Kind, checked_size, derive
from runtime.value import Array, DType, Shape, Value


def blocks(flat: Array, starts: Array, size: Shape, strides: Shape) -> tuple[Array, Array]:
    """A view with a block at every start that fits, and the rows of it that `starts` means."""
    reaches = [(count - 1) * stride for count, stride in zip(size, strides, strict=True)]
    below, above = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    checked_size((starts.size, *size))
    for extreme in (int(starts.min()) + below, int(starts.max()) + above):
        if not 0 <= extreme < flat.size:
            raise ShapeError(f"a region reaches element {extreme:,} of a tensor that has {flat.size:,}")
    steps = [stride * flat.itemsize for stride in (1, *strides)]
    return np.lib.stride_tricks.as_strided(flat[-below:], (flat.size + below - above, *size), steps), starts + below


def block(flat: Array, start: int, size: Shape, strides: Shape) -> Array:
    """One block, as a view."""
    view, row = blocks(flat, np.array(start), size, strides)
    return view[int(row), ...]


def raster(operands: Sequence[Value], copies: Sequence[Copy], shape: Shape, dtype: DType) -> Value:
    """Zeros with the copies laid over them. A copy sums along an axis on which its destination stands still."""

    def kernel() -> Array:
        result = np.zeros(shape, dtype)
        flattened = {operand: operand.array.ravel() for operand in set(operands)}
        for copy in (each for each in copies if 0 not in each.size):
            source = block(flattened[operands[copy.operand]], copy.src_offset, copy.size, copy.src_strides)
            summed = tuple(axis for axis, stride in enumerate(copy.dst_strides) if not stride and copy.size[axis] > 1)
            source = source.sum(summed, keepdims=True) if summed else source
            block(result.reshape(-1), copy.dst_offset, source.shape, copy.dst_strides)[...] = source
        return result

    return derive("raster", Kind.MOVE, operands, shape, dtype, kernel, copies=(lambda: copies) if operands else None)
