"""What a model does with the contents of an input, so that generated ones can suit it.

Each op that the contents reach is called on shapes alone, and the kinds of primitive that it applies are recorded.
"""

from collections import deque
from dataclasses import dataclass
from functools import partial

from runtime.call import call_op, guarded
from runtime.control import Choice, Enter, Jump
from runtime.errors import NotKnownYet, RunError
from runtime.graph.shapes import Inference
from runtime.model import Model, Trait
from runtime.primitives.core import Application, Kind, recording, shapes_only
from runtime.value import Value, is_float


@dataclass(frozen=True, slots=True)
class InputConstraints:
    rows: int | None = None  # of the smallest table that they index
    steers: bool = False  # They decide a shape, a branch or a trip count.
    lost: bool = False  # They go on to where they cannot be followed.


def constraints_of(model: Model, inference: Inference, tensor: int) -> InputConstraints:
    """What the model requires of an input's contents. The input is followed for as long as it stays an integer."""
    tables: list[int] = []
    steers = lost = False
    waiting, seen = deque(model.readers.get(tensor, ())), set()
    holders = {inference[tensor].value}  # the values that are made from its contents
    while waiting:
        if (index := waiting.popleft()) in seen:
            continue
        seen.add(index)
        op = model.ops[index]
        if Trait.READS_SHAPE in op.traits:
            continue
        try:
            with shapes_only(), recording() as tape:
                result = guarded(op, partial(call_op, model, op, lambda index: inference[index].value))
        except NotKnownYet:
            steers = True
            continue
        except RunError:
            result = None
        if result is None or isinstance(result, Choice | Enter | Jump):
            steers, lost = steers or result is not None, True
        elif found := [rows for each in tape if not _is_table(each, holders) and (rows := _table_size(each))]:
            tables += found
        else:
            for output in op.writes:
                value = inference[output].value
                if value is not None and value.data is None and not is_float(value.dtype):
                    holders.add(value)
                    waiting.extend(model.readers.get(output, ()))
    return InputConstraints(min(tables, default=None), steers, lost)


def _is_table(applied: Application, holders: set[Value | None]) -> bool:
    """Whether the input is what a gather reads from. Positions that are too many to infer say nothing about it."""
    return applied.kind is Kind.GATHER and [each in holders for each in applied.operands[:2]] == [True, False]


def _table_size(applied: Application) -> int | None:
    """The number of valid indices for a gather or scatter whose indices are not known; otherwise None."""
    if applied.kind not in (Kind.GATHER, Kind.SCATTER) or len(applied.operands) < 2 + (applied.kind is Kind.SCATTER):
        return None
    source, positions, *updates = applied.operands
    if updates and applied.result.rank == source.rank + 1:  # a one-hot, whose positions come first
        return applied.result.size // max(source.size, 1) if source.data is None else None
    if positions.data is not None or is_float(positions.dtype):
        return None
    table, indices, moved = source.shape, positions.shape, (updates or [applied.result])[0].shape
    if moved == indices and len(indices) == len(table):  # a position for each element
        axes = [axis for axis, size in enumerate(table) if size != indices[axis]]
    else:  # positions of slices along one axis, or else coordinates
        axes = [axis for axis in range(len(table)) if moved == (*table[:axis], *indices, *table[axis + 1 :])]
        axes = axes or list(range(len(table)))[: indices[-1] if indices else 1]
    return min([table[axis] for axis in axes] or table, default=None)
