"""Heat maps in half-block cells: two pixels to a cell, with NaN and Inf as letters in colours of their own."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from rich.color import Color
from rich.segment import Segment
from rich.style import Style

from runtime.text import show_number
from runtime.value import Array
from widgets.ink import Ink, ink

LEVELS = 33
MAX_AVERAGED = 1 << 20  # a larger plane is sampled first, to keep the screen quick
_RISING = ((20, 16, 50), (70, 50, 130), (40, 120, 145), (60, 180, 120), (250, 230, 60))
_SIGNED = ((140, 210, 255), (40, 100, 190), (28, 28, 34), (200, 90, 30), (255, 225, 120))
BAD = Style(color="#ffffff", bgcolor="#d7005f", bold=True)
_MARK = Style(color="#000000", bgcolor="#ffffff")


@dataclass(frozen=True, slots=True)
class Scale:
    low: float
    high: float

    @staticmethod
    def of(pixels: Array) -> Scale:
        finite = pixels[np.isfinite(pixels)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
        reach = max(-low, high)
        return Scale(-reach, reach) if min(-low, high) > reach / 5 else Scale(low, high)

    @property
    def signed(self) -> bool:
        """Whether zero is the middle, as it is when both signs count."""
        return -self.low == self.high > 0

    def levels(self, pixels: Array) -> Array:
        with np.errstate(all="ignore"):
            unit = np.nan_to_num((pixels - self.low) / (self.high - self.low or 1))
        return np.rint(unit.clip(0, 1) * (LEVELS - 1)).astype(int)

    def legend(self, faint: Style) -> Ink:
        ramp = [Segment(" ", _cell(self.signed, level, level)) for level in range(0, LEVELS, 4)]
        return [ink(f"{show_number(self.low, 3)} ", faint), *ramp, ink(f" {show_number(self.high, 3)}", faint)]


def fit(shape: tuple[int, ...], width: int, rows: int) -> tuple[int, int]:
    """The pixels down and across for a plane in this many cells. A picture keeps its proportions where it can."""
    down, across = max(rows, 1) * 2, max(width, 1)
    zoom = min(down / shape[0], across / shape[1])
    zoom = min(math.floor(zoom), 8) if zoom >= 1 else zoom
    least = (min(shape[0], down), min(shape[1], across)) if max(shape) > 4 * min(shape) else (1, 1)
    return max(int(shape[0] * zoom), least[0]), max(int(shape[1] * zoom), least[1])


def resampled(plane: Array, size: tuple[int, int], *, every: bool = False) -> Array:
    """Shrunk by averaging, or enlarged by repeating. With `every` element counted, one NaN always shows."""
    if plane.size > MAX_AVERAGED and not every:
        plane = plane[:: max(plane.shape[0] // (8 * size[0]), 1), :: max(plane.shape[1] // (8 * size[1]), 1)]
    pixels = plane
    for axis, count in enumerate(size):
        length = pixels.shape[axis]
        starts = np.arange(count) * length // count
        if count >= length:
            pixels = pixels.take(starts, axis)
        else:
            with np.errstate(all="ignore"):
                pixels = np.add.reduceat(pixels, starts, axis, np.float64) / np.expand_dims(
                    np.diff(starts, append=length), 1 - axis
                )
    return pixels.astype(np.float64)


def heat_map(pixels: Array, scale: Scale, mark: tuple[int, int] | None = None, blank: Array | None = None) -> list[Ink]:
    """`mark` is the pixel under the cursor. Pixels that are `blank` have no value yet."""
    levels = np.where(False if blank is None else blank, -1, scale.levels(pixels))
    rows = [*levels.tolist(), [-1] * pixels.shape[1]]
    lines = [
        [_segment(scale.signed, *pair) for pair in zip(rows[y], rows[y + 1], strict=True)]
        for y in range(0, len(pixels), 2)
    ]
    for y, x in np.argwhere(~np.isfinite(pixels)).tolist():
        lines[y // 2][x] = Segment("N" if np.isnan(pixels[y, x]) else "I", BAD)
    if mark:
        lines[mark[0] // 2][mark[1]] = Segment("+", _MARK)
    return lines


@cache
def _segment(signed: bool, top: int, bottom: int) -> Segment:
    if top < 0:
        return Segment(" " if bottom < 0 else "▄", _cell(signed, bottom, -1))
    return Segment(" " if top == bottom else "▀", _cell(signed, top, bottom))


def _cell(signed: bool, front: int, back: int) -> Style:
    def colour(level: int) -> Color | None:
        stops = np.array(_SIGNED if signed else _RISING)
        at = level / (LEVELS - 1) * (len(stops) - 1)
        return (
            Color.from_rgb(*(np.interp(at, range(len(stops)), channel) for channel in stops.T)) if level >= 0 else None
        )

    return Style(color=colour(front), bgcolor=colour(back))
