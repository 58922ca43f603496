"""Heat maps in half-block cells: two pixels to a cell, with NaN and Inf as letters in colours of their own."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import StrEnum
from functools import cache

import numpy as np
from rich.color import Color
from rich.segment import Segment
from rich.style import Style

from runtime.text import show_number
from runtime.value import Array
from widgets.styled_text import Ink, ink

LEVELS = 33
MAX_AVERAGED = 1 << 20  # a larger plane is sampled first, to keep the screen quick
PERCENTILES = (2, 98)
_BLANK, _MASKED = -1, -2  # levels that stand for no number
_GREY = Color.from_rgb(88, 88, 88)
_RISING = ((20, 16, 50), (70, 50, 130), (40, 120, 145), (60, 180, 120), (250, 230, 60))
_SIGNED = ((140, 210, 255), (40, 100, 190), (28, 28, 34), (200, 90, 30), (255, 225, 120))
BAD = Style(color="#ffffff", bgcolor="#d7005f", bold=True)
_MARK = Style(color="#000000", bgcolor="#ffffff")


class ScaleKind(StrEnum):
    PERCENTILE = "percentile"
    LINEAR = "linear"
    LOG = "log"


@dataclass(frozen=True, slots=True)
class Scale:
    low: float
    high: float
    clipped: tuple[bool, bool] = (False, False)  # whether some pixels lie below and above the range
    knee: float = 0  # A log scale is linear up to this magnitude, so that it can hold zero and both signs.

    @staticmethod
    def of(pixels: Array, kind: ScaleKind = ScaleKind.LINEAR, *, centred: bool = True) -> Scale:
        """The scale for these pixels. With `centred`, zero is in the middle if both signs have sizeable values."""
        finite = pixels[np.isfinite(pixels)]
        if not finite.size:
            return Scale(0.0, 0.0)
        least, most = float(finite.min()), float(finite.max())
        low, high = _without_outliers(finite, least, most) if kind is ScaleKind.PERCENTILE else (least, most)
        reach, knee = max(-low, high), 0.0
        if kind is ScaleKind.LOG and reach:
            knee = max(float(np.percentile(np.abs(finite[finite != 0]), 10)), reach * 1e-9)
        if centred and min(-low, high) > (knee or reach / 5):
            low, high = -reach, reach
        return Scale(low, high, (least < low, most > high), knee)

    @property
    def signed(self) -> bool:
        """Whether zero is in the middle of the scale."""
        return -self.low == self.high > 0

    @np.errstate(all="ignore")
    def unit(self, pixels: Array) -> Array:
        """Where each number lies in the range, from 0 to 1."""
        ends = np.array([self.low, self.high])
        if self.knee:
            pixels, ends = np.arcsinh(pixels / self.knee), np.arcsinh(ends / self.knee)
        return np.asarray(np.nan_to_num((pixels - ends[0]) / (ends[1] - ends[0] or 1)).clip(0, 1))

    def levels(self, pixels: Array) -> Array:
        return np.rint(self.unit(pixels) * (LEVELS - 1)).astype(int)

    @property
    def ends(self) -> tuple[str, str]:
        return "≤" * self.clipped[0] + show_number(self.low, 3), "≥" * self.clipped[1] + show_number(self.high, 3)

    def legend(self, faint: Style) -> Ink:
        ramp = [Segment(" ", _cell(self.signed, level, level)) for level in range(0, LEVELS, 4)]
        return [ink(f"{self.ends[0]} ", faint), *ramp, ink(f" {self.ends[1]}", faint)]


def _without_outliers(finite: Array, least: float, most: float) -> tuple[float, float]:
    """The whole range stays if it is not much wider than that of the bulk. Zeros are left out of the bulk."""
    bulk = finite[finite != 0]
    if bulk.size < 4:
        return least, most
    low, high = map(float, np.percentile(bulk, PERCENTILES, method="nearest"))
    if bulk.size < finite.size:
        low, high = min(low, 0.0), max(high, 0.0)
    return (low, high) if 0 < (high - low) * 1.5 < most - least else (least, most)


def fit(shape: tuple[int, ...], width: int, rows: int) -> tuple[int, int]:
    """The pixels down and across for a plane in this many cells. An image keeps its proportions where it can."""
    down, across = max(rows, 1) * 2, max(width, 1)
    zoom = min(down / shape[0], across / shape[1])
    zoom = min(math.floor(zoom), 8) if zoom >= 1 else zoom
    least = (min(shape[0], down), min(shape[1], across)) if max(shape) > 4 * min(shape) else (1, 1)
    return max(int(shape[0] * zoom), least[0]), max(int(shape[1] * zoom), least[1])


def resampled(plane: Array, size: tuple[int, int], *, every: bool = False, mask: float | None = None) -> Array:
    """Shrunk by averaging, or enlarged by repeating. With `every` element counted, one NaN always shows.

    Elements at or below `mask` stay out of the averages, and a pixel that has no others is -Inf.
    """
    if plane.size > MAX_AVERAGED and not every:
        plane = plane[:: max(plane.shape[0] // (8 * size[0]), 1), :: max(plane.shape[1] // (8 * size[1]), 1)]
    if mask is None:
        return _averaged(plane, size)
    masked = plane <= mask
    sums, shares = _averaged(np.where(masked, 0, plane), size), _averaged(~masked, size)
    return np.divide(sums, shares, out=np.full(size, -np.inf), where=shares > 0)


@np.errstate(all="ignore")
def _averaged(pixels: Array, size: tuple[int, int]) -> Array:
    for axis, count in enumerate(size):
        length = pixels.shape[axis]
        starts = np.arange(count) * length // count
        if count >= length:
            pixels = pixels.take(starts, axis)
        else:
            counts = np.expand_dims(np.diff(starts, append=length), 1 - axis)
            pixels = np.add.reduceat(pixels, starts, axis, np.float64) / counts
    return pixels.astype(np.float64)


def heat_map(pixels: Array, scale: Scale, *, blank: Array | None = None, masked: bool = False) -> list[Ink]:
    """Pixels that are `blank` have no value yet. In a tensor that is `masked`, -Inf is grey and no fault."""
    hidden = np.isneginf(pixels) & masked
    levels = np.where(False if blank is None else blank, _BLANK, np.where(hidden, _MASKED, scale.levels(pixels)))
    rows, signed = [*levels.tolist(), [_BLANK] * pixels.shape[1]], scale.signed
    lines = [
        [_segment(signed, *pair) for pair in zip(rows[y], rows[y + 1], strict=True)] for y in range(0, len(pixels), 2)
    ]
    return _with_faults(lines, np.where(hidden, 0, pixels))


def colour_image(channels: Array, scale: Scale) -> list[Ink]:
    """Red, green and blue planes on one scale."""
    colours = np.rint(np.moveaxis(scale.unit(channels), 0, -1) * 255).astype(int).tolist()
    rows: list[list[Color | None]] = [[Color.from_rgb(*each) for each in row] for row in colours]
    rows.append([None] * channels.shape[2])
    lines = [
        [Segment("▀", Style.from_color(*pair)) for pair in zip(rows[y], rows[y + 1], strict=True)]
        for y in range(0, channels.shape[1], 2)
    ]
    return _with_faults(lines, np.abs(channels).max(0))


def profile(numbers: Array, scale: Scale) -> Ink:
    """One line of bars, each with the height and the colour of its number."""
    line = [_bar(scale.signed, level) for level in scale.levels(numbers).tolist()]
    return _with_faults([line], numbers[None])[0]


def marked(lines: list[Ink], row: int, column: int) -> list[Ink]:
    """A copy of a map with the cursor on one of its cells."""
    line = lines[row]
    return [*lines[:row], [*line[:column], Segment("+", _MARK), *line[column + 1 :]], *lines[row + 1 :]]


def mask_swatch() -> Segment:
    return Segment("  ", Style(bgcolor=_GREY))


def _with_faults(lines: list[Ink], pixels: Array) -> list[Ink]:
    for y, x in np.argwhere(~np.isfinite(pixels)).tolist():
        lines[y // 2][x] = Segment("N" if np.isnan(pixels[y, x]) else "I", BAD)
    return lines


@cache
def _segment(signed: bool, top: int, bottom: int) -> Segment:
    if top == _BLANK:
        return Segment(" " if bottom == _BLANK else "▄", _cell(signed, bottom, _BLANK))
    return Segment(" " if top == bottom else "▀", _cell(signed, top, bottom))


@cache
def _bar(signed: bool, level: int) -> Segment:
    """The tallest bar leaves a gap to the line above, and the lowest is light enough to see."""
    return Segment("▁▂▃▄▅▆▇"[level * 7 // LEVELS], _cell(signed, level if signed else max(level, 6), _BLANK))


@cache
def _cell(signed: bool, front: int, back: int) -> Style:
    def colour(level: int) -> Color | None:
        if level < 0:
            return _GREY if level == _MASKED else None
        stops = np.array(_SIGNED if signed else _RISING)
        at = level / (LEVELS - 1) * (len(stops) - 1)
        return Color.from_rgb(*(np.interp(at, range(len(stops)), channel) for channel in stops.T))

    return Style(color=colour(front), bgcolor=colour(back))
