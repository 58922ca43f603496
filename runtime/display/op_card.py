"""What there is to say about one op."""

from dataclasses import dataclass

from runtime.display.rows import TensorFacts
from runtime.display.target import Target


@dataclass(frozen=True, slots=True)
class Neighbour:
    title: str  # the op
    tensor: str  # what passes between it and this op
    target: Target


@dataclass(frozen=True, slots=True)
class Operand:
    role: str  # in, out, or a weight's role
    facts: TensorFacts
    summary: str = ""  # statistics, once it has a value
    bars: str = ""
    encoding: str = ""


@dataclass(frozen=True, slots=True)
class OpCard:
    index: int | None  # None for an input that no op declares
    title: str
    name: str
    attributes: tuple[tuple[str, str], ...]
    producers: tuple[Neighbour, ...]
    consumers: tuple[Neighbour, ...]
    slots: tuple[Operand, ...]
    problem: str = ""
