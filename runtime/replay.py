"""Running a part of a recorded run again, with some of its tensors replaced."""

from collections.abc import Container, Iterable, Mapping, Sequence

import numpy as np

from runtime.call import ControlFlow, run_op
from runtime.errors import NotKnownYet, RunError
from runtime.metrics import is_numeric
from runtime.model import Op
from runtime.primitives.quantize import quantize, snap
from runtime.record import RunRecord
from runtime.value import Array, Value, is_float


def replay_part(
    record: RunRecord, replaced: Mapping[int, Value], goals: Iterable[Op], unchanged: Container[int] = ()
) -> dict[int, Value] | None:
    """The tensors that change on the way to some ops when earlier tensors are replaced, with the replacements.

    Tensors in `unchanged` keep their recorded values. The answer is None if an op on the way cannot run.
    """
    if (stepper := record.stepper) is None:
        return None
    position, start = record.position, min(map(record.position.__getitem__, replaced))
    goals = list(goals)
    between: set[int] = set()
    waiting = [tensor for op in goals for tensor in op.reads]
    while waiting:
        tensor = waiting.pop()
        if not (tensor in between or tensor in replaced or tensor in unchanged) and position.get(tensor, -1) > start:
            between.add(tensor)
            waiting += [record.passed_from[tensor]] if tensor in record.passed_from else _reads(record, tensor)
    changed = dict(replaced)

    def value_of(tensor: int) -> Value | None:
        if stepper.model.tensors[tensor].variable:  # The record holds what the run left in it.
            return stepper.variables.get(tensor) or stepper.given(tensor)
        return changed.get(tensor) or record.value_of(tensor)

    def run(op: Op) -> None:
        if not changed.keys().isdisjoint(op.reads) and changed.keys().isdisjoint(op.writes):
            changed.update(run_op(stepper.model, op, value_of, stepper.precision))

    try:
        for tensor in sorted(between, key=position.__getitem__):
            if tensor in record.passed_from:
                changed |= {tensor: changed[source]} if (source := record.passed_from[tensor]) in changed else {}
            elif tensor in record.ops:
                run(record.ops[tensor])
        for op in goals:
            run(op)
    except (RunError, ControlFlow, NotKnownYet):
        return None
    return {tensor: value for tensor, value in changed.items() if is_numeric(value)}


def _reads(record: RunRecord, tensor: int) -> Sequence[int]:
    return record.ops[tensor].reads if tensor in record.ops else ()


def like(value: Value, real: Array) -> Value:
    """A value that holds these real numbers, in the type, layout and quantisation of `value`."""
    if value.quant is None:
        return Value.of(real.astype(value.dtype, copy=False)).with_layout(value.layout)
    source = Value.of(real, np.float32)
    rounded = snap(source, value.quant) if is_float(value.dtype) else quantize(source, value.quant, value.dtype)
    return rounded.with_layout(value.layout)
