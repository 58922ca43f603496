"""What a pane is: a widget that gathers its data on the worker thread and draws it on the screen's."""

from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from textual.widget import Widget

from inspector.app.snapshots import Snapshots
from inspector.debugger.core import Debugger
from runtime.display.target import Target

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class PaneRequest:
    debugger: Debugger
    selected: Target
    snapshots: Snapshots


class Pane(Widget, Generic[T]):
    """A pane also inherits from the widget that draws it. Its keys are that widget's BINDINGS and HINTS."""

    NAME: ClassVar[str]
    TAKES_FOCUS: ClassVar[bool] = False  # whether its number key also gives it the focus

    def rows_wanted(self, available: int) -> int:
        """Its height when it lies under the graph, out of the rows that the two share."""
        return available * 3 // 5

    def tensor_to_show(self, request: PaneRequest) -> int | None:
        """The tensor under the shared cursor while this pane is in view. This runs on the worker thread."""
        return request.debugger.shown_tensor(request.selected)

    def gather(self, request: PaneRequest) -> T | None:
        """Called on the worker thread whenever the run or the selection has changed, if the pane is in view.

        It may compute values but must not touch the screen. None means that there is nothing new to present.
        """
        return None

    def present(self, data: T, /) -> None:
        """Called on the screen's thread with what `gather` gave."""
