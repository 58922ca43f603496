"""The regions of the moves that many lowerings use. MNN's choice of axes decides what fuses, so it is kept exactly."""

import math
from collections.abc import Sequence
from itertools import groupby

from runtime.formats.mnn.plan.lowering.builder import Builder
from runtime.plan.region import Axis, Region, unrolled
from runtime.primitives.move import strides_of
from runtime.value import Layout, Shape


def around(shape: Shape, axis: int) -> tuple[int, int, int]:
    """The elements before an axis, along it and after it."""
    axis %= len(shape)
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def dense(sizes: Sequence[int], src_strides: Sequence[int]) -> list[Axis]:
    """Axes that fill the result in order."""
    return list(map(Axis, sizes, src_strides, strides_of(tuple(sizes))))


def swapped(origin: int, outer: int, rows: int, columns: int) -> Region:
    """The last two axes of [outer, rows, columns] change places."""
    return Region.of(origin, dense((outer, columns, rows), (rows * columns, 1, columns)))


def convert(build: Builder, source: int, target: int) -> int:
    shape, from_nhwc = build[source].shape, build[source].layout is Layout.NHWC
    if from_nhwc == (build[target].layout is Layout.NHWC) or len(shape) <= 2:
        return build.copy(target, source)
    rows = math.prod(shape[1:-1]) if from_nhwc else shape[1]
    return build.define(target, [swapped(source, shape[0], rows, math.prod(shape[1:]) // rows)])


def temp_in(build: Builder, like: int, layout: Layout) -> int:
    """A tensor for the same image in another layout."""
    shape = build[like].shape
    if len(shape) > 2 and (build[like].layout is Layout.NHWC) != (layout is Layout.NHWC):
        shape = (shape[0], *shape[2:], shape[1]) if layout is Layout.NHWC else (shape[0], shape[-1], *shape[1:-1])
    return build.temp(like, shape, layout)


def permute(build: Builder, source: int, target: int, order: Sequence[int]) -> int:
    shape = build[source].shape
    strides = strides_of(shape)
    kept = [axis % len(shape) for axis in order if shape[axis] != 1]
    neighbours = groupby(enumerate(kept), lambda pair: pair[1] - pair[0])
    runs = [[axis for _, axis in run] for _, run in neighbours]
    if not runs:
        return build.copy(target, source)
    axes = dense([math.prod(shape[axis] for axis in run) for run in runs], [strides[run[-1]] for run in runs])
    if len(axes) > 4 or (len(axes) == 4 and axes[0].size > sum(axis.size for axis in axes[1:])):
        _longest_last(axes)
    return build.define(target, unrolled(source, axes))


def _longest_last(axes: list[Axis]) -> None:
    longest, place = sorted(axis.size for axis in axes)[-3:], len(axes) - 1
    for position in reversed(range(len(axes))):
        if axes[position].size in longest:
            longest.remove(axes[position].size)
            axes[position], axes[place] = axes[place], axes[position]
            place -= 1


def broadcast(build: Builder, source: int, target: int) -> int:
    small, large = build[source], build[target]
    if small.size == large.size:
        return build.copy(target, source)
    lengths = zip((1,) * (large.rank - small.rank) + small.shape, large.shape, strict=True)
    runs = groupby((pair for pair in lengths if pair[1] > 1), lambda pair: pair[0] == 1)
    groups = [(repeated, math.prod(size for _, size in run)) for repeated, run in runs]
    strides = strides_of(tuple(1 if repeated else size for repeated, size in groups))
    reads = [0 if repeated else stride for (repeated, _), stride in zip(groups, strides, strict=True)]
    return build.define(target, unrolled(source, dense([size for _, size in groups], reads)))


def flattened(build: Builder, source: int, shape: Shape, layout: Layout | None = Layout.NHWC) -> int:
    """The same elements under another shape."""
    return build.copy(build.temp(source, shape, layout), source)
