"""What every way of drawing a value is given."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TypeVar

from runtime.display.snapshot import Snapshot
from runtime.value import Array
from widgets.heat import ScaleKind
from widgets.palette import Palette
from widgets.plane import Plane
from widgets.tensor_canvas import TensorCursor

T = TypeVar("T")
_COMPARABLE = ("value", "isolated", "reference")


@dataclass(frozen=True, slots=True)
class ValueContext:
    snapshot: Snapshot
    cursor: TensorCursor
    palette: Palette
    source: str = "value"
    scale: ScaleKind = ScaleKind.PERCENTILE

    @property
    def plane(self) -> Plane:
        return self.cursor.plane

    @property
    def array(self) -> Array:
        return self.snapshot.sources[self.source]

    def on_one_scale(self, source: str) -> list[str]:
        """A value and its reference share their colours and range, so that equal numbers look equal."""
        return [each for each in self.snapshot.sources if each in _COMPARABLE] if source in _COMPARABLE else [source]

    def mask_level(self, source: str) -> float | None:
        return self.snapshot.mask.cutoff if self.snapshot.mask and source in _COMPARABLE else None

    def remembered(self, key: Hashable, make: Callable[[], T]) -> T:
        return self.cursor.remembered((key, self.source, self.scale, self.palette.faint), make)
