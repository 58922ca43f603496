"""The Value pane, and the strip that keeps a value in sight beside the other panes."""

import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from rich.segment import Segment
from textual import events
from textual.binding import BindingType

from runtime.display.interpretation import ValueMode
from runtime.display.scores import show_probability
from runtime.display.snapshot import Snapshot, bars
from runtime.text import short, show_number
from widgets.grid import bar_list, grid
from widgets.heat import Scale, ScaleKind
from widgets.keys import bound
from widgets.palette import Palette, palette_of
from widgets.plane import Plane
from widgets.plane_images import MIN_MAP_WIDTH, channel_maps, plane_maps, shows_colour
from widgets.ranking import moved_in_ranking, ranked, ranking
from widgets.row_profiles import row_profiles
from widgets.styled_text import PLAIN, Ink, beside, flowed, ink, width_of, wrapped
from widgets.tensor_canvas import TensorCanvas
from widgets.value_context import ValueContext


class ValueView(TensorCanvas, can_focus=True):
    HINTS = "[] channel  m mode  o scale  y,x,a axes  ! NaN/max  t trace  v integer/error"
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
            "y": "next_axis('rows')",
            "x": "next_axis('columns')",
            "a": "next_axis('pages')",
            "m": "mode",
            "o": "scale",
            "v": "source",
            "exclamation_mark": "extreme",
        }
    )

    chosen_mode: ValueMode | None = None  # Until the user chooses, each tensor opens in the mode that suits it.
    scale = ScaleKind.PERCENTILE
    source = "value"
    _element_at: Callable[[int, int], tuple[int, int] | None] | None = None  # from a cell to a place in the plane

    @property
    def shown(self) -> ValueContext | None:
        snapshot = self.snapshot
        if snapshot is None or not snapshot.value.size:
            return None
        source = self.source if self.source in snapshot.sources else "value"
        return ValueContext(snapshot, self.cursor, palette_of(self), source, self.scale)

    def mode(self, context: ValueContext) -> ValueMode:
        modes = available_modes(context)
        return self.chosen_mode if self.chosen_mode in modes else modes[0]

    def action_move(self, role: str, by: int) -> None:
        context, plane = self.shown, self.plane
        if context and self.mode(context) is ValueMode.TOP:
            self.cursor.move_to(moved_in_ranking(context, by, vertical=role == "rows"))
        else:
            self.cursor.move_to(plane.moved(getattr(plane, role), by))

    def action_corner(self, far: int) -> None:
        by, context = math.prod(self.plane.shape) * (1 if far else -1), self.shown
        self.action_move("rows", by)
        if context and self.mode(context) not in (ValueMode.TOP, ValueMode.ROWS):
            self.action_move("columns", by)

    def action_next_axis(self, role: str) -> None:
        self.cursor.move_to(self.plane.with_next_axis(role))

    def action_mode(self) -> None:
        if context := self.shown:
            modes = available_modes(context)
            following = modes[(modes.index(self.mode(context)) + 1) % len(modes)]
            self.chosen_mode = None if following is modes[0] else following
            self.redraw()

    def action_scale(self) -> None:
        kinds = list(ScaleKind)
        self.scale = kinds[(kinds.index(self.scale) + 1) % len(kinds)]
        self.redraw()

    def action_source(self) -> None:
        if context := self.shown:
            names = list(context.snapshot.sources)
            self.source = names[(names.index(context.source) + 1) % len(names)]
            self.redraw()

    def action_extreme(self) -> None:
        """Where each row has a scale of its own, the largest number is that of the row."""
        context, plane = self.shown, self.plane
        if context and self.mode(context) is ValueMode.ROWS and context.snapshot.first_bad is None:
            self.cursor.move_to(plane.placed(plane.columns, int(np.argmax(plane.cut(context.array)[plane.place[0]]))))
        elif context:
            self.cursor.move_to(plane.at(context.snapshot.extreme(context.source)))

    def on_click(self, event: events.Click) -> None:
        if place := self._element_at and self._element_at(event.x, event.y):
            self.cursor.move_to(self.plane.placed(self.plane.rows, place[0]).placed(self.plane.columns, place[1]))

    def on_mouse_scroll_down(self) -> None:
        self.action_move("rows", 3)

    def on_mouse_scroll_up(self) -> None:
        self.action_move("rows", -3)

    def draw_tensor(self, snapshot: Snapshot, width: int, height: int, palette: Palette) -> list[Ink]:
        context, plane = self.shown, self.plane
        assert context is not None
        mode, self._element_at = self.mode(context), None
        histogram_rows = 3 if height >= 24 and mode in (ValueMode.MAP, ValueMode.NUMBERS) else 0
        lines = context.remembered(
            (heading, width, histogram_rows), lambda: heading(snapshot, width, palette, histogram_rows)
        )
        parts = _at_cursor(context)
        with_axes = flowed([_axes(plane, palette), *parts], width)
        lines = [*lines, *(with_axes if len(with_axes) == 1 and mode is not ValueMode.TOP else flowed(parts, width))]
        if snapshot.interpretation.detections and mode in (ValueMode.TOP, ValueMode.ROWS):
            lines += flowed([[ink("best: ", palette.faint)], *_best_in_words(context)], width)[:1]
        room = height - len(lines)
        if mode is ValueMode.TOP:
            return lines + ranking(context, width, room)
        if plane.columns is None:
            return lines + _vector(context, width, room)
        if mode is ValueMode.NUMBERS:
            return lines + _numbers(context, width, room)
        if mode is ValueMode.CHANNELS:
            return lines + channel_maps(context, width, room)
        if mode is ValueMode.ROWS:
            return lines + self._rows(context, len(lines), width, height - len(lines))
        return lines + self._map_and_numbers(context, len(lines), width, room, colour=mode is ValueMode.COLOUR)

    def _rows(self, context: ValueContext, top: int, width: int, height: int) -> list[Ink]:
        drawn, plane = row_profiles(context, width, height), self.plane
        table = plane.cut(context.array)

        def element_at(x: int, y: int) -> tuple[int, int] | None:
            """A bar stands for many columns, and the one that it shows is the largest."""
            if not (0 <= y - top - 1 < len(drawn.rows) and 0 <= x - drawn.left < drawn.across):
                return None
            start, stop = (cell * table.shape[1] // drawn.across for cell in (x - drawn.left, x - drawn.left + 1))
            return (row := drawn.rows[y - top - 1]), start + int(np.argmax(table[row, start:stop]))

        self._element_at = element_at
        return drawn.lines

    def _map_and_numbers(self, context: ValueContext, top: int, width: int, height: int, *, colour: bool) -> list[Ink]:
        """The numbers go under the maps if there are rows to spare, and otherwise beside them."""
        plane, sources = self.plane, _sources_that_fit(context, width)
        table = plane.cut(context.array)
        is_flat = table.shape[1] > 8 * len(table) and len(table) <= height
        stacked = (height >= 20 and not colour) or (is_flat and height >= 8)
        if stacked:
            maps = plane_maps(context, sources, width, max(height * 3 // 5, 4), colour=colour)
        else:
            share = width if len(sources) > 1 else width * (3 if colour or table.shape[1] > 2 * len(table) else 2) // 5
            maps = plane_maps(context, sources, share, height, colour=colour)
        down, across = maps.size

        def element_at(x: int, y: int) -> tuple[int, int] | None:
            inside = x < across and 0 <= (pixel := 2 * (y - top - maps.top)) < down
            return (pixel * len(table) // down, x * table.shape[1] // across) if inside else None

        self._element_at = element_at
        if stacked:
            return maps.lines + maps.legend + _numbers(context, width, height - len(maps.lines) - len(maps.legend))
        if (rest := width - width_of(maps.lines[0]) - 2) < 16:
            return maps.lines + maps.legend
        return beside([maps.lines, _numbers(context, rest, height - len(maps.legend))]) + maps.legend


class ValueStrip(TensorCanvas):
    def draw_tensor(self, snapshot: Snapshot, width: int, height: int, palette: Palette) -> list[Ink]:
        context = ValueContext(snapshot, self.cursor, palette)
        mode = available_modes(context)[0]
        if height < 4:
            name = ink(short(snapshot.name, 20) + "  ", palette.written)
            meaning = snapshot.interpretation
            if meaning.names and (mode is ValueMode.TOP or meaning.detections) and snapshot.first_bad is None:
                return flowed([[name], *_best_in_words(context)], width)[:1]
            return [_with_sparkline([name, _summary(snapshot, palette)], snapshot, width, palette)]
        left, room = heading(snapshot, 60, palette, height - 3 - len(snapshot.details)), width - 64
        if mode is ValueMode.TOP:
            right = ranking(context, room, height)
        elif self.plane.columns is None:
            right = _vector(context, room, height)
        elif mode is ValueMode.ROWS:
            right = row_profiles(context, room, height).lines
        elif mode is ValueMode.COLOUR:
            image = plane_maps(context, ["value"], min(room, 60), height + 1, colour=True).lines
            right = beside([image, channel_maps(context, room - width_of(image[0]) - 2, height)])
        else:
            right = channel_maps(context, room, height)
        return beside([[*left, [ink(" " * 60)]], right], 3)


def available_modes(context: ValueContext) -> list[ValueMode]:
    """The modes that apply to the tensor, starting with the one that it opens in."""
    meaning, plane = context.snapshot.interpretation, context.plane
    applies = {
        ValueMode.TOP: meaning.class_axis is not None and not meaning.box_rows,
        ValueMode.COLOUR: shows_colour(context),
        ValueMode.MAP: plane.columns is not None,
        ValueMode.NUMBERS: True,
        ValueMode.CHANNELS: plane.pages is not None,
        ValueMode.ROWS: plane.columns is not None,
    }
    return sorted((mode for mode in applies if applies[mode]), key=lambda mode: mode is not meaning.mode)


def heading(snapshot: Snapshot, width: int, palette: Palette, histogram_rows: int) -> list[Ink]:
    about = snapshot.title.removeprefix(snapshot.name)
    title = [ink(short(snapshot.name, max(width - len(about), 12)), palette.written), ink(about)]
    summary = _summary(snapshot, palette)
    lines = [title, *wrapped(summary.text, width, summary.style or PLAIN)]
    lines += (line for detail in snapshot.details for line in wrapped(detail, width, palette.faint))
    if not snapshot.counts.any():
        return lines
    if histogram_rows < 1:
        return [_with_sparkline(title, snapshot, width, palette), *lines[1:]]
    rows = bars(snapshot.counts, width, histogram_rows)
    low, high = map(show_number, snapshot.span)
    return [
        *lines,
        *([ink(row, palette.accent)] for row in rows),
        [ink(low + high.rjust(len(rows[0]) - len(low)), palette.faint)],
    ]


def _at_cursor(context: ValueContext) -> list[Ink]:
    snapshot, plane, palette, meaning = (
        context.snapshot,
        context.plane,
        context.palette,
        context.snapshot.interpretation,
    )
    parts = []
    if meaning.is_attention and plane.pages is not None and plane.pages == len(plane.shape) - 3:
        parts.append([ink(f"head {plane.index[plane.pages]} of 0–{plane.length(plane.pages) - 1}  ")])
    name = "" if meaning.class_axis is None else meaning.name_of(plane.index[meaning.class_axis])
    parts.append([ink(f"at {list(plane.index)}{' ' * bool(name)}{short(name, 24)}: ", palette.faint)])
    for source, array in snapshot.sources.items():
        is_shown = source == context.source
        label = "" if len(snapshot.sources) == 1 else f"{'▸' * is_shown}{source} "
        number = show_number(array[plane.index].item(), 7)
        parts.append([ink(f"{label}{number}  ", palette.read if is_shown else PLAIN)])
    if meaning.box_rows and plane.rows == meaning.class_axis:
        box = plane.cut(snapshot.real)[:4, plane.place[1]].tolist()
        parts.append([ink("box ", palette.faint), ink(" ".join(map(show_number, box)))])
    return parts


def _axes(plane: Plane, palette: Palette) -> Ink:
    line = [ink("[", palette.faint)]
    for axis, word in enumerate(plane.words):
        line += [ink(", " * bool(axis), palette.faint), ink(word, palette.heading if axis == plane.pages else PLAIN)]
    return [*line, ink("]  ", palette.faint)]


def _sources_that_fit(context: ValueContext, width: int) -> list[str]:
    """The source in view, and beside it as many of the others as there is room for."""
    if context.source == "integer" or context.snapshot.reference is None:
        return [context.source]
    computed = "value" if context.snapshot.isolated is None or context.source == "value" else "isolated"
    others = [name for name in (computed, "reference", "error") if name != context.source]
    return [context.source, *others][: max((width + 2) // (MIN_MAP_WIDTH + 2), 1)]


def _numbers(context: ValueContext, width: int, height: int) -> list[Ink]:
    plane, mask = context.plane, context.mask_level(context.source)
    return grid(plane.cut(context.array), plane.place, width, height, context.palette, mask)


def _vector(context: ValueContext, width: int, height: int) -> list[Ink]:
    values = context.plane.cut(context.array)[:, 0]
    if context.source in ("value", "isolated", "reference"):
        span = context.snapshot.span
    else:
        scale = context.remembered(_vector, lambda: Scale.of(values.astype(float), centred=False))
        span = scale.low, scale.high
    return bar_list(values, context.plane.place[0], span, width, height, context.palette)


def _best_in_words(context: ValueContext) -> list[Ink]:
    """A detector's highest scores with their places, or else the best classes at the cursor."""
    meaning, palette = context.snapshot.interpretation, context.palette
    axis = meaning.class_axis
    if axis is None:
        return []
    if meaning.detections:
        found = [(each.at[axis], each.score, f"at {max(np.delete(each.at, axis))}  ") for each in meaning.detections]
    else:
        best = ranked(context, context.plane, 5)
        found = [(index, each, " ") for index, each in zip(best.indices, best.probabilities, strict=True)]
    noun = "row" if meaning.box_rows else "class"
    return [
        [
            ink(short(meaning.name_of(index) or f"{noun} {index}")),
            ink(f" {show_probability(score)} ", palette.accent),
            ink(place, palette.faint),
        ]
        for index, score, place in found
    ]


def _with_sparkline(line: Ink, snapshot: Snapshot, width: int, palette: Palette) -> Ink:
    room = min(width - width_of(line) - 2, 24) if snapshot.value.size > 8 else 0
    return line if room < 6 else [*line, ink("  " + bars(snapshot.counts, room)[0], palette.accent)]


def _summary(snapshot: Snapshot, palette: Palette) -> Segment:
    is_expected = snapshot.mask and snapshot.interpretation.is_attention
    return ink(
        snapshot.summary, palette.warning if (snapshot.stats.nans or snapshot.stats.infs) and not is_expected else PLAIN
    )
