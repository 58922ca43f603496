"""What the lists say of a tensor and of an op."""

from dataclasses import dataclass
from typing import Literal

from runtime.display.lanes import Lanes

Life = Literal["pending", "live", "released", "virtual", "constant"]
Role = Literal["", "input", "output"]


@dataclass(frozen=True, slots=True)
class TensorFacts:
    index: int
    name: str
    shape: str
    dtype: str
    layout: str
    usage: str
    refs: str  # reads to come out of all, or the word for why there is no count
    life: Life
    nbytes: int
    edited: bool = False
    error: float | None = None  # against a reference


@dataclass(frozen=True, slots=True)
class GraphRow:
    lanes: Lanes
    number: str = ""
    kind: str = ""  # the op's type, or a subgraph's heading
    tensor: TensorFacts | None = None
    remark: str = ""
    is_next: bool = False
    has_breakpoint: bool = False
    fails: bool = False
    faint: bool = False  # constant, or not needed
    role: Role = ""  # of its tensor, for the selected op

    @property
    def gutter(self) -> str:
        return ("✗" if self.fails else "◉" if self.has_breakpoint else " ") + ("▶" if self.is_next else " ")


@dataclass(frozen=True, slots=True)
class Widths:
    """What each column of the graph would like."""

    number: int
    lanes: int
    kind: int
    name: int
    shape: int
