"""The matches of a search, listed while the user types."""

from collections.abc import Callable

from runtime.display.rows import SearchHit
from runtime.text import cells
from widgets.columns import cell
from widgets.palette import palette_of
from widgets.scroller import Scroller
from widgets.styled_text import Ink, ink

MEASURED = 50  # matches that decide the widths of the columns


class SearchResults(Scroller, can_focus=False):
    DEFAULT_CSS = "SearchResults { height: 40%; display: none; background: $surface; }"
    HEADER_ROWS = 1

    _heading = ""
    _widths = (0, 0, 0, 0, 0)
    _hit: Callable[[int], SearchHit]

    def show(self, heading: str, count: int, hit: Callable[[int], SearchHit]) -> None:
        self._heading, self._hit = heading, hit
        rows = [(h.number, h.kind, h.module, h.name, h.shape) for h in map(hit, range(min(count, MEASURED)))]
        number, kind, module, name, shape = (max((cells(row[at]) for row in rows), default=0) for at in range(5))
        self._widths = number + 2, min(kind, 24), module, name, shape
        self.set_count(count)
        self.place_cursor(0)
        self.refresh()

    def is_active(self) -> bool:
        return True

    def draw_header(self, width: int) -> Ink:
        return [ink(f" {self._heading}", palette_of(self).heading)]

    def draw_row(self, row: int, width: int) -> Ink:
        hit, palette = self._hit(row), palette_of(self)
        number, kind, module, name, shape = self._widths
        room = max(width - number - kind - shape - 8, 10)
        module = min(module, max(room - name, room * 3 // 5))
        return [
            ink(f"{hit.number:>{number}} ", palette.faint),
            cell(hit.kind, kind + 1),
            cell(hit.module, module + bool(module), palette.accent),
            cell(hit.name, min(name, room - module) + 1),
            cell(hit.shape, shape, palette.faint),
        ]
