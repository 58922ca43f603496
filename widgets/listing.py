"""The listing: a row for each op or module, with lanes, under a breadcrumb."""

from dataclasses import dataclass, replace
from functools import lru_cache

from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from runtime.display.rows import GraphRow, Widths
from runtime.text import cells, short
from widgets import columns
from widgets.columns import cell
from widgets.palette import Palette, palette_of
from widgets.scroller import Scroller
from widgets.styled_text import PLAIN, Ink, ink, sized, strip_of, width_of

_SIZE_CELLS = (10, 13, 13)  # for a module's ops, parameters and FLOPs
_BOLD = Style(bold=True)


@dataclass(frozen=True, slots=True)
class ListingColumns:
    widths: Widths
    usage: int
    indent: int  # cells for each level of the tree


class GraphListing(Scroller):
    """It remembers what it has drawn, so that a key repaints only the rows that it changes."""

    HEADER_ROWS = 1

    wanted = Widths()
    reading_titles: tuple[str, ...] = ()
    breadcrumb: tuple[str, ...] = ()

    def __init__(self) -> None:
        super().__init__()
        self._drawn: dict[int, GraphRow] = {}

    def row_data(self, row: int) -> GraphRow:
        raise NotImplementedError

    def show_rows(self, count: int, wanted: Widths) -> None:
        self._drawn.clear()
        self.wanted = wanted
        self.set_count(count)
        self.refresh()

    def show_header(self, breadcrumb: tuple[str, ...], reading_titles: tuple[str, ...]) -> None:
        if (breadcrumb, reading_titles) != (self.breadcrumb, self.reading_titles):
            self.breadcrumb, self.reading_titles = breadcrumb, reading_titles
            self.refresh_rows([self.scroll_offset.y - 1])

    def refresh_changed_rows(self) -> None:
        top, before = self.scroll_offset.y, self._drawn
        self._drawn = {row: self.row_data(row) for row in range(top, min(top + self.rows_in_view, self.count))}
        self.refresh_rows(row for row, data in self._drawn.items() if data != before.get(row))

    def row_strip(self, row: int, width: int, style: Style) -> Strip:
        data = self._drawn.get(row) or self._drawn.setdefault(row, self.row_data(row))
        return _strip(data, _columns(self.wanted, width, len(self.reading_titles)), width, style, palette_of(self))

    def draw_header(self, width: int) -> Ink:
        fit, palette = _columns(self.wanted, width, len(self.reading_titles)), palette_of(self)
        own = fit.widths
        left = [
            ink(" " * (own.number + own.lanes + 4)),
            *columns.titles(palette, ("op", own.kind), ("output", own.name)),
        ]
        if self.breadcrumb:
            left = sized(breadcrumb_line(self.breadcrumb, width_of(left) - 1, palette), width_of(left))
        return left + columns.titles(
            palette,
            *((title, columns.READING) for title in self.reading_titles),
            ("shape", own.shape),
            ("layout", own.layout),
            ("usage" if fit.usage > 4 else "use", fit.usage),
            ("refs", columns.REFS),
        )


def breadcrumb_line(names: tuple[str, ...], width: int, palette: Palette) -> Ink:
    """The outermost names give way first."""
    while len(names) > 2 and cells(" › ".join(names)) >= width:
        names = ("…", *names[2:])
    outer = "".join(f"{name} › " for name in names[:-1])
    return [ink(f" {outer}", palette.accent), ink(names[-1], palette.heading)]


