"""Two strided copies in a row, as copies from the first one's origin. The result is always exact."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from runtime.plan.region import Axis, Region, merged, unrolled

MAX_CUTS = 2048  # two copies that need more pieces than this have no useful form as regions


@dataclass(frozen=True, slots=True)
class Strided:
    """A region of any rank."""

    origin: int
    axes: tuple[Axis, ...]
    src: int
    dst: int

    @staticmethod
    def of(region: Region) -> Strided:
        return Strided(region.origin, tuple(merged(region.axes)), region.src.offset, region.dst.offset)

    @property
    def count(self) -> int:
        return math.prod(axis.size for axis in self.axes)

    def regions(self) -> list[Region]:
        """The three longest axes stay loops, which gives the fewest regions."""
        by_length = sorted(self.axes, key=lambda axis: axis.size)
        return unrolled(self.origin, [*by_length[:-3], *merged(by_length[-3:])], self.src, self.dst)


def composed(first: Strided, second: Strided) -> list[Strided] | None:
    """What `second` takes from the part of its origin that `first` wrote; None if that is too ragged.

    A position in between is read as digits whose place values are `first`'s destination strides. `second` is cut
    until no digit carries or crosses the edge of what `first` wrote, since each such piece is a strided copy again.
    """
    places = merged(first.axes)
    if not places or places[-1].dst != 1:
        places.append(Axis(1, 0, 1))
    if places[-1].dst < 1 or any(inner.dst < 1 or outer.dst % inner.dst for outer, inner in pairwise(places)):
        return None
    corner = _digits(first.dst, places)
    radices = [math.inf, *(outer.dst // inner.dst for outer, inner in pairwise(places))]
    edges = [(0, low, low + place.size, radix) for low, place, radix in zip(corner, places, radices, strict=True)]
    if any(high > radix for _, _, high, radix in edges):
        return None

    pieces: list[Strided] = []
    pending = [replace(second, axes=tuple(part for axis in second.axes for part in _refined(axis, places)))]
    for _ in range(MAX_CUTS):
        piece = pending.pop()
        start, steps = _digits(piece.src, places), [_digits(axis.src, places) for axis in piece.axes]
        if cut := _first_crossing(piece, start, steps, edges):
            pending += reversed(_halves(piece, *cut))
        elif all(low <= digit < high for digit, (_, low, high, _) in zip(start, edges, strict=True)):
            axes = (axis._replace(src=_read(step, places)) for axis, step in zip(piece.axes, steps, strict=True))
            offset = first.src + _read(start, places) - _read(corner, places)
            pieces.append(Strided(first.origin, tuple(merged(axes)), offset, piece.dst))
        if not pending:
            return pieces
    return None


def _digits(position: int, places: Sequence[Axis]) -> list[int]:
    digits, rest = [], abs(position)
    for place in places:
        digit, rest = divmod(rest, place.dst)
        digits.append(digit if position > 0 else -digit)
    return digits


def _read(digits: Sequence[int], places: Sequence[Axis]) -> int:
    return sum(digit * place.src for digit, place in zip(digits, places, strict=True))


def _refined(axis: Axis, places: Sequence[Axis]) -> Iterator[Axis]:
    """An axis that runs through several places, as one axis for each."""
    for place in reversed(places):
        if axis.src and place.dst % axis.src == 0:
            run = place.dst // abs(axis.src)
            if 1 < run < axis.size and axis.size % run == 0:
                yield axis._replace(size=run)
                axis = Axis(axis.size // run, axis.src * run, axis.dst * run)
    yield axis


def _first_crossing(
    piece: Strided, start: Sequence[int], steps: Sequence[Sequence[int]], edges: Sequence[Sequence[float]]
) -> tuple[int, int] | None:
    """The axis and the index at which to cut, if some digit leaves the stretch in which it starts."""
    for place in reversed(range(len(start))):
        if start[place] < 0:
            return None
        stretch = bisect_right(edges[place], start[place])
        floor, ceiling = edges[place][stretch - 1 : stretch + 1]
        spans = [(axis.size - 1) * step[place] for axis, step in zip(piece.axes, steps, strict=True)]
        below = floor - start[place] - sum(min(span, 0) for span in spans)
        above = start[place] + sum(max(span, 0) for span in spans) + 1 - ceiling
        if below > 0 or above > 0:
            moving = (position for position, span in enumerate(spans) if span)
            chosen = max(moving, key=lambda position: abs(steps[position][place]))
            step = steps[chosen][place]
            excess = above if step > 0 else below
            fitting = piece.axes[chosen].size - math.ceil(excess / abs(step)) if excess > 0 else 1
            return chosen, max(fitting, 1)
    return None


def _halves(piece: Strided, position: int, index: int) -> list[Strided]:
    axis = piece.axes[position]

    def part(start: int, stop: int) -> Strided:
        axes = (*piece.axes[:position], axis._replace(size=stop - start), *piece.axes[position + 1 :])
        return Strided(piece.origin, axes, piece.src + start * axis.src, piece.dst + start * axis.dst)

    return [part(0, index), part(index, axis.size)]
