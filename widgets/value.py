"""The Value pane, and the strip that keeps a value in sight beside the other panes."""

import math
from typing import ClassVar

from rich.segment import Segment
from textual import events
from textual.binding import BindingType

from runtime.display.snapshot import Snapshot, bars
from runtime.text import fitted, show_number
from runtime.value import Array
from widgets import heat
from widgets.grid import bar_list, grid
from widgets.ink import PLAIN, Ink, beside, flowed, ink, width_of, wrapped
from widgets.keys import bound
from widgets.lens import Lens
from widgets.palette import Palette
from widgets.tensor_canvas import TensorCanvas

MODES = ("map and numbers", "numbers", "all channels")


class ValueView(TensorCanvas, can_focus=True):
    HINTS = "[] channel  m mode  y,x,a axes  ! NaN/max  t trace  v integer/error"
    BINDINGS: ClassVar[list[BindingType]] = bound(
        {
            "up,k": "move('rows', -1)",
            "down,j": "move('rows', 1)",
            "left,h": "move('columns', -1)",
            "right,l": "move('columns', 1)",
            "pageup": "move('rows', -16)",
            "pagedown": "move('rows', 16)",
            "H": "move('columns', -16)",
            "L": "move('columns', 16)",
            "home,g": "corner(0)",
            "end,G": "corner(1)",
            "y": "turn('rows')",
            "x": "turn('columns')",
            "a": "turn('pages')",
            "m": "mode",
            "v": "source",
            "exclamation_mark": "extreme",
        }
    )

    mode = MODES[0]
    source = "value"
    _map_area = (0, 0, 0)  # where the heat map begins, and its pixels down and across

    def action_move(self, role: str, by: int) -> None:
        self.cursor.move_to(self.lens.moved(getattr(self.lens, role), by))

    def action_corner(self, far: int) -> None:
        by = math.prod(self.lens.shape) * (1 if far else -1)
        self.cursor.move_to(self.lens.moved(self.lens.rows, by).moved(self.lens.columns, by))

    def action_turn(self, role: str) -> None:
        self.cursor.move_to(self.lens.turned(role))

    def action_mode(self) -> None:
        self.mode = MODES[(MODES.index(self.mode) + 1) % len(MODES)]
        self.redraw()

    def action_source(self) -> None:
        names = list(self.snapshot.sources) if self.snapshot else ["value"]
        self.source = names[(names.index(self.source) + 1) % len(names) if self.source in names else 0]
        self.redraw()

    def action_extreme(self) -> None:
        if self.snapshot and self.snapshot.value.size:
            self.cursor.move_to(self.lens.at(self.snapshot.extreme(self.source)))

    def on_click(self, event: events.Click) -> None:
        top, down, across = self._map_area
        if event.x < across and 0 <= (y := 2 * (event.y - top)) < down:
            lens = self.lens
            row, column = y * lens.length(lens.rows) // down, event.x * lens.length(lens.columns) // across
            self.cursor.move_to(lens.moved(lens.rows, row - lens.place[0]).moved(lens.columns, column - lens.place[1]))

    def on_mouse_scroll_down(self) -> None:
        self.action_move("rows", 3)

    def on_mouse_scroll_up(self) -> None:
        self.action_move("rows", -3)

    def draw_tensor(self, snapshot: Snapshot, width: int, height: int, palette: Palette) -> list[Ink]:
        source = self.source if self.source in snapshot.sources else "value"
        array, lens = snapshot.sources[source], self.lens
        lines = heading(snapshot, width, palette, 3 if height >= 24 else 0)
        lines += flowed(self._at_cursor(snapshot, source, palette), width)
        room, plane = height - len(lines), lens.plane(array)
        self._map_area = (0, 0, 0)
        if lens.columns is None:
            return lines + bar_list(plane[:, 0], lens.place[0], _reach(snapshot, source, plane), width, room, palette)
        if self.mode == "numbers":
            return lines + grid(plane, lens.place, width, room, palette)
        if self.mode == "all channels":
            return lines + channel_maps(snapshot, array, lens, width, room, palette)
        stacked = room >= 20
        others = [name for name in snapshot.sources if stacked and name not in (source, "integer")]
        across = width // (len(others) + 1) - 2 if stacked else width * 2 // 5
        size = heat.fit(plane.shape, across, room * 3 // 5 if stacked else room - 1)
        self._map_area = (len(lines) + bool(others), *size)
        mark = (lens.place[0] * size[0] // plane.shape[0], lens.place[1] * size[1] // plane.shape[1])

        def picture(name: str) -> list[Ink]:
            pixels = heat.resampled(lens.plane(snapshot.sources[name]), size, every=snapshot.first_bad is not None)
            scale, title = heat.Scale.of(pixels), [ink(name, palette.read if name == source else palette.faint)]
            legend = [*scale.legend(palette.faint), ink(" avg" * (pixels.size < plane.size), palette.faint)]
            return [*[title] * bool(others), *heat.heat_map(pixels, scale, mark), legend]

        maps = beside([picture(name) for name in (source, *others)])
        if stacked:
            return lines + maps + grid(plane, lens.place, width, room - len(maps), palette)
        return lines + beside([maps, grid(plane, lens.place, width - width_of(maps[0]), room, palette)], 0)

    def _at_cursor(self, snapshot: Snapshot, source: str, palette: Palette) -> list[Ink]:
        lens = self.lens
        line = [ink("[", palette.faint)]
        for axis, word in enumerate(lens.words):
            line += [ink(", " * bool(axis), palette.faint), ink(word, palette.heading if axis == lens.pages else PLAIN)]
        parts = [[*line, ink(f"]  at {list(lens.index)}: ", palette.faint)]]
        for name, array in snapshot.sources.items():
            label = "" if len(snapshot.sources) == 1 else f"{'▸' * (name == source)}{name} "
            number = show_number(array[lens.index].item(), 7)
            parts.append([ink(f"{label}{number}  ", palette.read if name == source else PLAIN)])
        return parts


class ValueStrip(TensorCanvas):
    def draw_tensor(self, snapshot: Snapshot, width: int, height: int, palette: Palette) -> list[Ink]:
        if height < 4:
            name = ink(fitted(snapshot.name, 20).rstrip() + "  ", palette.written)
            return [_with_sparkline([name, _summary(snapshot, palette)], snapshot, width, palette)]
        left = heading(snapshot, 60, palette, height - 3 - len(snapshot.details))
        if self.lens.columns is None:
            plane = self.lens.plane(snapshot.real)
            right = bar_list(
                plane[:, 0], self.lens.place[0], _reach(snapshot, "value", plane), width - 64, height, palette
            )
        else:
            right = channel_maps(snapshot, snapshot.real, self.lens, width - 64, height, palette)
        return beside([[*left, [ink(" " * 60)]], right], 3)


def heading(snapshot: Snapshot, width: int, palette: Palette, histogram_rows: int) -> list[Ink]:
    about = snapshot.title.removeprefix(snapshot.name)
    title = [ink(fitted(snapshot.name, max(width - len(about), 12)).rstrip(), palette.written), ink(about)]
    summary = _summary(snapshot, palette)
    lines = [title, *wrapped(summary.text, width, summary.style or PLAIN)]
    lines += (line for detail in snapshot.details for line in wrapped(detail, width, palette.faint))
    if not snapshot.counts.any():
        return lines
    if histogram_rows < 1:
        return [_with_sparkline(title, snapshot, width, palette), *lines[1:]]
    rows = bars(snapshot.counts, width, histogram_rows)
    low, high = show_number(snapshot.stats.min), show_number(snapshot.stats.max)
    return [
        *lines,
        *([ink(row, palette.accent)] for row in rows),
        [ink(low + high.rjust(len(rows[0]) - len(low)), palette.faint)],
    ]


def channel_maps(snapshot: Snapshot, array: Array, lens: Lens, width: int, height: int, palette: Palette) -> list[Ink]:
    """The planes around the one in view, each on its own scale."""
    count, current = lens.length(lens.pages), lens.position(lens.pages)
    size = heat.fit(
        lens.plane(array).shape, width if count == 1 else min(width, 32), (height if count == 1 else min(height, 9)) - 1
    )
    across, down = max((width + 1) // (max(size[1], 4) + 1), 1), max(height // ((size[0] + 1) // 2 + 1), 1)
    first = current // (across * down) * (across * down)
    tiles = []
    for page in range(first, min(first + across * down, count)):
        pixels = heat.resampled(
            lens.moved(lens.pages, page - current).plane(array), size, every=snapshot.first_bad is not None
        )
        label = ink(
            f"{'▸' * (page == current)}{page}".ljust(4) * (count > 1),
            palette.heading if page == current else palette.faint,
        )
        tiles.append([[label], *heat.heat_map(pixels, heat.Scale.of(pixels))])
    return [line for start in range(0, len(tiles), across) for line in beside(tiles[start : start + across], 1)]


def _with_sparkline(line: Ink, snapshot: Snapshot, width: int, palette: Palette) -> Ink:
    room = min(width - width_of(line) - 2, 24) if snapshot.value.size > 8 else 0
    return line if room < 6 else [*line, ink("  " + bars(snapshot.counts, room)[0], palette.accent)]


def _summary(snapshot: Snapshot, palette: Palette) -> Segment:
    return ink(snapshot.summary, PLAIN if snapshot.first_bad is None else palette.warning)


def _reach(snapshot: Snapshot, source: str, plane: Array) -> float:
    scale = (
        heat.Scale(snapshot.stats.min, snapshot.stats.max) if source == "value" else heat.Scale.of(plane.astype(float))
    )
    return max(abs(scale.low), abs(scale.high))
