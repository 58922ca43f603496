"""Widgets that draw themselves whole, for their present size."""

from collections.abc import Sequence
from itertools import zip_longest

from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from widgets.palette import Palette, palette_of
from widgets.styled_text import PLAIN, Ink, strip_of


class Canvas(Widget):
    DEFAULT_CSS = "Canvas { background: $background; }"

    _lines: Sequence[Ink] = ()
    _drawn_for: object = None
    _frame = (0, PLAIN)

    def draw(self, width: int, height: int, palette: Palette) -> list[Ink]:
        raise NotImplementedError

    def redraw(self) -> None:
        """A canvas in view is drawn at once, so that only the lines that change are repainted."""
        width, height = self.size
        was_drawn, self._drawn_for = self._drawn_for is not None, None
        if not (was_drawn and self.display and width and height):
            self.refresh()
            return
        before = self._lines
        self._draw_if_needed()
        changed = (y for y, pair in enumerate(zip_longest(before, self._lines)) if pair[0] != pair[1])
        if regions := [Region(0, y, width, 1) for y in changed if y < height]:
            self.refresh(*regions)

    def render_lines(self, crop: Region) -> list[Strip]:
        self._draw_if_needed()
        self._frame = self.size.width, self.rich_style  # both are slow to look up for each line
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        return strip_of(self._lines[y] if y < len(self._lines) else [], *self._frame)

    def _draw_if_needed(self) -> None:
        if (wanted := (self.size, palette_of(self), self.has_focus)) != self._drawn_for:
            self._lines, self._drawn_for = self.draw(*self.size, palette_of(self)), wanted
