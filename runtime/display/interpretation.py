"""What a tensor stands for, as far as can be told, and so how to show it."""

from dataclasses import dataclass
from enum import StrEnum

from runtime.display.scores import ClassNames


class ValueMode(StrEnum):
    TOP = "top classes"
    COLOUR = "colour"
    ROWS = "rows"
    MAP = "map"
    NUMBERS = "numbers"
    CHANNELS = "all channels"


@dataclass(frozen=True, slots=True)
class Detection:
    """One of a detector's highest scores."""

    at: tuple[int, ...]
    score: float


@dataclass(frozen=True, slots=True)
class Interpretation:
    mode: ValueMode = ValueMode.MAP  # the one that it opens in
    axes: tuple[int, int, int | None] | None = None  # down, across and from page to page, if not the usual ones
    start: tuple[int, ...] | None = None  # the element that the cursor opens on
    class_axis: int | None = None
    names: ClassNames | None = None
    box_rows: tuple[str, ...] = ()  # what a detector puts before its classes
    detections: tuple[Detection, ...] = ()
    background: int | None = None  # the class that wins at most positions, and so stands for nothing found
    colour_axis: int | None = None
    is_bgr: bool = False
    is_attention: bool = False  # Its pages are heads, and -Inf in it is no fault.
    note: str = ""

    def name_of(self, index: int) -> str:
        """For a place along the class axis."""
        if index < len(self.box_rows):
            return self.box_rows[index]
        return self.names.of(index - len(self.box_rows)) if self.names else ""
