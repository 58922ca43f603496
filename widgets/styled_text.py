"""Lines of styled text, and ways to put them together. Segments are never parsed, so a name stays text."""

import textwrap
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import TypeAlias

from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from runtime.text import printable

Ink: TypeAlias = list[Segment]
PLAIN = Style()


def ink(text: str, style: Style = PLAIN) -> Segment:
    return Segment(printable(text), style)


def width_of(line: Iterable[Segment]) -> int:
    return sum(segment.cell_length for segment in line)


def sized(line: Ink, width: int) -> Ink:
    return Segment.adjust_line_length(line, max(width, 0), PLAIN)


def beside(blocks: Sequence[Sequence[Ink]], gap: int = 2) -> list[Ink]:
    widths = [max(map(width_of, block), default=0) + gap for block in blocks]
    return [
        [segment for line, width in zip(row, widths, strict=True) for segment in sized(line or [], width)]
        for row in zip_longest(*blocks)
    ]


def wrapped(text: str, width: int, style: Style = PLAIN, hang: int = 0) -> list[Ink]:
    indent = " " * min(hang or len(text) - len(text.lstrip(" ")), width // 2)
    lines = textwrap.wrap(printable(text), max(width, 20), subsequent_indent=indent, break_on_hyphens=False)
    return [[Segment(line, style)] for line in lines] or [[]]


def strip_of(line: Ink, width: int, base: Style, left: int = 0) -> Strip:
    """The part of a line in view. A number at its edge is hidden whole, since a part of it would read as another."""
    whole, more = Strip(line), Segment("…", PLAIN)
    if not left and whole.cell_length <= width:
        return whole.extend_cell_length(width, PLAIN).apply_style(base)
    if whole.crop(left + width, None).text.strip(" ─"):
        kept = whole.crop(0, left + width - 1)
        whole = Strip([*kept.crop(0, kept.cell_length - _number_length(kept.text[::-1])), more])
    if (
        left
        and (hidden := _number_length(whole.crop(left, None).text))
        and _number_length(whole.crop(0, left).text[::-1])
    ):
        whole = Strip([Segment(" " * (left + hidden - 1), PLAIN), more, *whole.crop(left + hidden, None)])
    return whole.crop_extend(left, left + width, PLAIN).apply_style(base).simplify()


def _number_length(text: str) -> int:
    """How many characters at the start of a text could be part of a number."""
    return len(text) - len(text.lstrip("0123456789.e+-"))


def flowed(parts: Iterable[Ink], width: int) -> list[Ink]:
    """Wrap the parts like words, with as many on a line as fit."""
    lines: list[Ink] = [[]]
    for part in parts:
        if lines[-1] and len("".join(each.text for each in lines[-1] + part).rstrip()) > width:
            lines.append([])
        lines[-1] += part
    return lines
