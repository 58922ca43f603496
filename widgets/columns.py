"""A tensor's facts as cells, drawn alike in the graph and in the list of tensors."""

from rich.segment import Segment
from rich.style import Style

from runtime.display.rows import Reading, TensorFacts
from runtime.text import fitted
from widgets.palette import Palette, shade
from widgets.styled_text import PLAIN, Ink

LAYOUT, USAGE, REFS, READING = 6, 8, 8, 9
_SHORT_USAGES = {"CONSTANT": "CONST", "TRAINABLE": "TRAIN"}
_TINY_USAGES = {"INPUT": "in", "OUTPUT": "out", "CONSTANT": "con", "TRAINABLE": "trn", "NORMAL": "·"}


def cell(text: str, width: int, style: Style = PLAIN) -> Segment:
    return Segment(fitted(text, width) + " ", style)


def titles(palette: Palette, *columns: tuple[str, int]) -> Ink:
    return [cell(title, width, palette.faint + Style(underline=True)) for title, width in columns if width]


def name_cell(facts: TensorFacts, width: int, style: Style, palette: Palette) -> Segment:
    if facts.edited:
        return cell(f"✎ {facts.name}", width, palette.warning)
    return cell(facts.name, width, style)


def state_cells(facts: TensorFacts, style: Style, palette: Palette, layout: int = LAYOUT, usage: int = USAGE) -> Ink:
    """Layout, usage and count. `layout` and `usage` are the widths of those two; a narrow usage is abbreviated."""
    special = facts.usage in ("INPUT", "OUTPUT", "TRAINABLE")
    words = {} if usage >= USAGE else _SHORT_USAGES if usage >= len("OUTPUT") else _TINY_USAGES
    packed = facts.layout not in ("NCHW", "NHWC") and style is PLAIN
    return [
        *[cell(facts.layout, layout, palette.of(4) if packed else style)] * bool(layout),
        Segment(f"{words.get(facts.usage, facts.usage):<{usage + 1}}", palette.accent if special else palette.faint),
        cell(facts.refs, REFS, refs_style(facts, palette)),
    ]


def refs_style(facts: TensorFacts, palette: Palette) -> Style:
    return palette.of(3) if facts.refs == "virtual" else palette.written if facts.life == "live" else palette.faint


def reading_cell(reading: Reading, palette: Palette) -> Ink:
    if reading.is_shaded and reading.level is not None:
        return [Segment(f"{reading.text:>{READING - 1}} ", shade(reading.level)), Segment(" ")]
    style = palette.warning if reading.alarming else palette.faint
    return [cell(reading.text + " !" * reading.alarming, READING, style)]
