"""Widgets that draw themselves whole, for their present size."""

from textual.strip import Strip
from textual.widget import Widget

from widgets.ink import Ink, strip_of
from widgets.palette import Palette, palette_of


class Canvas(Widget):
    DEFAULT_CSS = "Canvas { background: $background; }"

    _lines: list[Ink]
    _drawn_for: object = None

    def draw(self, width: int, height: int, palette: Palette) -> list[Ink]:
        raise NotImplementedError

    def redraw(self) -> None:
        self._drawn_for = None
        self.refresh()

    def render_line(self, y: int) -> Strip:
        if (wanted := (self.size, palette_of(self), self.has_focus)) != self._drawn_for:
            self._lines, self._drawn_for = self.draw(*self.size, palette_of(self)), wanted
        return strip_of(self._lines[y] if y < len(self._lines) else [], self.size.width, self.rich_style)
