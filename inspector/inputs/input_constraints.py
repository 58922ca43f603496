"""What a model does with the contents of an input, so that made-up ones can suit it.

Each op that the contents reach is called on shapes alone, and its primitives are watched. No op is known by name.
"""

from collections import deque
from dataclasses import dataclass
from functools import partial

from runtime.call import call_op, guarded
from runtime.control import Choice, Enter, Jump
from runtime.errors import NotKnownYet, RunError
from runtime.graph.shapes import Inference
from runtime.model import Model
from runtime.primitives.core import Application, recording, shapes_only
from runtime.value import is_float


@dataclass(frozen=True, slots=True)
class InputConstraints:
    rows: int | None = None  # of the smallest table that they index
    steers: bool = False  # they decide a shape, a branch or a trip count
    lost: bool = False  # they go on where they cannot be followed


def constraints_of(model: Model, inference: Inference, tensor: int) -> InputConstraints:
    """Follows the contents for as long as they stay integers."""
    tables: list[int] = []
    steers = lost = False
    waiting, seen = deque(model.readers.get(tensor, ())), set()
    while waiting:
        if (index := waiting.popleft()) in seen:
            continue
        seen.add(index)
        op = model.ops[index]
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
        elif found := [rows for each in tape if (rows := _rows(each))]:
            tables += found
        else:
            for output in op.writes:
                value = inference[output].value
                if value is not None and value.data is None and not is_float(value.dtype):
                    waiting.extend(model.readers.get(output, ()))
    return InputConstraints(min(tables, default=None), steers, lost)


def _rows(applied: Application) -> int | None:
    """How many positions a primitive can be asked for, if it takes them from a tensor with unknown contents."""
    if applied.name == "one_hot" and applied.operands[0].data is None:
        return applied.result.size // max(applied.operands[0].size, 1)
    if not applied.name.startswith(("gather", "scatter")) or applied.operands[1].data is not None:
        return None
    table, indices, result = (each.shape for each in (*applied.operands[:2], applied.result))
    if applied.name == "gather":
        axes = [axis for axis in range(len(table)) if result == (*table[:axis], *indices, *table[axis + 1 :])]
    elif applied.name.endswith("_nd"):
        axes = list(range(len(table)))[: indices[-1]]
    else:
        axes = [axis for axis, size in enumerate(table[: len(indices)]) if size != indices[axis]]
    return min([table[axis] for axis in axes] or table, default=None)
