"""The map: modules as boxes and ops as single lines, joined by arrows that name their tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import BindingType
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from runtime.display.rows import GraphRow, Reading
from runtime.text import cells, short
from widgets import columns
from widgets.keys import bound
from widgets.listing import breadcrumb_line
from widgets.map_layout import PORT, BoxSize, MapLayout, in_columns, lay_out
from widgets.palette import Palette, palette_of, shade
from widgets.styled_text import PLAIN, Ink, ink, sized, width_of

MAX_NAME = 28
_BOLD = Style(bold=True)


@dataclass(frozen=True, slots=True)
class MapBox:
    row: GraphRow  # with the tensor that leaves it
    has_label: bool = True  # not an output, which the arrow into it describes
    further: int = 0  # tensors that leave it besides that one
    conversion: str = ""  # of layouts, such as `NCHW→NC4HW4`, or how many there are inside
    colouring: Reading | None = None

    @property
    def is_module(self) -> bool:
        return bool(self.row.sizes)


class GraphMap(ScrollView, can_focus=True):
    DEFAULT_CSS = "GraphMap { scrollbar-size: 1 1; background: $background; }"
    BINDINGS: ClassVar[list[BindingType]] = bound(
        {
            "down,j": "move_down(1)",
            "up,k": "move_down(-1)",
            "pagedown,space": "move_down(5)",
            "pageup": "move_down(-5)",
            "home,g": "move_down(-99999)",
            "end,G": "move_down(99999)",
            "right,l": "move_across(1)",
            "left,h": "move_across(-1)",
        }
    )

    cursor = 0
    boxes: Sequence[MapBox] = ()
    _edges: Sequence[tuple[int, int]] = ()
    _sizes: tuple[BoxSize, ...] = ()
    _unwrapped = _layout = MapLayout()
    _breadcrumb: tuple[str, ...] = ("",)
    _caption = ""

    def moved(self) -> None:
        """The user put the cursor on another box."""

    def chosen(self) -> None:
        """The user clicked twice on the box under the cursor."""

    def show(
        self, boxes: Sequence[MapBox], edges: Sequence[tuple[int, int]], breadcrumb: tuple[str, ...], caption: str
    ) -> None:
        self.boxes, self._breadcrumb, self._caption = boxes, breadcrumb, caption
        sizes = tuple(_size(box, palette_of(self)) for box in boxes)
        if (sizes, edges) != (self._sizes, self._edges):
            self._sizes, self._edges, self._unwrapped = sizes, edges, lay_out(sizes, edges)
            self._fit()
        self.place_cursor(self.cursor)

    def place_cursor(self, box: int) -> None:
        self.cursor = max(min(box, len(self.boxes) - 1), 0)
        if self.boxes and self.size.height:
            around = self._region(self.cursor).grow((4, 2, 3, 2)).translate((0, 1))
            self.scroll_to_region(around, animate=False, immediate=True, force=True)
        self.refresh()

    def action_move_down(self, layers: int) -> None:
        """To a box that is joined to this one if the layer has any, and otherwise to the nearest."""
        if self.boxes:
            every, here = self._layout.layers, self._layout.places[self.cursor][0]
            layer = every[max(min(self._layer_number() + layers, len(every) - 1), 0)]
            joined = {end for edge in self._edges if self.cursor in edge for end in edge}
            self._go(min(layer, key=lambda box: (box not in joined, abs(self._layout.places[box][0] - here))))

    def action_move_across(self, by: int) -> None:
        if self.boxes:
            layer = self._layout.layers[self._layer_number()]
            self._go(layer[max(min(layer.index(self.cursor) + by, len(layer) - 1), 0)])

    def on_click(self, event: events.Click) -> None:
        x, y = event.x + self.scroll_offset.x - 1, event.y + self.scroll_offset.y - 1
        for box in (box for box in range(len(self.boxes)) if event.y and self._region(box).contains(x, y)):
            self._go(box)
            return self.chosen() if event.chain > 1 else None
        return None

    def on_resize(self) -> None:
        self._fit()
        self.call_after_refresh(lambda: self.place_cursor(self.cursor))

    def render_line(self, y: int) -> Strip:
        width, palette, (left, top) = self.scrollable_content_region.width, palette_of(self), self.scroll_offset
        if y == 0:
            room = max(width - cells(self._caption) - 1, width // 2)
            line = [*sized(breadcrumb_line(self._breadcrumb, room, palette), room), ink(self._caption, palette.faint)]
            return Strip(sized(line, width)).apply_style(self.rich_style)
        return (
            Strip(self._line(top + y - 1, palette)).crop_extend(left, left + width, PLAIN).apply_style(self.rich_style)
        )

    def _fit(self) -> None:
        self._layout = in_columns(self._unwrapped, self._sizes, self.size.width - 2, self.size.height - 1)
        wires = (x for row in self._layout.wires.values() for x in row)
        right = max([0, *wires, *(self._region(box).right for box in range(len(self._sizes)))])
        self.virtual_size = Size(right + 2, self._layout.height + 1)

    def _line(self, y: int, palette: Palette) -> Ink:
        read = {source for source, reader in self._edges if reader == self.cursor}

        def look(box: int) -> Style:
            return palette.written if box == self.cursor else palette.read if box in read else palette.faint

        pieces = [(x, [Segment(glyph, look(box))]) for x, (glyph, box) in self._layout.wires.get(y, {}).items()]
        for box, (x, top) in self._layout.places.items():
            if 0 <= y - top < self._sizes[box].height:
                cursor = None if box != self.cursor else palette.cursor if self.has_focus else palette.resting_cursor
                pieces.append((x, _box_lines(self.boxes[box], cursor, palette)[y - top]))
            elif y - top == self._sizes[box].height:
                pieces.append((x + PORT + 2, _label(self.boxes[box], palette)))
        line, filled = [Segment(" ", PLAIN)], 0
        for x, same in groupby(sorted(pieces, key=lambda piece: piece[0]), lambda piece: piece[0]):
            *_, (_, piece) = same
            if x >= filled:
                line += [Segment(" " * (x - filled), PLAIN), *piece]
                filled = x + width_of(piece)
        return line

    def _region(self, box: int) -> Region:
        size = self._sizes[box]
        return Region(*self._layout.places[box], size.room, size.height + 1)

    def _layer_number(self) -> int:
        return next(number for number, layer in enumerate(self._layout.layers) if self.cursor in layer)

    def _go(self, box: int) -> None:
        self.place_cursor(box)
        self.moved()


def _size(box: MapBox, palette: Palette) -> BoxSize:
    """A label keeps room for the longest count, so that the map stands still while the run moves."""
    lines, facts = _box_lines(box, None, palette), box.row.tensor
    spare = columns.REFS - len(facts.refs) if facts and box.has_label else 0
    return BoxSize(width_of(lines[0]), len(lines), width_of(_label(box, palette)) + spare)


@lru_cache(maxsize=512)
def _box_lines(box: MapBox, cursor: Style | None, palette: Palette) -> list[Ink]:
    row, marks = box.row, box.row.marks
    fill = shade(box.colouring.level) if box.colouring and box.colouring.level is not None else None
    quiet = PLAIN if fill else palette.faint
    look = palette.warning if marks.fails else palette.heading if marks.is_next and not fill else _BOLD
    title = [
        ink(marks.gutter.strip()[-1:] or " ", palette.heading if marks.is_next else palette.warning),
        ink(short(row.kind, MAX_NAME + 12), look),
        ink(f" {row.detail}" * bool(row.detail), quiet),
        ink(f" {short(row.name, MAX_NAME)}" * bool(row.name)),
        ink(" NaN" * marks.has_nan, palette.warning),
        ink(f" ⇄ {box.conversion}" * bool(box.conversion), palette.of(4) + _BOLD),
        ink(f" {row.remark}" * bool(row.remark), quiet),
        ink(f" · {box.colouring.text}{' !' * box.colouring.alarming}" if box.colouring and fill else "", _BOLD),
        ink(" "),
    ]
    if not box.is_module:
        base = fill or cursor or (palette.resting_cursor if row.number else PLAIN)
        return [list(Segment.apply_style(title, base + Style(reverse=bool(cursor and fill), underline=bool(cursor))))]
    inside = [ink(" " + "  ".join(filter(None, row.sizes)) + " ", quiet)]
    width = max(width_of(title) + 2, width_of(inside))
    a, dash, b, wall, c, d = tuple("┏━┓┃┗┛" if cursor else "╭─╮│╰╯")
    edge = palette.heading if cursor else palette.faint
    return [
        [
            ink(a + dash, edge),
            *Segment.apply_style(title, fill or cursor),
            ink(dash * (width - width_of(title) - 1) + b, edge),
        ],
        [ink(wall, edge), *Segment.apply_style(sized(inside, width), fill or cursor), ink(wall, edge)],
        [ink(c + dash * width + d, edge)],
    ]


def _label(box: MapBox, palette: Palette) -> Ink:
    if (facts := box.row.tensor) is None or not box.has_label:
        return []
    return [
        ink(f"{facts.shape} ", palette.faint if facts.life in ("pending", "released") else PLAIN),
        ink(
            f"{facts.layout} " * bool(facts.layout),
            palette.faint if facts.layout in ("NCHW", "NHWC") else palette.of(4),
        ),
        ink(f"{facts.usage} ", palette.faint if facts.usage == "NORMAL" else palette.accent),
        ink(facts.refs, columns.refs_style(facts, palette)),
        ink(f" +{box.further} more" * bool(box.further), palette.faint),
    ]
