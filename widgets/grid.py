"""Numbers in rows and columns, scrolled to keep a cursor in view."""

import math

from rich.segment import Segment
from rich.style import Style

from runtime.text import show_number
from runtime.value import Array
from widgets.heat import BAD
from widgets.palette import Palette
from widgets.styled_text import PLAIN, Ink, ink

CURSOR = Style(reverse=True, bold=True)
FLOAT_WIDTH = 10


def window(cursor: int, length: int, room: int) -> range:
    """The part of an axis in view, with the cursor near the middle."""
    room = max(room, 1)
    start = max(min(cursor - room // 2, length - room), 0)
    return range(start, min(start + room, length))


def cell_width(array: Array) -> int:
    return {"b": 2, "i": 5, "u": 5}.get(array.dtype.kind, FLOAT_WIDTH) if array.itemsize == 1 else FLOAT_WIDTH


def number_cell(
    number: float, width: int, palette: Palette, style: Style = PLAIN, mask: float | None = None
) -> Segment:
    """Numbers at or below `mask` are faint, as zeros are."""
    is_faint = number == 0 or (mask is not None and number <= mask)
    look = palette.faint if is_faint else PLAIN if math.isfinite(number) else BAD
    text = show_number(number)
    return Segment(f"{text if len(text) < width else f'{number:.{max(width - 7, 1)}g}':>{width}}", look + style)


def grid(
    plane: Array, cursor: tuple[int, int], width: int, height: int, palette: Palette, mask: float | None
) -> list[Ink]:
    margin, each = len(str(len(plane))) + 1, cell_width(plane)
    rows, columns = (
        window(cursor[0], len(plane), height - 1),
        window(cursor[1], plane.shape[1], (width - margin) // each),
    )
    numbers = plane[rows.start : rows.stop, columns.start : columns.stop].tolist()

    def label(number: int, chosen: int, size: int) -> Segment:
        return ink(f"{number:>{size}}", palette.heading if number == chosen else palette.faint)

    lines = [[ink(" " * margin), *(label(column, cursor[1], each) for column in columns)]]
    for row, values in zip(rows, numbers, strict=True):
        pairs = zip(columns, values, strict=True)
        drawn = (
            number_cell(value, each, palette, CURSOR if (row, column) == cursor else PLAIN, mask)
            for column, value in pairs
        )
        lines.append([label(row, cursor[0], margin), *drawn])
    return lines


def bar(cells: float) -> str:
    eighths = round(cells * 8) if math.isfinite(cells) else 0
    return "█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8].strip()


def bar_list(
    values: Array, cursor: int, span: tuple[float, float], width: int, height: int, palette: Palette
) -> list[Ink]:
    """A single axis with a bar beside each number. Those of negative numbers go to the left of zero."""
    margin, low, high = len(str(len(values))) + 1, min(span[0], 0), max(span[1], 0)
    room = max(min(width - margin - FLOAT_WIDTH - 4, 48), 0)
    zoom = room / (high - low) if 0 < high - low < math.inf else 0
    zero = round(-low * zoom) if zoom else 0
    lines = []
    for row in window(cursor, len(values), height):
        number = values[row].item()
        cells = number * zoom if math.isfinite(number) and number >= low else 0
        halves = min(round(-cells * 2), zero * 2)
        left, right = ("▐" * (halves % 2) + "█" * (halves // 2), "") if cells < 0 else ("", bar(min(cells, room)))
        lines.append(
            [
                ink(f"{row:>{margin}}", palette.faint),
                number_cell(number, FLOAT_WIDTH + 2, palette, CURSOR if row == cursor else PLAIN),
                ink(f" {left:>{zero}}{right}", palette.of(0 if number < 0 else 1)),
            ]
        )
    return lines
