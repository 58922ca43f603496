"""Views of the selected tensor, and the cursor that they share."""

from collections.abc import Callable, Hashable
from typing import Any, ClassVar, TypeVar

from runtime.display.snapshot import Snapshot
from widgets.canvas import Canvas
from widgets.palette import Palette
from widgets.plane import Plane
from widgets.styled_text import Ink, wrapped

MAX_REMEMBERED = 256

T = TypeVar("T")


class TensorCursor:
    """The selected tensor and a place in it. The two change together, so a place never outlives its tensor."""

    def __init__(self) -> None:
        self.tensor: int | None = None
        self.snapshot: Snapshot | None = None
        self.absence = ""  # why there is no snapshot
        self.plane = Plane()
        self.views: list[Canvas] = []
        self._remembered: dict[Hashable, Any] = {}

    def show(self, tensor: int | None, snapshot: Snapshot | None, absence: str) -> None:
        """The place stays where it can, but goes to the first NaN, the largest error or the best class."""
        if (tensor, snapshot, absence) == (self.tensor, self.snapshot, self.absence):
            return
        previous, plane = self.snapshot, self.plane
        self.tensor, self.snapshot, self.absence = tensor, snapshot, absence
        if snapshot and snapshot is not previous:
            self._remembered.clear()
            value, meaning = snapshot.value, snapshot.interpretation
            if not previous or _arrangement(previous) != _arrangement(snapshot):
                plane = Plane.on(value, plane)
                plane = plane.with_axes(*meaning.axes) if meaning.axes else plane
            if meaning.start:
                plane = plane.at(meaning.start)
            if value.size and (snapshot.first_bad or snapshot.error is not None):
                plane = plane.at(snapshot.extreme("error"))
        self.move_to(plane)

    def move_to(self, plane: Plane) -> None:
        self.plane = plane
        for view in self.views:
            view.redraw()

    def remembered(self, key: Hashable, make: Callable[[], T]) -> T:
        """What a view works out from this snapshot is kept, so that moving the cursor does not repeat the work."""
        if key not in self._remembered:
            if len(self._remembered) >= MAX_REMEMBERED:
                del self._remembered[next(iter(self._remembered))]
            self._remembered[key] = make()
        found: T = self._remembered[key]
        return found


def _arrangement(snapshot: Snapshot) -> object:
    return snapshot.value.shape, snapshot.value.layout, snapshot.interpretation.axes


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
    def plane(self) -> Plane:
        return self.cursor.plane

    def draw(self, width: int, height: int, palette: Palette) -> list[Ink]:
        if self.snapshot is None or not self.snapshot.value.size:
            reason = f"{self.snapshot.title} is empty." if self.snapshot else self.cursor.absence
            return wrapped(reason, width, palette.faint)
        return self.draw_tensor(self.snapshot, width, height, palette)

    def draw_tensor(self, snapshot: Snapshot, width: int, height: int, palette: Palette) -> list[Ink]:
        raise NotImplementedError
