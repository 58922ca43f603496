"""The single lines around the panes: status, tabs, messages and key hints."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from rich.style import Style
from rich.text import Text
from textual import events
from textual.geometry import Offset
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Static

from runtime.text import Line, cells, printable, short
from widgets.canvas import Canvas
from widgets.palette import Palette, palette_of
from widgets.styled_text import PLAIN, Ink, ink, width_of

_BOLD = Style(bold=True)


class StatusBar(Canvas):
    DEFAULT_CSS = "StatusBar { height: 1; background: $foreground 12%; }"

    _parts = ("", "", "", "")
    _alarm = False

    def show(self, name: str, about: str, position: str, figures: str, *, alarm: bool = False) -> None:
        if ((name, about, position, figures), alarm) != (self._parts, self._alarm):
            self._parts, self._alarm = (name, about, position, figures), alarm
            self.redraw()

    def draw(self, width: int, height: int, palette: Palette) -> list[Ink]:
        """The position matters most, so the rest gives way to it."""
        name, about, position, figures = self._parts
        name = short(name, max(width // 4, 16))
        position = short(position, max(width - cells(name) - 4, 1))
        room = width - cells(name) - cells(position) - 6
        figures = (
            figures if len(figures) <= room else figures.partition(",")[0] * (len(figures.partition(",")[0]) <= room)
        )
        about = f"{about}  " if len(about) + len(figures) + 2 <= room else ""
        logo = " opscope " if len(about) + len(figures) + 9 <= room else ""
        line = [ink(logo, palette.heading), ink(f" {name}  ", _BOLD), ink(about, palette.faint)]
        line.append(ink(position, palette.warning if self._alarm else palette.read))
        return [[*line, ink(figures.rjust(width - width_of(line) - 1))]]


class TabBar(Canvas):
    ALLOW_SELECT = False
    DEFAULT_CSS = "TabBar { height: 1; background: $foreground 12%; }"

    class Picked(Message):
        def __init__(self, name: str) -> None:
            super().__init__()
            self.name = name

    @dataclass
    class Dragged(Message):
        """The user is dragging the bar, and the top left corner of the panes should be at this place on the screen."""

        x: int
        y: int

    _grabbed_at: Offset | None = None

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self.names, self.current, self.focused = names, names[0], False

    def show(self, current: str, focused: bool) -> None:
        if (current, focused) != (self.current, self.focused):
            self.current, self.focused = current, focused
            self.redraw()

    def draw(self, width: int, height: int, palette: Palette) -> list[Ink]:
        line = []
        for number, name in enumerate(self.names, start=1):
            chosen = palette.heading + Style(reverse=self.focused, underline=not self.focused)
            styles = (chosen, chosen) if name == self.current else (palette.faint, PLAIN)
            line += [ink(f" {number} ", styles[0]), ink(f"{name.title()} ", styles[1])]
        return [line]

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._grabbed_at = event.screen_offset - cast(Widget, self.parent).region.offset
        self.capture_mouse()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._grabbed_at is not None:
            self.post_message(self.Dragged(*(event.screen_offset - self._grabbed_at)))

    def on_mouse_up(self) -> None:
        self._grabbed_at = None
        self.release_mouse()

    def on_click(self, event: events.Click) -> None:
        edge = 0
        for name in self.names:
            if edge <= event.x < (edge := edge + len(name) + 4):
                self.post_message(self.Picked(name))


class MessageBar(Static):
    """Short answers and warnings."""

    DEFAULT_CSS = "MessageBar { height: auto; max-height: 5; padding: 0 1; }"

    lines: Sequence[Line | str] = ()

    def say(self, lines: Sequence[Line | str]) -> None:
        self.lines = lines
        palette = palette_of(self)
        styles = {"warning": palette.warning, "note": palette.faint, "header": palette.faint}
        roles = (Line(line) if isinstance(line, str) else line for line in lines)
        text = Text("\n").join(Text(printable(line.text), styles.get(line.role, "")) for line in roles)
        if text != self.content:
            self.update(text)


class HintBar(Canvas):
    DEFAULT_CSS = "HintBar { height: 1; background: $foreground 12%; }"

    _hints = ""
    _always = ""

    def show(self, hints: str, always: str = "") -> None:
        """Hints are `key meaning`, two spaces apart. As many as fit are shown, and then those of `always`."""
        if (hints, always) != (self._hints, self._always):
            self._hints, self._always = hints, always
            self.redraw()

    def draw(self, width: int, height: int, palette: Palette) -> list[Ink]:
        line: Ink = []
        tail = [part for hint in self._always.split("  ") for part in _hint(hint, palette)]
        for hint in self._hints.split("  "):
            if width_of(line + tail) + len(hint) + 2 <= width:
                line += _hint(hint, palette)
        return [line + tail]


def _hint(hint: str, palette: Palette) -> Ink:
    keys, _, meaning = hint.partition(" ")
    return [ink(f" {keys}", palette.heading), ink(f" {meaning} ")] if hint else []
