"""The graph, as a listing or as a map."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container

from inspector.app.graph.listing import ListingView
from inspector.app.graph.map import MapView
from inspector.app.graph.state import GraphState
from inspector.app.messages import Outdated, Say
from inspector.debugger.core import Debugger
from inspector.debugger.views.listing import Hiding
from runtime.text import plural
from widgets.keys import bound

HIDING_WORDS = {
    Hiding.NOTHING: "Every op is listed.",
    Hiding.STORED: "Only the stored constants are hidden.",
    Hiding.AUXILIARY: "Constants, shape arithmetic and Q/DQ pairs are hidden ({}), and `next` passes over them.",
}


class GraphArea(Container):
    DEFAULT_CSS = "GraphArea > ListingView, GraphArea > MapView { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = bound({"x": "cycle_hiding", "O": "toggle_flat"})

    def __init__(self, debugger: Debugger) -> None:
        super().__init__()
        self.state = GraphState(debugger, self._changed)
        self.listing, self.map = ListingView(self.state), MapView(self.state)
        self.current: ListingView | MapView = self.listing
        self.map.display = False

    def compose(self) -> ComposeResult:
        yield from (self.listing, self.map)

    def on_mount(self) -> None:
        self.listing.sync()

    def on_resize(self) -> None:
        self.state.fit_to(self.size.height - ListingView.HEADER_ROWS)

    def update(self) -> None:
        """Show where the run now stands."""
        self.state.update()
        self.current.sync()

    def toggle_map(self) -> None:
        previous, self.current = self.current, self.map if self.current is self.listing else self.listing
        self.current.display = True
        self.current.sync()
        self.screen.set_focus(self.current)
        previous.display = False

    def action_cycle_hiding(self) -> None:
        self.state.cycle_hiding()
        count = plural(len(self.state.listing.outline.hidden), "op")
        self.post_message(Say([HIDING_WORDS[self.state.hiding].format(count)]))

    def action_toggle_flat(self) -> None:
        self.state.set_flat(not self.state.flat)

    def _changed(self) -> None:
        """Move the cursor at once, since the next key needs it. The rows are redrawn later, once for many keys."""
        self.listing.follow_cursor() if self.current is self.listing else self.map.sync()
        self.app.post_message(Outdated())
