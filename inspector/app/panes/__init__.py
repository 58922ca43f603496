"""The tabbed panes beside the graph, one to a module.

To add a pane, write a module here with a subclass of `Pane`, and list it in `PANES`. It gets a tab and a number key.
"""

from concurrent.futures import Future
from typing import Any, TypeVar

from textual.app import ComposeResult
from textual.containers import Vertical

from inspector.app.panes.layout import LayoutPane
from inspector.app.panes.memory import MemoryPane
from inspector.app.panes.op import OpPane
from inspector.app.panes.output import OutputPane
from inspector.app.panes.pane import Pane, PaneRequest
from inspector.app.panes.raster import RasterPane
from inspector.app.panes.tensors import TensorsPane
from inspector.app.panes.value import ValuePane
from inspector.app.snapshots import Snapshots
from inspector.app.worker import SerialWorker
from inspector.debugger.core import Debugger
from runtime.display.snapshot import Snapshot
from runtime.display.target import Target
from widgets.bars import TabBar
from widgets.tensor_canvas import TensorCanvas, TensorCursor

PANES: tuple[type[Pane[Any]], ...] = (OpPane, ValuePane, RasterPane, LayoutPane, MemoryPane, TensorsPane, OutputPane)
NAMES = tuple(pane.NAME for pane in PANES)

P = TypeVar("P", bound=Pane[Any])


class PaneTabs(Vertical):
    DEFAULT_CSS = "PaneTabs > .pane { height: 1fr; }"

    def __init__(self, debugger: Debugger, worker: SerialWorker, cursor: TensorCursor) -> None:
        super().__init__()
        self._debugger, self._worker, self._cursor = debugger, worker, cursor
        self._snapshots = Snapshots(debugger)
        self._gathering: Future[Any] | None = None
        self.tabs = TabBar(NAMES)
        self.by_name: dict[str, Pane[Any]] = {
            kind.NAME: kind(cursor) if issubclass(kind, TensorCanvas) else kind() for kind in PANES
        }
        self.current = self.by_name[NAMES[0]]

    def __getitem__(self, kind: type[P]) -> P:
        return next(pane for pane in self.by_name.values() if isinstance(pane, kind))

    def compose(self) -> ComposeResult:
        yield self.tabs
        for pane in self.by_name.values():
            pane.display = pane is self.current
            yield pane.add_class("pane")

    def switch(self, name: str) -> None:
        previous, self.current = self.current, self.by_name[name]
        self.current.display = True
        focused = self.screen.focused is previous
        if focused:
            self.screen.set_focus(self.current)
        previous.display = previous is self.current
        self.tabs.show(name, focused)

    def update(self, selected: Target) -> None:
        """Have the worker gather what the pane in view shows of a selection, in place of any request that waits."""
        pane, request = self.current, PaneRequest(self._debugger, selected, self._snapshots)

        def gather() -> tuple[int | None, Snapshot | None, str, Any]:
            return *self._snapshots.selected(selected, pane.tensor_to_show(request)), pane.gather(request)

        def present(found: tuple[int | None, Snapshot | None, str, Any]) -> None:
            self._cursor.show(*found[:3])
            if found[3] is not None:
                pane.present(found[3])

        self.drop_request()
        self._gathering = self._worker.submit(gather, present)

    def drop_request(self) -> None:
        if self._gathering:
            self._gathering.cancel()
