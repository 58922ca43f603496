"""The tabbed panes beside the graph."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.containers import Vertical

from inspector.app.inspection import Inspection
from runtime.text import Line
from widgets.bars import TabBar
from widgets.canvas import SampleCanvas
from widgets.layout import LayoutPane
from widgets.lens import Lens
from widgets.op_page import op_page
from widgets.page import Page
from widgets.raster_page import raster_page
from widgets.scroller import Scroller
from widgets.tensors import TensorsPane
from widgets.value import ValuePane

NAMES = ("op", "value", "raster", "layout", "memory", "tensors", "output")
NO_RASTER = "This op moves no data. } goes to the next raster, and `info moves` ranks them all."


class Panes(Vertical):
    DEFAULT_CSS = "Panes > Scroller, Panes > SampleCanvas { height: 1fr; }"

    def __init__(self) -> None:
        super().__init__()
        self.tabs = TabBar(NAMES)
        self.op, self.raster, self.memory, self.output = Page(), Page(), Page(), Page()
        self.value, self.memory_layout, self.tensors = ValuePane(), LayoutPane(), TensorsPane()
        panes: Sequence[Scroller | SampleCanvas]
        panes = (self.op, self.value, self.raster, self.memory_layout, self.memory, self.tensors, self.output)
        self.by_name: dict[str, Scroller | SampleCanvas] = dict(zip(NAMES, panes, strict=True))
        self.current_name = NAMES[0]
        self._shown_op: int | None = None

    def compose(self) -> ComposeResult:
        yield self.tabs
        for name, pane in self.by_name.items():
            pane.display = name == self.current_name
            yield pane

    @property
    def current(self) -> Scroller | SampleCanvas:
        return self.by_name[self.current_name]

    def switch(self, name: str) -> None:
        previous, self.current_name = self.current, name
        self.current.display = True
        focused = self.screen.focused is previous
        if focused:
            self.screen.set_focus(self.current)
        previous.display = previous is self.current
        self.tabs.show(name, focused)

    def show(self, found: Inspection, lens: Lens) -> None:
        for view in (self.value, self.memory_layout):
            view.show(found.sample, lens, found.absence)
        if card := found.card:
            self.op.show(lambda *room: op_page(card, *room), from_top=card.index != self._shown_op)
            self._shown_op = card.index
        if found.rasters:
            self.raster.show(lambda *room: raster_page(found.rasters, *room))
        elif self.current is self.raster:
            self.raster.show_report([Line(NO_RASTER, "note")])
