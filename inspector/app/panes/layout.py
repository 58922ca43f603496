"""The Layout pane: where the selected tensor's elements lie in memory."""

from inspector.app.panes.pane import Pane, PaneRequest
from widgets.layout import LayoutView


class LayoutPane(LayoutView, Pane[int]):
    NAME = "layout"

    def tensor_to_show(self, request: PaneRequest) -> int | None:
        """While a raster is stepped through, one of its tensors that is packed, since that has the padding lanes."""
        analysis, inside = request.debugger.known_analysis, request.debugger.region()
        usual = super().tensor_to_show(request)
        if not (analysis and inside) or request.selected.tensor is not None:
            return usual
        command = analysis.plan.commands[inside[0]]
        ends = (analysis.plan.tensors[index] for index in (*command.inputs[inside[1] - 1 :], *command.outputs))
        return next((each.index for each in ends if each.in_file and each.is_packed), usual)

    def gather(self, request: PaneRequest) -> int:
        return request.debugger.pack

    def present(self, pack: int) -> None:
        self.pack = pack
        self.redraw()
