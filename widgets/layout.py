"""The Layout pane: a tensor's logical form beside its memory, with one cursor in both."""

from typing import ClassVar

from rich.segment import Segment
from textual.binding import BindingType

from runtime.display.memory_map import MemoryMap, unravel
from runtime.display.snapshot import Snapshot, share
from runtime.layout import batch_channel_area
from runtime.text import short, show_bytes
from runtime.value import show_shape
from widgets.grid import CURSOR, number_cell, window
from widgets.keys import bound
from widgets.palette import Palette
from widgets.styled_text import PLAIN, Ink, beside, ink, wrapped
from widgets.tensor_canvas import TensorCanvas

CELL = 8


class LayoutView(TensorCanvas, can_focus=True):
    HINTS = "G padding  <> along memory  m layout  P pack  t trace"
    BINDINGS: ClassVar[list[BindingType]] = bound(
        {
            "up,k": "move(-1, 0)",
            "down,j": "move(1, 0)",
            "left,h": "move(0, -1)",
            "right,l": "move(0, 1)",
            "less_than_sign": "along(-1)",
            "greater_than_sign": "along(1)",
            "home,g": "edge(0)",
            "end,G": "edge(1)",
            "m": "other_layout",
        }
    )

    pack = 4
    _choice = 0

    @property
    def memory(self) -> MemoryMap | None:
        if self.snapshot is None or not self.snapshot.value.size:
            return None
        choices = MemoryMap.choices(self.snapshot.value)
        return MemoryMap.of(self.snapshot.value, self.pack, choices[self._choice % len(choices)])

    def action_other_layout(self) -> None:
        self._choice += 1
        self.redraw()

    def action_move(self, down: int, across: int) -> None:
        if memory := self.memory:
            (rows, columns), (row, column) = _extent(memory), _place(memory, self.plane.index)
            place = max(min(row + down, rows - 1), 0), max(min(column + across, columns - 1), 0)
            self.cursor.move_to(self.plane.at(_element(memory, *place)))

    def action_edge(self, last: int) -> None:
        """The first channel, or the last, which is where padding lies."""
        if (memory := self.memory) and len(plain := memory.to_plain(self.plane.index)) > 1:
            self.cursor.move_to(self.plane.at(memory.from_plain((plain[0], (memory.plain[1] - 1) * last, *plain[2:]))))

    def action_along(self, direction: int) -> None:
        if memory := self.memory:
            offsets = range(
                memory.offset(self.plane.index) + direction, memory.size if direction > 0 else -1, direction
            )
            self.cursor.move_to(self.plane.at(next(filter(None, map(memory.index, offsets)), self.plane.index)))

    def draw_tensor(self, snapshot: Snapshot, width: int, height: int, palette: Palette) -> list[Ink]:
        memory, value = self.memory, snapshot.value
        assert memory is not None
        sizes = f"logical {value.size:,} elements, {show_bytes(value.nbytes)}; in memory {memory.size:,}, "
        sizes += show_bytes(memory.size * value.dtype.itemsize)
        sizes += f" ({share(1 - value.size / memory.size)} padding)" if memory.size > value.size else ""
        lines = [
            [
                ink(short(snapshot.name, width // 4) + f"  {show_shape(value.shape)}", palette.written),
                ink(f"   {list(self.plane.index)} is at offset {memory.offset(self.plane.index):,}", palette.read),
            ]
        ]
        lines += wrapped(sizes, width) + wrapped(memory.explanation, width, palette.faint)
        lines += [[]] * (height > 16)
        lanes = min(memory.width, max((width * 3 // 5 - 8) // CELL, 2))
        right = self._memory(snapshot, memory, lanes, height - len(lines), palette)
        left = self._logical(snapshot, memory, width - lanes * CELL - 12, height - len(lines), palette)
        return lines + beside([left, right], 2)

    def _logical(self, snapshot: Snapshot, memory: MemoryMap, width: int, height: int, palette: Palette) -> list[Ink]:
        """A row for each channel of each image, and a column for each place."""
        (rows, columns), (row, column) = _extent(memory), _place(memory, self.plane.index)
        shown = window(column, columns, (width - 8) // CELL)
        batch, channels, _ = batch_channel_area(memory.plain)
        lines = [[ink("logical ", palette.heading), *(ink(f"{each:>{CELL}}", palette.faint) for each in shown)]]
        for each in window(row, rows, height - 1):
            label = (
                f"n{each // channels} " * (batch > 1) + f"c{each % channels}" if len(memory.shape) > 1 else str(each)
            )
            cells = (self._cell(snapshot, memory, _element(memory, each, at), palette) for at in shown)
            lines.append([ink(f"{label:<8}", palette.of(each % channels)), *cells])
        return lines

    def _memory(self, snapshot: Snapshot, memory: MemoryMap, lanes: int, height: int, palette: Palette) -> list[Ink]:
        row, lane = divmod(memory.offset(self.plane.index), memory.width)
        shown = window(lane, memory.width, lanes)
        stored = " (as stored)" if memory.layout == memory.stored else " (if converted)"
        lines = [[ink(memory.title, palette.heading), ink(stored, palette.faint)]]
        for each in window(row, memory.size // memory.width, height - 1):
            start = each * memory.width
            cells = (self._cell(snapshot, memory, memory.index(start + at), palette) for at in shown)
            lines.append([ink(f"{start + shown.start:>7}:", palette.faint), *cells])
        return lines

    def _cell(self, snapshot: Snapshot, memory: MemoryMap, index: tuple[int, ...] | None, palette: Palette) -> Segment:
        """Coloured by channel, so that the eye can follow one into memory."""
        if index is None:
            return ink("pad".rjust(CELL), palette.faint)
        colour = palette.of(memory.to_plain(index)[1]) if len(index) > 1 else PLAIN
        style = colour + CURSOR if index == self.plane.index else colour
        return number_cell(snapshot.value.array[index].item(), CELL, palette, style)


def _extent(memory: MemoryMap) -> tuple[int, int]:
    batch, channels, area = batch_channel_area(memory.plain)
    return batch * channels, area


def _place(memory: MemoryMap, index: tuple[int, ...]) -> tuple[int, int]:
    return divmod(MemoryMap(memory.plain, None, None, 1).offset(memory.to_plain(index)), _extent(memory)[1])


def _element(memory: MemoryMap, row: int, column: int) -> tuple[int, ...]:
    return memory.from_plain(unravel(row * _extent(memory)[1] + column, memory.plain))
