"""What a check has to say about one tensor or op."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum, auto


class Problem(StrEnum):
    """docs/check.md describes each of these."""

    # Faults
    NAN = auto()
    INF = auto()
    WEIGHT = auto()
    TRAINING = auto()
    ENGINE = auto()
    EXAMPLE = auto()
    FAILURE = auto()
    PRECISION = auto()
    # Warnings
    DEAD = auto()
    CONSTANT = auto()
    SATURATED = auto()
    MASK = auto()
    CLAMPED = auto()
    STATE = auto()
    OVERFLOW = auto()
    ACCUMULATOR = auto()
    INTEGERS = auto()
    UNDERFLOW = auto()
    SHAPE = auto()


@dataclass(frozen=True, slots=True)
class OperandOrigin:
    """The input or weight behind a bad operand."""

    tensors: tuple[int, ...]
    sentence: str


@dataclass(frozen=True, slots=True)
class Finding:
    """It holds indices and text only, so that it can come back from another process."""

    kind: Problem
    tensor: int | None  # None for an op that neither writes nor reads one
    op: int | None  # None for an input or a weight
    reason: str  # continues a sentence that begins with the tensor's name; for an engine's bug, whole sentences
    operands: Sequence[Sequence[str]] = ()  # of the op, as the cells of a table
    origin: OperandOrigin | None = None
