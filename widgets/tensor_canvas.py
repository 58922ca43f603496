"""Views of the selected tensor, and the cursor that they share."""

from typing import ClassVar

from runtime.display.snapshot import Snapshot
from widgets.canvas import Canvas
from widgets.ink import Ink, wrapped
from widgets.lens import Lens
from widgets.palette import Palette


class TensorCursor:
    """The selected tensor and a place in it. The two change together, so a place never outlives its tensor."""

    def __init__(self) -> None:
        self.tensor: int | None = None
        self.snapshot: Snapshot | None = None
        self.absence = ""  # why there is no snapshot
        self.lens = Lens()
        self.views: list[Canvas] = []

    def show(self, tensor: int | None, snapshot: Snapshot | None, absence: str) -> None:
        """The place stays where it can, but goes to the first NaN or the largest error if there is one."""
        if (tensor, snapshot, absence) == (self.tensor, self.snapshot, self.absence):
            return
        previous, lens = self.snapshot, self.lens
        self.tensor, self.snapshot, self.absence = tensor, snapshot, absence
        if snapshot and snapshot is not previous:
            value = snapshot.value
            if not previous or (previous.value.shape, previous.value.layout) != (value.shape, value.layout):
                lens = Lens.on(value, lens)
            if value.size and (snapshot.first_bad or snapshot.error is not None):
                lens = lens.at(snapshot.extreme("error"))
        self.move_to(lens)

    def move_to(self, lens: Lens) -> None:
        self.lens = lens
        for view in self.views:
            view.redraw()


class TensorCanvas(Canvas):
    HINTS: ClassVar[str] = ""

    def __init__(self, cursor: TensorCursor) -> None:
        super().__init__()
        self.cursor = cursor
        cursor.views.append(self)

    @property
    def snapshot(self) -> Snapshot | None:
        return self.cursor.snapshot

    @property
    def lens(self) -> Lens:
        return self.cursor.lens

    def draw(self, width: int, height: int, palette: Palette) -> list[Ink]:
        if self.snapshot is None or not self.snapshot.value.size:
            reason = f"{self.snapshot.title} is empty." if self.snapshot else self.cursor.absence
            return wrapped(reason, width, palette.faint)
        return self.draw_tensor(self.snapshot, width, height, palette)

    def draw_tensor(self, snapshot: Snapshot, width: int, height: int, palette: Palette) -> list[Ink]:
        raise NotImplementedError
