"""A plane with one line and one scale for each row, for outputs that mix pixels with probabilities."""

from dataclasses import dataclass

import numpy as np
from rich.style import Style

from runtime.text import cells, fitted
from runtime.value import Array
from widgets import heat
from widgets.grid import CURSOR, FLOAT_WIDTH, number_cell, window
from widgets.styled_text import PLAIN, Ink, ink
from widgets.value_context import ValueContext

MAX_NAME = 14
NO_DETECTION = 0.05  # A class whose highest score is lower is drawn faint, since its own scale magnifies noise.
_DIM = Style(dim=True)


@dataclass(frozen=True, slots=True)
class DrawnRows:
    lines: list[Ink]
    rows: range  # those in view, under one line of titles
    left: int  # the cell at which the bars begin
    across: int


def row_profiles(context: ValueContext, width: int, height: int) -> DrawnRows:
    plane, palette, meaning = context.plane, context.palette, context.snapshot.interpretation
    table, (row, column) = plane.cut(context.array), plane.place
    rows = window(row, len(table), height - 1)
    name_of = meaning.name_of if meaning.class_axis == plane.rows else lambda _: ""
    name_width = context.remembered(
        (row_profiles, plane.rows), lambda: min(max(cells(name_of(each)) for each in range(len(table))[:999]), MAX_NAME)
    )
    digits = len(str(len(table)))
    left = digits + 1 + name_width + bool(name_width)
    across = max(min(width - left - 3 * FLOAT_WIDTH, table.shape[1]), 1)
    title = f"largest of each {-(-table.shape[1] // across):,}, " * (across < table.shape[1]) + "a scale for each row"
    titles = "".join(f"{each:>{FLOAT_WIDTH}}" for each in ("min", "max", f"at {column}"))
    lines = [[ink(f"{title[: left + across]:>{left + across}}{titles}", palette.faint)]]
    for each in rows:
        key = (_profile, tuple(plane.words), each, across)
        bars, ends = context.remembered(key, lambda each=each: _profile(context, each, across))  # type: ignore[misc]
        bars = heat.marked([bars], 0, column * across // table.shape[1])[0] if each == row else bars
        label = f"{each:>{digits}} {fitted(name_of(each), name_width)}".ljust(left)
        number = number_cell(table[each, column].item(), FLOAT_WIDTH, palette, CURSOR if each == row else PLAIN)
        lines.append([ink(label, palette.heading if each == row else palette.faint), *bars, *ends, number])
    return DrawnRows(lines, rows, left, across)


def _profile(context: ValueContext, row: int, across: int) -> tuple[Ink, Ink]:
    """The bars of a row, and its range. One high score among thousands must show, so nothing is averaged or clipped."""
    plane, sources, cutoff = context.plane, context.snapshot.sources, context.mask_level(context.source)
    lines = {name: plane.cut(sources[name])[row].astype(np.float64) for name in context.on_one_scale(context.source)}
    every = np.stack(list(lines.values()))
    kind = heat.ScaleKind.LOG if context.scale is heat.ScaleKind.LOG else heat.ScaleKind.LINEAR
    scale, numbers = heat.Scale.of(every if cutoff is None else every[every > cutoff], kind), lines[context.source]
    ends = [number_cell(float(each), FLOAT_WIDTH, context.palette) for each in (numbers.min(), numbers.max())]
    bars, meaning = heat.profile(_peaks(numbers, across, signed=scale.signed), scale), context.snapshot.interpretation
    is_class = meaning.detections and plane.rows == meaning.class_axis and row >= len(meaning.box_rows)
    if is_class and context.source != "error" and every.max() < NO_DETECTION:
        return [ink(each.text, context.palette.faint + _DIM) for each in bars], ends
    return bars, ends


def _peaks(numbers: Array, count: int, *, signed: bool) -> Array:
    starts = np.arange(count) * len(numbers) // count
    high, low = np.maximum.reduceat(numbers, starts), np.minimum.reduceat(numbers, starts)
    return np.where(-low > high, low, high) if signed else high
