"""The sliding window that convolutions and pools share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from operator import index, mul

import numpy as np

from runtime.errors import ShapeError
from runtime.primitives.core import Box, checked_size
from runtime.value import Array, Shape, show_shape

Cut = tuple[slice, ...]


def channels_last(array: Array) -> Array:
    return array.transpose(0, *range(2, array.ndim), 1)


def channels_first(array: Array) -> Array:
    return array.transpose(0, -1, *range(1, array.ndim - 1))


@dataclass(frozen=True, slots=True)
class Window:
    """One entry for each spatial axis."""

    kernel: Shape
    strides: Shape
    dilations: Shape
    before: Shape  # padding
    after: Shape

    @staticmethod
    def of(
        kernel: Sequence[int],
        strides: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        before: Sequence[int] | None = None,
        after: Sequence[int] | None = None,
    ) -> Window:
        """Strides and dilations default to 1, and the padding after to the padding before."""
        return _window(*[tuple(map(index, part or ())) for part in (kernel, strides, dilations, before, after)])

    @property
    def extent(self) -> Shape:
        return tuple((size - 1) * dilation + 1 for size, dilation in zip(self.kernel, self.dilations, strict=True))

    @property
    def is_pointwise(self) -> bool:
        return max(self.kernel + self.strides) == 1 and not any(self.before)

    def from_row(self, row: int) -> Window:
        """The same window, with its first place at this row of the output."""
        before = (self.before[0] - row * self.strides[0], *self.before[1:])
        return Window(self.kernel, self.strides, self.dilations, before, self.after) if row else self

    def same(self, sizes: Shape, *, odd_first: bool = False) -> Window:
        """Padded so that the output has ceil(size / stride) places. An odd cell goes at the end, or first."""
        parts = zip(sizes, self.strides, self.extent, strict=True)
        return self.padded_by(
            [max((size - 1) // step * step + reach - size, 0) for size, step, reach in parts], odd_first
        )

    def padded_by(self, totals: Sequence[int], odd_first: bool = False) -> Window:
        less, more = tuple(total // 2 for total in totals), tuple(total - total // 2 for total in totals)
        return replace(self, before=more if odd_first else less, after=less if odd_first else more)

    def output(self, sizes: Shape, *, ceil: bool = False) -> Shape:
        """With `ceil`, a last partial window counts unless it would start in the padding."""
        return _output(self, sizes, ceil)

    def reads(self, sizes: Shape, box: Box) -> Box:
        parts = zip(box, sizes, self.extent, self.strides, self.before, strict=True)
        return tuple(
            range(max(span[0] * step - before, 0), min(span[-1] * step - before + reach, size))
            for span, size, reach, step, before in parts
        )

    def padded(self, x: Array, output: Shape, fill: float = 0) -> Array:
        """Exactly the part of a channels-last array, and of its padding, that `output` places cover."""
        covered, spatial, target, borders = _padding(self, x.shape[1:-1], output)
        inside = x[covered]
        if not borders:
            return inside
        shape = (x.shape[0], *spatial, x.shape[-1])
        checked_size(shape)
        padded = np.empty(shape, x.dtype)
        for border in borders:
            padded[border] = fill
        if x.shape[-1] <= 4 and x.strides[-1] > x.itemsize:  # an image's planes: long runs are copied faster
            for channel in range(x.shape[-1]):
                padded[target][..., channel] = inside[..., channel]
        else:
            padded[target] = inside
        return padded

    def patches(self, padded: Array, output: Shape, pixels: int = 1) -> Array:
        """A view of shape (N, *output, *kernel, C). Several `pixels` of a row can count as one, with more channels."""
        dense = np.ascontiguousarray(padded)
        shape, strides = _patch_view(self, dense.shape, dense.itemsize, output, pixels)
        return np.ndarray(shape, dense.dtype, dense, 0, strides)

    def tap(self, position: Sequence[int], output: Shape) -> tuple[slice, ...]:
        """The cells of a padded channels-last array that one place in the kernel meets."""
        parts = zip(position, self.dilations, self.strides, output, strict=True)
        return (slice(None), *(slice(k * gap, k * gap + (n - 1) * step + 1, step) for k, gap, step, n in parts))


# A network has few kinds of window and uses each many times, so this arithmetic is done once for each.
_remembered = lru_cache(maxsize=4096)


@_remembered
def _window(kernel: Shape, strides: Shape, dilations: Shape, before: Shape, after: Shape) -> Window:
    ones, before = (1,) * len(kernel), before or (0,) * len(kernel)
    parts = (kernel, strides or ones, dilations or ones, before, after or before)
    if any(len(part) != len(kernel) for part in parts) or min(parts[0] + parts[1] + parts[2], default=0) < 1:
        raise ShapeError(f"kernel {parts[0]}, strides {parts[1]}, dilations {parts[2]} and pads are not a valid window")
    return Window(*parts)


@_remembered
def _output(window: Window, sizes: Shape, ceil: bool) -> Shape:
    if len(sizes) != len(window.kernel):
        raise ShapeError(f"a window of {len(window.kernel)} axes cannot slide over {show_shape(sizes)}")
    counts = []
    parts = zip(sizes, window.extent, window.strides, window.before, window.after, strict=True)
    for size, reach, step, before, after in parts:
        count = (size + before + after - reach + (step - 1 if ceil else 0)) // step + 1
        counts.append(count - 1 if ceil and (count - 1) * step >= size + before else count)
    if min(counts) < 1:
        raise ShapeError(f"the window of {show_shape(window.extent)} is larger than the padded {show_shape(sizes)}")
    return tuple(counts)


@_remembered
def _patch_view(window: Window, dense: Shape, itemsize: int, output: Shape, pixels: int) -> tuple[Shape, Shape]:
    batch, *spatial, channel = (math.prod(dense[axis + 1 :]) * itemsize for axis in range(len(dense)))
    steps, taps = list(map(mul, spatial, window.strides)), map(mul, spatial, window.dilations)
    steps[-1] *= pixels
    return (dense[0], *output, *window.kernel, dense[-1] * pixels), (batch, *steps, *taps, channel)


@_remembered
def _padding(window: Window, sizes: Shape, output: Shape) -> tuple[Cut, Shape, Cut, tuple[Cut, ...]]:
    """The cells of the image that are covered, the padded size, where those cells go, and the borders around them."""
    covered, target, needed, borders = [slice(None)], [slice(None)], [], []
    for size, count, step, reach, before in zip(
        sizes, output, window.strides, window.extent, window.before, strict=True
    ):
        needed.append((count - 1) * step + reach)
        covered.append(slice(max(-before, 0), max(needed[-1] - before, 0)))
        start = max(before, 0)
        stop = start + len(range(size)[covered[-1]])
        borders += [(*target, slice(*ends)) for ends in ((0, start), (stop, needed[-1])) if ends[0] < ends[1]]
        target.append(slice(start, stop))
    return tuple(covered), tuple(needed), tuple(target), tuple(borders)
