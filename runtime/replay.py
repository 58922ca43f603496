"""Running a model again, whole or in part, with some of its tensors replaced."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from runtime.call import ControlFlow, run_op
from runtime.errors import NotKnownYet, RunError
from runtime.execute import Stepper, Substitute
from runtime.metrics import is_numeric
from runtime.model import Op
from runtime.primitives.quantize import quantize, snap
from runtime.record import RunRecord, Tick
from runtime.value import Array, Value, is_float

MAX_REPLAYED_OPS = 256


def replay(stepper: Stepper, substitute: Substitute, tick: Tick) -> dict[int, Value]:
    """What each op computes when the ops after it read substitutes in place of its results."""
    own = dict(stepper.inputs)
    with suppress(RunError):  # The plain run reports an op that cannot run.
        for step in stepper.substituting(substitute).steps():
            own.update(step.written)
            tick()
    return own


def replay_to(record: RunRecord, replaced: Mapping[int, Value], last: Op) -> dict[int, Value]:
    """The results of `last` if earlier tensors held other values. There are none if an op on the way fails."""
    stepper = record.stepper
    assert stepper is not None
    start, between, waiting = min(record.position[each] for each in replaced), dict[int, Op](), list(last.reads)
    while waiting and len(between) < MAX_REPLAYED_OPS:
        index = waiting.pop()
        if index not in between and index not in replaced and record.position.get(index, -1) > start:
            between[index] = record.ops[index]
            waiting += between[index].reads
    changed = dict(replaced)

    def value_of(index: int) -> Value | None:
        return changed.get(index) or record.values.get(index) or stepper.given(index)

    try:
        for op in dict.fromkeys([*(between[each] for each in sorted(between, key=record.position.__getitem__)), last]):
            if not changed.keys().isdisjoint(op.reads):
                changed |= run_op(stepper.model, op, value_of, stepper.precision)
    except (RunError, ControlFlow, NotKnownYet):
        return {}
    return {index: changed[index] for index in last.writes if index in changed and is_numeric(changed[index])}


def like(value: Value, real: Array) -> Value:
    """Real numbers in a value's type, layout and quantisation."""
    if value.quant is None:
        return Value.of(real.astype(value.dtype, copy=False)).with_layout(value.layout)
    source = Value.of(real, np.float32)
    rounded = snap(source, value.quant) if is_float(value.dtype) else quantize(source, value.quant, value.dtype)
    return rounded.with_layout(value.layout)
