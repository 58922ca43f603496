"""The list of all tensors, sortable and filterable."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from textual import events
from textual.binding import BindingType
from textual.message import Message

from runtime.display.rows import TensorFacts
from runtime.display.target import Target
from runtime.text import show_bytes
from widgets import columns
from widgets.columns import cell
from widgets.keys import bound
from widgets.palette import palette_of
from widgets.scroller import Chosen, Scroller
from widgets.styled_text import PLAIN, Ink

ORDERS = ("#", "tensor", "size", "shape", "type", "layout", "usage", "refs")


class TensorTable(Scroller):
    HEADER_ROWS = 1
    HINTS = "⏎ show value  / filter  o sort  O reverse"
    BINDINGS: ClassVar[list[BindingType]] = bound({"o": "sort", "O": "reverse"})

    class Reordered(Message):
        pass

    order = "#"
    reverse = False
    filter = ""
    _tensors: Sequence[int] = ()
    _facts: Callable[[int], TensorFacts]

    def show(self, tensors: Sequence[int], facts: Callable[[int], TensorFacts]) -> None:
        self._tensors, self._facts = tensors, facts
        self.set_count(len(tensors))
        self.refresh()

    def action_sort(self, order: str | None = None) -> None:
        self.order = order or ORDERS[(ORDERS.index(self.order) + 1) % len(ORDERS)]
        self.reverse = self.order == "size"
        self.post_message(self.Reordered())

    def action_reverse(self) -> None:
        self.reverse = not self.reverse
        self.post_message(self.Reordered())

    def moved(self) -> None:
        self.post_message(Chosen(Target(tensor=self._tensors[self.cursor])))

    def action_choose(self) -> None:
        if self.count:
            self.post_message(Chosen(Target(tensor=self._tensors[self.cursor]), firmly=True))

    def on_click(self, event: events.Click) -> None:
        edge = 0
        for order, width in self._widths(self.scrollable_content_region.width).items() if event.y == 0 else ():
            if edge <= event.x < (edge := edge + width + 1):
                self.action_reverse() if order == self.order else self.action_sort(order)

    def draw_header(self, width: int) -> Ink:
        def title(order: str) -> str:
            filtered = f" with {self.filter!r}" if order == "tensor" and self.filter else ""
            return order + filtered + ("▼" if self.reverse else "▲") * (order == self.order)

        return columns.titles(palette_of(self), *((title(order), n) for order, n in self._widths(width).items()))

    def draw_row(self, row: int, width: int) -> Ink:
        facts, palette, widths = self._facts(self._tensors[row]), palette_of(self), self._widths(width)
        style = palette.faint if facts.life in ("pending", "released") else PLAIN
        return [
            cell(f"%{facts.index}", widths["#"], palette.faint),
            columns.name_cell(facts, widths["tensor"], style, palette),
            cell(f"{show_bytes(facts.nbytes):>8}", widths["size"], style),
            cell(facts.shape, widths["shape"], style),
            cell(facts.dtype, widths["type"], style),
            *columns.state_cells(facts, style, palette),
        ]

    def _widths(self, width: int) -> dict[str, int]:
        sizes = [5 if self.count < 10_000 else 7, 0, 8, 13, 7, columns.LAYOUT, columns.USAGE, columns.REFS]
        sizes[1] = max(width - sum(sizes) - len(sizes), 12)
        return dict(zip(ORDERS, sizes, strict=True))
