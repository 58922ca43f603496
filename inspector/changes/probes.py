"""Comparing two ops of different formats by what they make of one test pattern.

Formats spell a Resize's coordinates, a pad's mode or an activation's slope in attributes that do not correspond.
"""

import numpy as np

from inspector.changes.op_graph import OpGraph
from runtime.call import ControlFlow, run_op
from runtime.errors import NotKnownYet, OpscopeError
from runtime.metrics import measure, numbers
from runtime.primitives.core import Kind
from runtime.value import Array, Layout, Value

MAX_ELEMENTS = 1 << 22  # of an operand or a result that is worth computing
TOLERANCE = 1e-3


def gives_other_results(old: OpGraph, index: int, new: OpGraph, other: int) -> bool:
    """For two ops that do the same kind of work on one float tensor. It is False if they cannot be compared."""
    work, new_work = old.work(index), new.work(other)
    if work is None or new_work is None or work.products or Kind.RANDOM in (work.landmark, new_work.landmark):
        return False
    if work.computes != new_work.computes and Kind.RESIZE not in (work.landmark, new_work.landmark):
        return False
    (before, after), errors = (_operand(old, index), _operand(new, other)), []
    if before is None or after is None:
        return False
    pattern = np.random.default_rng(0).standard_normal(before[1].shape, np.float32)
    want = _result(old, index, before, pattern)
    for order in _orders(before[1], after[1]):
        got = _result(new, other, after, pattern.transpose(order))
        if got is not None and want is not None and want.ndim == len(order):
            # A layout's name can be wrong, so a result may also keep the order of its axes.
            fitting = (each for each in (want.transpose(order), want) if each.shape == got.shape)
            errors += [measure(got, each).error for each in fitting]
    return min(errors, default=0) > TOLERANCE


def _operand(side: OpGraph, index: int) -> tuple[int, Value] | None:
    """The one tensor of floats that an op reads, if the contents of all others are known."""
    values = {each: side.shape_of(each) for each in side.model.ops[index].reads if side.contents(each) is None}
    if len(values) != 1:
        return None
    (tensor, value), result = values.popitem(), side.result(index)
    if value is None or result is None or max(value.size, result.size) > MAX_ELEMENTS:
        return None
    return (tensor, value) if all(each.dtype == np.float32 and not each.quant for each in (value, result)) else None


def _orders(before: Value, after: Value) -> list[tuple[int, ...]]:
    """The transpositions of one operand that could give the other."""
    orders = [tuple(range(before.rank))]
    if before.rank == 4 and (before.layout is Layout.NHWC) != (after.layout is Layout.NHWC):
        orders.append((0, 2, 3, 1) if after.layout is Layout.NHWC else (0, 3, 1, 2))
    return [order for order in orders if tuple(before.shape[axis] for axis in order) == after.shape]


def _result(side: OpGraph, index: int, operand: tuple[int, Value], pattern: Array) -> Array | None:
    op, value = side.model.ops[index], Value.of(pattern).with_layout(operand[1].layout)
    try:
        results = run_op(side.model, op, lambda each: value if each == operand[0] else side.contents(each))
    except (OpscopeError, NotKnownYet, ControlFlow):
        return None
    return numbers(results[op.writes[0]])
