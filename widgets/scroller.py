"""A list with a cursor that draws only the rows in view, however many there are."""

from collections.abc import Iterable
from typing import ClassVar

from rich.style import Style
from textual import events
from textual.binding import BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from runtime.display.target import Target
from widgets.keys import bound
from widgets.palette import palette_of
from widgets.styled_text import PLAIN, Ink, strip_of


class Chosen(Message):
    """The user picked an op or a tensor: by moving onto it, or `firmly` with Enter or a click."""

    def __init__(self, target: Target, firmly: bool = False) -> None:
        super().__init__()
        self.target, self.firmly = target, firmly


class Scroller(ScrollView, can_focus=True):
    DEFAULT_CSS = (
        "Scroller { overflow-x: hidden; overflow-y: auto; scrollbar-size-vertical: 1; background: $background; }"
    )
    BINDINGS: ClassVar[list[BindingType]] = bound(
        {
            "down,j": "move(1)",
            "up,k": "move(-1)",
            "pagedown,space": "page(1)",
            "pageup": "page(-1)",
            "home,g": "edge(0)",
            "end,G": "edge(1)",
            "enter": "choose",
        }
    )
    HINTS: ClassVar[str] = ""  # its own keys, for the bottom line
    HEADER_ROWS: ClassVar[int] = 0

    count = 0
    cursor = 0
    left = 0  # columns scrolled away
    _frame = (0, PLAIN)

    def draw_header(self, width: int) -> Ink:
        return []

    def draw_row(self, row: int, width: int) -> Ink:
        raise NotImplementedError

    def shows_cursor(self) -> bool:
        return True

    def is_active(self) -> bool:
        """Whether the keys move its cursor."""
        return self.has_focus

    def moved(self) -> None:
        """The user put the cursor on another row."""

    def action_choose(self) -> None:
        """The user pressed Enter."""

    @property
    def rows_in_view(self) -> int:
        return max(self.size.height - self.HEADER_ROWS, 1)

    def set_count(self, count: int) -> None:
        """The caller refreshes the rows that have changed."""
        self.count, self.cursor = count, min(self.cursor, max(count - 1, 0))
        self._fit_scrollbar()

    def _fit_scrollbar(self) -> None:
        """A new virtual size has the whole screen laid out again, so it stays the same while all the rows fit."""
        self.virtual_size = Size(0, self.count + self.HEADER_ROWS if self.count > self.rows_in_view else 0)

    def place_cursor(self, row: int, top: int | None = None) -> None:
        """Scroll as little as keeps the cursor in view, starting from `top` or else from where the list is."""
        before, self.cursor = self.cursor, max(min(row, self.count - 1), 0)
        top, view = self.scroll_offset.y if top is None else top, self.rows_in_view
        margin = min(2, (view - 1) // 2)
        if not top - view <= self.cursor < top + 2 * view:
            top = self.cursor - view // 2
        top = max(min(top, self.cursor - margin), self.cursor + margin - view + 1)
        top = max(min(top, self.count - view), 0)
        if top != self.scroll_offset.y and self.size.height:
            self.scroll_to(y=top, animate=False, immediate=True, force=True)
        self.refresh_rows({before, self.cursor} if before != self.cursor else ())

    def refresh_rows(self, rows: Iterable[int]) -> None:
        top, (width, height) = self.scroll_offset.y - self.HEADER_ROWS, self.size
        if regions := [Region(0, row - top, width, 1) for row in rows if 0 <= row - top < height]:
            self.refresh(*regions)

    def render_lines(self, crop: Region) -> list[Strip]:
        self._frame = self.scrollable_content_region.width, self.rich_style  # both are slow to look up for each line
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        width, style = self._frame
        row = self.scroll_offset.y + y - self.HEADER_ROWS
        if y < self.HEADER_ROWS:
            return strip_of(self.draw_header(width), width, style, self.left)
        if row >= self.count:
            return Strip.blank(width, style)
        if row == self.cursor and self.shows_cursor():
            palette = palette_of(self)
            style += palette.cursor if self.is_active() else palette.resting_cursor
        return self.row_strip(row, width, style)

    def row_strip(self, row: int, width: int, style: Style) -> Strip:
        return strip_of(self.draw_row(row, width), width, style, self.left)

    def action_move(self, rows: int) -> None:
        self.place_cursor(self.cursor + rows)
        if self.count:
            self.moved()

    def action_page(self, pages: int) -> None:
        self.action_move(pages * self.rows_in_view)

    def action_edge(self, end: int) -> None:
        self.action_move(self.count if end else -self.count)

    def on_click(self, event: events.Click) -> None:
        row = self.scroll_offset.y + event.y - self.HEADER_ROWS
        if event.y >= self.HEADER_ROWS and row < self.count:
            self.clicked(row, event.x + self.left, twice=event.chain > 1)

    def clicked(self, row: int, column: int, *, twice: bool) -> None:
        self.cursor = row
        self.refresh()
        self.moved()
        if twice:
            self.action_choose()

    def on_resize(self) -> None:
        self._fit_scrollbar()
        self.call_after_refresh(lambda: self.place_cursor(self.cursor))
