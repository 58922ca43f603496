"""What the listing shows beside an op that has changed."""

from enum import IntEnum, auto


class Mark(IntEnum):
    """A module shows the highest mark of its ops."""

    FUSED = auto()
    SPLIT = auto()
    REMOVED = auto()  # an op just before this one
    ADDED = auto()
    REPLACED = auto()
    CHANGED = auto()

    @property
    def word(self) -> str:
        return "↑ removed" if self is Mark.REMOVED else self.name.lower()
