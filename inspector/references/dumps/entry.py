"""One tensor of a dump."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from runtime.model import Model, Op
from runtime.value import Value


class Trust(Enum):
    """How far a file's name tells which tensor it holds."""

    CERTAIN = auto()
    OPERAND = auto()  # the engine may have broadcast it first, or have put an op's operands in another order
    NAMED = auto()  # fusion may have given the name to another value
    GUESS = auto()  # a step inside the engine, which need not be any tensor of the file


@dataclass(frozen=True, slots=True, eq=False)
class Entry:
    label: str
    value: Value  # flat, if the dump gives no shape
    tensor: int | None
    trust: Trust
    reader: Op | None = None  # the op whose operand it is


def ops_by_file_name(model: Model, spelt: Callable[[str], str]) -> dict[str, Op | None]:
    """None where several ops share a name, and so overwrite each other's files."""
    ops: dict[str, Op | None] = {}
    for op in model.ops:
        if not op.declares:
            ops[spelt(op.name)] = None if spelt(op.name) in ops else op
    return ops


def in_slot(slots: tuple[int | None, ...], slot: str) -> int | None:
    return slots[int(slot)] if int(slot) < len(slots) else None
