"""A region: a strided copy of up to three axes, which is the unit of all data movement in a plan."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, TypeAlias

from runtime.errors import Unsupported
from runtime.limits import MAX_REGIONS

Triple: TypeAlias = tuple[int, int, int]


class Axis(NamedTuple):
    """One loop of a strided copy: its length, and its stride on each side."""

    size: int
    src: int
    dst: int


_UNUSED = Axis(1, 0, 0)


@dataclass(frozen=True, slots=True)
class View:
    offset: int
    stride: Triple

    def __str__(self) -> str:
        return f"{self.offset}+[{','.join(map(str, self.stride))}]"


@dataclass(frozen=True, slots=True)
class Region:
    """For all (z, y, x) below `size`: out[dst.offset + (z,y,x)·dst.stride] = origin[src.offset + (z,y,x)·src.stride].

    Positions count elements of the dense row-major array; an NC4HW4 tensor is indexed as if it were NCHW.
    """

    origin: int  # a tensor of the plan
    size: Triple
    src: View
    dst: View

    @property
    def count(self) -> int:
        return self.size[0] * self.size[1] * self.size[2]

    @staticmethod
    def of(origin: int, axes: Sequence[Axis], src_offset: int = 0, dst_offset: int = 0) -> Region:
        """From up to three axes, outermost first."""
        size, src, dst = zip(*(_UNUSED,) * (3 - len(axes)), *axes, strict=True)
        return Region(origin, size, View(src_offset, src), View(dst_offset, dst))

    @staticmethod
    def flat(origin: int, count: int) -> Region:
        view = View(0, (count, count, 1))
        return Region(origin, (1, 1, count), view, view)

    @property
    def axes(self) -> list[Axis]:
        return list(map(Axis, self.size, self.src.stride, self.dst.stride))

    @property
    def live(self) -> list[Axis]:
        """The axes longer than 1. The strides of the others are leftovers."""
        return [axis for axis in self.axes if axis.size > 1]

    @property
    def is_copy(self) -> bool:
        """Whether the elements keep their distances."""
        return all(axis.src == axis.dst for axis in self.live)

    @property
    def sums(self) -> bool:
        return any(axis.dst == 0 for axis in self.live)

    def extent(self, view: View) -> tuple[int, int]:
        """The lowest and the highest position that one of its two views touches."""
        spans = [(size - 1) * stride for size, stride in zip(self.size, view.stride, strict=True)]
        return view.offset + sum(min(span, 0) for span in spans), view.offset + sum(max(span, 0) for span in spans)

    def mirrored(self) -> Region:
        return Region(self.origin, self.size, self.dst, self.src)


def unrolled(
    origin: int, axes: Sequence[Axis], src_offset: int = 0, dst_offset: int = 0, *, loops: int = 3
) -> list[Region]:
    """A copy of any rank: one region for each index of the axes before the last three, or the last `loops`."""
    outer, inner = axes[:-loops], axes[-loops:]
    check_region_count(math.prod(axis.size for axis in outer))
    return [
        Region.of(
            origin,
            inner,
            src_offset + sum(i * axis.src for i, axis in zip(index, outer, strict=True)),
            dst_offset + sum(i * axis.dst for i, axis in zip(index, outer, strict=True)),
        )
        for index in product(*(range(axis.size) for axis in outer))
    ]


def merged(axes: Iterable[Axis]) -> list[Axis]:
    """The same copy in the fewest axes, ordered by their stride in the destination."""
    result: list[Axis] = []
    for axis in sorted((axis for axis in axes if axis.size != 1), key=lambda axis: -abs(axis.dst)):
        if result and result[-1][1:] == (axis.size * axis.src, axis.size * axis.dst):
            axis = axis._replace(size=axis.size * result.pop().size)
        result.append(axis)
    return result


def check_region_count(count: int) -> None:
    if count > MAX_REGIONS:
        raise Unsupported(f"it would take {count:,} regions, over the limit of {MAX_REGIONS:,}")
