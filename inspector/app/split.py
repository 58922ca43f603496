"""How the graph and the panes share the screen: side by side when it is wide, and otherwise one above the other."""

from typing import Literal

from textual.containers import Container
from textual.widget import Widget

from inspector.app.panes import PaneTabs
from widgets.bars import TabBar

WIDE = 150  # columns from which the two lie side by side
WIDEST_GRAPH = 130
NARROWEST_PANES = 70  # the tabs need this much
Zoom = Literal["", "graph", "panes"]


class Split(Container):
    DEFAULT_CSS = """
    Split { height: 1fr; }
    Split > .graph { height: 1fr; width: 1fr; }
    Split.side-by-side { layout: horizontal; }
    Split.side-by-side > PaneTabs { border-left: solid $foreground 12%; padding-left: 1; }
    """

    def __init__(self, graph: Widget, panes: PaneTabs) -> None:
        super().__init__(graph.add_class("graph"), panes)
        self._graph, self._panes = graph, panes
        self.zoom: Zoom = ""
        self._panes_hidden = False
        self._shifts = {False: 0, True: 0}  # cells that the user has added to the panes, by whether it is wide

    @property
    def is_wide(self) -> bool:
        return self.app.size.width >= WIDE

    def set_zoom(self, zoom: Zoom) -> None:
        self.zoom = zoom
        self.fit()

    def hide_panes(self, hidden: bool) -> None:
        """Hide the panes while the matches of a search are shown in their place."""
        self._panes_hidden = hidden
        self.fit()

    def move_divider(self, cells: int) -> None:
        self.zoom = ""
        self._shifts[self.is_wide] = self._panes_size(cells) - self._wanted_size()
        self.fit()

    def on_tab_bar_dragged(self, event: TabBar.Dragged) -> None:
        region = self._panes.region
        self.move_divider(region.x - event.x if self.is_wide else region.y - event.y)

    def on_resize(self) -> None:
        self.fit()

    def fit(self) -> None:
        """Give the pane in view the size that it wants, and the graph all the rest."""
        self.set_class(self.is_wide, "side-by-side")
        zoom = "graph" if self._panes_hidden else self.zoom
        self._graph.display, self._panes.display = zoom != "panes", zoom != "graph"
        size = "1fr" if zoom else self._panes_size()
        self._panes.styles.width, self._panes.styles.height = (size, "1fr") if self.is_wide else ("1fr", size)

    def _wanted_size(self) -> int:
        if self.is_wide:
            return max(self.size.width * 2 // 5, self.size.width - WIDEST_GRAPH, NARROWEST_PANES)
        return self._panes.current.rows_wanted(self.size.height) + 1

    def _panes_size(self, change: int = 0) -> int:
        least, most = (20, self.size.width - 30) if self.is_wide else (1, self.size.height - 3)
        return max(min(self._wanted_size() + self._shifts[self.is_wide] + change, most), least)
