"""The scale of each element of an output that was put together from parts.

Values alone cannot tell a score of 0.8 from a coordinate that happens to be near zero, or a small signal from rounding
on top of an offset. The graph can: the last ops of a model join tensors, and scale and shift them by constants. Each
element is judged on the scale of the tensor that it came from.
"""

import numpy as np

from runtime.metrics import is_discrete, numbers
from runtime.primitives.core import Kind
from runtime.record import RunRecord
from runtime.replay import like, replay_part
from runtime.value import Array

_AFFINE = {"add", "sub", "mul", "div"}


def part_scales(record: RunRecord, tensor: int) -> Array | None:
    """How far each element moves as its part goes from zero to its largest value; None if there are no such parts."""

    def assembles(each: int) -> bool:
        return _assembles(record, each)

    if not assembles(tensor) or record.descendants([tensor], assembles).isdisjoint(record.outputs):
        return None
    behind = record.ancestors([tensor], assembles)
    steps, indices = set(filter(assembles, behind)), {each for each in behind if is_discrete(record.values[each])}
    parts = {each: record.values[each] for each in behind - steps - indices}
    if len(parts) == 1 and all(map(record.only_moves, steps)):
        return None
    ends = []
    for share in (0, 1):
        filled = {i: like(value, np.full(value.shape, share * _peak(numbers(value)))) for i, value in parts.items()}
        changed = replay_part(record, filled, [record.ops[tensor]], indices)
        if not changed or tensor not in changed:
            return None
        ends.append(numbers(changed[tensor]))
    moved = np.abs(ends[1] - ends[0])
    return np.where(moved > 0, moved, np.inf)


def _assembles(record: RunRecord, tensor: int) -> bool:
    """Whether its op only moves or picks floats, or scales and shifts one tensor of them by constants."""
    parents = record.parents.get(tensor, ())
    if tensor not in record.ops or tensor in record.passed_from or tensor in record.repeated:
        return False
    if any(each not in record.values or record.values[each].quant for each in (tensor, *parents)):
        return False
    if is_discrete(record.values[tensor]) or all(is_discrete(record.values[each]) for each in parents):
        return False
    work = record.work[tensor]
    return work.kinds <= {Kind.GATHER} or (work.primitives <= _AFFINE and len(parents) == 1)


def _peak(array: Array) -> float:
    """A part that is all zeros shows no scale, and is given 1."""
    return float(np.abs(array).max(initial=0, where=np.isfinite(array))) or 1.0
