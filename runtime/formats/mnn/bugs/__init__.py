"""Where MNN 3.6.1 on a CPU departs from what the ops of a model mean. Each condition is tested on the engine."""

from collections.abc import Iterator, Mapping

from runtime.call import guarded
from runtime.errors import NotKnownYet, RunError
from runtime.formats.format import EngineBug
from runtime.formats.mnn.bugs import attention, clamps, kernels
from runtime.formats.mnn.bugs.planning import planning_bugs
from runtime.graph.view import ops_needed
from runtime.model import Model, Op
from runtime.value import Value

_RULES = attention.RULES | kernels.RULES


def engine_bugs(model: Model, values: Mapping[int, Value]) -> list[EngineBug]:
    found = [*planning_bugs(model, values)]
    for op in model.ops:
        if op.supported and (op.type in _RULES or op.type in clamps.RULES):
            found += _of_op(model, op, values)
    needed = ops_needed(model, model.outputs) if found else frozenset()  # MNN does not run the other ops.
    return sorted((bug for bug in found if bug.op in needed), key=lambda bug: bug.op)


def _of_op(model: Model, op: Op, values: Mapping[int, Value]) -> Iterator[EngineBug]:
    inputs = tuple(values.get(index) or model.tensors[index].stored_value() for index in op.reads)
    if None in inputs:
        return
    harmless = op.type in clamps.RULES
    rule = (clamps.RULES if harmless else _RULES)[op.type]
    try:
        messages = guarded(op, lambda: list(rule(op, *inputs)))
    except (RunError, NotKnownYet):  # The op is malformed, which a run reports, or the rule needs unknown contents.
        return
    yield from (EngineBug(op.index, message, harmless) for message in messages)
