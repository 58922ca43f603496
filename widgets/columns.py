"""A tensor's facts as cells, drawn alike in the graph and in the list of tensors."""

import math

from rich.segment import Segment
from rich.style import Style

from runtime.display.rows import TensorFacts
from runtime.text import fitted
from widgets.ink import PLAIN, Ink
from widgets.palette import Palette

LAYOUT, USAGE, REFS, ERROR = 6, 8, 8, 9


def cell(text: str, width: int, style: Style = PLAIN) -> Segment:
    return Segment(fitted(text, width) + " ", style)


def titles(palette: Palette, *columns: tuple[str, int]) -> Ink:
    return [cell(title, width, palette.faint + Style(underline=True)) for title, width in columns if width]


def name_cell(facts: TensorFacts, width: int, style: Style, palette: Palette) -> Segment:
    if facts.edited:
        return cell(f"✎ {facts.name}", width, palette.warning)
    return cell(facts.name, width, style)


def state_cells(facts: TensorFacts, style: Style, palette: Palette) -> Ink:
    """Layout, usage and count."""
    special = facts.usage in ("INPUT", "OUTPUT", "TRAINABLE")
    refs = palette.of(3) if facts.refs == "virtual" else palette.written if facts.life == "live" else palette.faint
    return [
        cell(facts.layout, LAYOUT, palette.of(4) if facts.layout not in ("NCHW", "NHWC") and style is PLAIN else style),
        Segment(f"{facts.usage:<{USAGE + 1}}", palette.accent if special else palette.faint),
        cell(facts.refs, REFS, refs),
    ]


def error_cell(error: float | None, tolerance: float, palette: Palette) -> Segment:
    if error is None:
        return cell("", ERROR)
    over = not error <= tolerance
    text = f"{error:.1e}" if math.isfinite(error) and error else f"{error:g}"
    return cell(text + " !" * over, ERROR, palette.warning if over else palette.faint)
