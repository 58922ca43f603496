"""The Memory pane: the report of `info memory`, kept up to date."""

from inspector.app.panes.pane import Pane, PaneRequest
from inspector.debugger.commands import execute
from inspector.debugger.static_analysis import StaticAnalysis
from runtime.text import Line
from widgets.page import Page


class MemoryPane(Page, Pane[list[Line]]):
    NAME = "memory"
    TAKES_FOCUS = True

    _made_from: StaticAnalysis | None = None

    def gather(self, request: PaneRequest) -> list[Line] | None:
        analysis = request.debugger.known_analysis
        if analysis is None or analysis is self._made_from:
            return None
        lines = list(execute(request.debugger, "info memory").lines())
        self._made_from = analysis
        return lines

    def present(self, lines: list[Line]) -> None:
        self.show_report(lines)
