"""The Output pane: the last answer that was too long for the message line."""

from collections.abc import Sequence

from inspector.app.panes.pane import Pane
from runtime.text import Line
from widgets.page import Page


class OutputPane(Page, Pane[None]):
    NAME = "output"
    TAKES_FOCUS = True

    leads_to = "op"  # the pane that Enter on a row opens
    length = 0  # in lines

    def on_mount(self) -> None:
        if not self.length:
            self.show_answer([Line("Long answers to commands appear here. Try :info moves", "note")])

    def show_answer(self, lines: Sequence[Line], leads_to: str = "op") -> None:
        self.leads_to, self.length = leads_to, len(lines)
        self.show_report(lines)

    def rows_wanted(self, available: int) -> int:
        return min(self.length + 2, available * 2 // 3)
