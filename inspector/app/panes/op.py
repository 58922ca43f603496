"""The Op pane: the selected op with its neighbours, tensors and attributes."""

from inspector.app.panes.pane import Pane, PaneRequest
from inspector.debugger.views.op import op_card
from runtime.display.op_card import OpCard
from runtime.display.snapshot import Snapshot
from widgets.op_page import op_page
from widgets.page import Page


class OpPane(Page, Pane[OpCard]):
    NAME = "op"

    _shown: OpCard | None = None

    def rows_wanted(self, available: int) -> int:
        return min(available // 4, 9)

    def gather(self, request: PaneRequest) -> OpCard:
        shown, snapshots = self.tensor_to_show(request), request.snapshots

        def snapshot_of(tensor: int) -> Snapshot | None:
            return snapshots.of(tensor)[0] if tensor == shown else snapshots.preview(tensor)

        return op_card(request.debugger, request.selected, snapshot_of)

    def present(self, card: OpCard) -> None:
        if card != self._shown:
            self.show(lambda *room: op_page(card, *room), from_top=not self._shown or card.title != self._shown.title)
            self._shown = card
