"""What the lists say of a tensor and of an op."""

from dataclasses import dataclass
from typing import Literal

from runtime.display.lanes import Lanes
from runtime.display.target import Target

Life = Literal["pending", "live", "released", "virtual", "constant"]
Role = Literal["", "input", "output"]
NO_LANES = Lanes("", ())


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
class RunMarks:
    """How an op, or any op of a module, stands in the run."""

    is_next: bool = False
    has_breakpoint: bool = False
    fails: bool = False
    has_engine_bug: bool = False
    has_nan: bool = False

    @property
    def gutter(self) -> str:
        first = "✗" if self.fails else "◉" if self.has_breakpoint else "!" if self.has_engine_bug else " "
        return first + ("▶" if self.is_next else " ")


@dataclass(frozen=True, slots=True)
class Reading:
    """What a measure, such as the error, comes to for one row."""

    text: str = ""
    alarming: bool = False
    level: float | None = None  # from 0 to 1, for colouring
    is_shaded: bool = False  # also in the listing, and not only on the map


@dataclass(frozen=True, slots=True)
class GraphRow:
    kind: str  # the op's type, or the name of a module or subgraph
    lanes: Lanes = NO_LANES
    number: str = ""
    depth: int = 0
    fold: Literal["", "▸", "▾", "──"] = ""  # a folded module, an open one, or a subgraph's heading
    detail: str = ""  # the key attributes, or the number of repeats
    name: str = ""  # of its result, within its module
    sizes: tuple[str, ...] = ()  # of a module: its ops, parameters and FLOPs
    tensor: TensorFacts | None = None
    remark: str = ""
    marks: RunMarks = RunMarks()
    readings: tuple[Reading, ...] = ()  # one for each column of measures
    faint: bool = False  # constant, or not needed
    role: Role = ""  # of its tensor, for the selected op


@dataclass(frozen=True, slots=True)
class Widths:
    """The width that each column of the listing needs."""

    number: int = 1
    lanes: int = 1
    kind: int = 8  # with the indentation and the details
    name: int = 8
    shape: int = 8
    layout: int = 0  # 0 if all tensors have the same
    is_tree: bool = False  # whether rows leave room for the marks of folding


@dataclass(frozen=True, slots=True)
class SearchHit:
    target: Target
    number: str
    kind: str
    module: str
    name: str
    shape: str