@lru_cache(maxsize=8)
def _columns(want: Widths, width: int, readings: int) -> ListingColumns:
    """The op and the name share what the other columns leave. When that is little, the others shrink first."""
    room = width - want.number - want.lanes - want.shape - columns.REFS - 8 - readings * (columns.READING + 1)
    room -= want.layout + bool(want.layout)
    usage = len("OUTPUT") if room - len("OUTPUT") >= min(want.kind + want.name, 44) else 3
    room = max(room - usage, 20)
    kind = min(want.kind, max(room * 6 // 11, room - want.name))
    widths = replace(want, kind=kind, name=min(want.name + 16, room - kind))
    return ListingColumns(widths, usage, 2 if kind >= want.kind - 8 else 1)


@lru_cache(maxsize=512)
def _strip(data: GraphRow, fit: ListingColumns, width: int, style: Style, palette: Palette) -> Strip:
    return strip_of(_row(data, fit, width, palette), width, style)


def _row(data: GraphRow, fit: ListingColumns, width: int, palette: Palette) -> Ink:
    if data.fold == "──":
        return [ink(f"── {data.kind} {'─' * width}", palette.heading)]
    facts, marks, own = data.tensor, data.marks, fit.widths
    style = palette.faint if data.faint else PLAIN
    spent = palette.faint if facts and facts.life in ("pending", "released") else style
    named = {"input": palette.read, "output": palette.written}.get(data.role, spent)
    lanes = [Segment(glyph, palette.of(n)) for glyph, n in zip(data.lanes.glyphs, data.lanes.colours, strict=True)]
    line = [
        Segment(marks.gutter[0], palette.warning),
        Segment(marks.gutter[1], palette.heading),
        Segment(f"{data.number:>{own.number}} ", palette.faint),
        *sized(lanes, own.lanes + 1),
        *_kind(data, fit, style, palette),
        Segment({"input": "‹", "output": "›"}.get(data.role, " "), named),
        *_name(data, own.name, named, palette),
    ]
    if facts:
        line += [part for reading in data.readings for part in columns.reading_cell(reading, palette)]
        line += [
            cell(facts.shape, own.shape, spent),
            *columns.state_cells(facts, spent, palette, own.layout, fit.usage),
        ]
    return line


def _kind(data: GraphRow, fit: ListingColumns, style: Style, palette: Palette) -> Ink:
    """The details follow the type as far as whole ones fit."""
    indent = " " * min(data.depth * fit.indent, max(fit.widths.kind - 16, 4)) + f"{data.fold:2}" * fit.widths.is_tree
    room = fit.widths.kind - len(indent)
    kind = short(data.kind, room)
    details = data.detail.split(", ")
    while details and cells(f"{kind} {', '.join(details)}") > room:
        details.pop()
    if data.marks.fails or data.marks.is_next:
        style = palette.warning if data.marks.fails else palette.heading
    elif data.fold:
        style = palette.accent if data.fold == "▾" else _BOLD
    parts = [ink(indent, palette.accent), ink(kind, style), ink(f" {', '.join(details)}", palette.faint)]
    return sized(parts, fit.widths.kind)


def _name(data: GraphRow, width: int, style: Style, palette: Palette) -> Ink:
    line = [ink("NaN ", palette.warning)] * data.marks.has_nan
    width -= width_of(line)
    if data.sizes:
        sizes = [text.rjust(room) for text, room in zip(data.sizes, _SIZE_CELLS, strict=True)]
        sizes[0] = data.sizes[0].rjust(_SIZE_CELLS[0] - width_of(line))
        if cells("".join(sizes)) > width:
            sizes[1:] = data.sizes[1].removesuffix("ams").rjust(10), data.sizes[2].rjust(12)
        while len(sizes) > 1 and cells("".join(sizes)) > width:
            sizes.pop()
        return [*line, cell("".join(sizes), width, palette.read if data.role else palette.faint)]
    # A remark shares the name's column, and takes no more than half of it.
    remark = min(cells(data.remark), max(width - cells(data.name) - 1, width // 2))
    edited = data.tensor is not None and data.tensor.edited
    line.append(cell("✎ " * edited + data.name, width - remark - bool(remark), palette.warning if edited else style))
    return line + [cell(data.remark, remark, palette.faint)] * bool(remark)
