"""A page of prepared lines, some of which lead to an op or a tensor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import ClassVar, TypeAlias

from rich.style import Style
from textual.binding import BindingType
from textual.geometry import Region
from textual.strip import Strip

from runtime.display.target import Target
from runtime.text import Line
from widgets.keys import bound
from widgets.palette import Palette, palette_of
from widgets.scroller import Chosen, Scroller
from widgets.styled_text import PLAIN, Ink, ink, wrapped


@dataclass(frozen=True, slots=True)
class Link:
    target: Target
    columns: range | None = None  # None for the whole line


@dataclass(frozen=True, slots=True)
class PageLine:
    ink: Ink
    links: Sequence[Link] = ()


Drawing: TypeAlias = Callable[[int, int, Palette], Sequence[PageLine]]  # for a width and a height


def report_lines(lines: Sequence[Line], width: int, palette: Palette) -> list[PageLine]:
    """Sentences wrap. The rows of a table do not, and scroll sideways."""
    styles = {"heading": palette.heading, "header": palette.faint, "warning": palette.warning, "note": palette.faint}
    page = []
    for line in lines:
        style, links = (
            styles.get(line.role, PLAIN),
            () if line.op is None else (Link(Target(line.op, command=line.command)),),
        )
        wraps = len(line.text) > width and (line.hang or line.role not in ("row", "header"))
        parts = wrapped(line.text, width, style, line.hang) if wraps else [[ink(line.text, style)]]
        page += [PageLine(part, links) for part in parts]
    return page


class Page(Scroller):
    HINTS = "⏎ go there  ←→ sideways"
    BINDINGS: ClassVar[list[BindingType]] = bound({"left,h": "sideways(-1)", "right,l": "sideways(1)"})

    _drawing: Drawing | None = None
    _drawn_for: object = None
    _fresh = False
    _link = 0
    lines: Sequence[PageLine] = ()

    def show(self, drawing: Drawing, *, from_top: bool = True) -> None:
        self._drawing, self._drawn_for = drawing, None
        if from_top and (self.left or self.scroll_offset.y):
            self.scroll_to(y=0, animate=False, immediate=True, force=True)
            self.refresh()
        if from_top:
            self.left, self._link, self._fresh = 0, 0, True
        self._lay_out()

    def show_report(self, lines: Sequence[Line], *, from_top: bool = True) -> None:
        self.show(lambda width, _, palette: report_lines(lines, width, palette), from_top=from_top)

    def render_lines(self, crop: Region) -> list[Strip]:
        self._lay_out()
        return super().render_lines(crop)

    def draw_row(self, row: int, width: int) -> Ink:
        line, link = self.lines[row], self._current_link()
        if row != self.cursor or not self.has_focus or link is None or link.columns is None:
            return line.ink
        whole, (start, stop) = Strip(line.ink), (link.columns.start, link.columns.stop)
        return [*whole.crop(0, start), *whole.crop(start, stop).apply_style(Style(reverse=True)), *whole.crop(stop)]

    def shows_cursor(self) -> bool:
        return self.has_focus

    def action_sideways(self, direction: int) -> None:
        if self.count and len(links := self.lines[self.cursor].links) > 1:
            self._link = (self._link + direction) % len(links)
        else:
            self.left = max(self.left + 16 * direction, 0)
        self.refresh()

    def action_choose(self) -> None:
        if link := self._current_link():
            self.post_message(Chosen(link.target, firmly=True))

    def clicked(self, row: int, column: int, *, twice: bool) -> None:
        self.cursor = row
        for position, link in enumerate(self.lines[row].links):
            if link.columns is None or column in link.columns:
                self._link = position
                self.action_choose()
        self.refresh()

    def _current_link(self) -> Link | None:
        links = self.lines[self.cursor].links if self.count else ()
        return links[min(self._link, len(links) - 1)] if links else None

    def _lay_out(self) -> None:
        """Only a page in view is drawn."""
        wanted = (self.size, palette_of(self))
        if self._drawing and self.size.width and wanted != self._drawn_for:
            fresh, self._drawn_for, self._fresh = self._fresh, wanted, False
            before, self.lines = self.lines, self._drawing(self.size.width - 1, self.size.height, palette_of(self))
            self.refresh_rows(row for row, pair in enumerate(zip_longest(before, self.lines)) if pair[0] != pair[1])
            self.set_count(len(self.lines))
            if fresh:  # the first row that leads somewhere is usually the answer
                self.cursor = next((row for row, line in enumerate(self.lines[: self.size.height]) if line.links), 0)
            if self.has_focus:
                self.refresh()
