"""What the readers of dumps share: one dumped tensor, and the run that they make together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from inspector.references.base import Claim, ReferenceRun
from runtime.metrics import is_numeric
from runtime.model import Model, Op
from runtime.record import RunRecord
from runtime.value import Value


@dataclass(frozen=True, slots=True, eq=False)
class DumpEntry:
    label: str
    value: Value | str  # flat, if the dump gives no shape; or else the reason why it cannot be used
    claim: Claim


def as_run(entries: Sequence[DumpEntry], *, by_engine: bool = False) -> ReferenceRun:
    values = {
        i: each.value for i, each in enumerate(entries) if isinstance(each.value, Value) and is_numeric(each.value)
    }
    record = RunRecord([entry.label for entry in entries], values, parents=dict.fromkeys(values, ()))
    skipped = [entry for entry in entries if isinstance(entry.value, str)]
    more = f", and so are {len(skipped) - 1:,} more" if skipped[1:] else ""
    notes = [f"{entry.label} is left out, since {entry.value}{more}." for entry in skipped[:1]]
    return ReferenceRun(record, {index: entries[index].claim for index in values}, notes, by_engine)


def ops_by_file_name(model: Model, to_file_name: Callable[[str], str]) -> dict[str, Op | None]:
    """None where several ops share a name, and so overwrite each other's files."""
    ops: dict[str, Op | None] = {}
    for op in model.ops:
        if not op.declares:
            ops[to_file_name(op.name)] = None if to_file_name(op.name) in ops else op
    return ops


def in_slot(slots: tuple[int | None, ...], slot: str) -> int | None:
    return slots[int(slot)] if int(slot) < len(slots) else None
