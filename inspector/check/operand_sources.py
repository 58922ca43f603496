"""Follow a bad operand back to the input or weight behind it.

The search starts at one bad element. At each primitive it goes on to the operand element that has the same symptom,
and it ends at a tensor that no op wrote, or at the op where the symptom begins.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from inspector.check.finding import Finding, OperandOrigin
from inspector.check.nonfinite import bad_elements, blocks_read, first_index, is_finite
from inspector.check.op_runs import OpRun, op_runs
from runtime.call import run_op
from runtime.execute import Stepper
from runtime.graph.view import dataflow
from runtime.metrics import is_numeric, numbers
from runtime.model import Model
from runtime.primitives.core import Application, Kind, recording
from runtime.record import Tick
from runtime.text import show_number
from runtime.value import Array, Shape, Value, is_float

LARGE = 16.0  # a magnitude below this explains no overflow
MAX_NAMED = 3


class Symptom(Enum):
    NONFINITE = auto()
    ZERO = auto()
    NEGATIVE = auto()
    LARGE = auto()


@dataclass(frozen=True, slots=True)
class Element:
    value: Value
    index: Shape
    symptom: Symptom

    @property
    def number(self) -> float:
        return float(self.value.real[self.index])


def find_origin(stepper: Stepper, fault: Finding, tick: Tick) -> OperandOrigin | None:
    """This runs the model again up to the fault, and keeps what each op read."""
    assert fault.tensor is not None
    history, tensor = [], fault.tensor
    for run in op_runs(stepper, tick):
        history.append(run)
        if tensor in run.results and not is_finite(run.results[tensor]):
            break
    else:
        return None
    value = run.results[tensor]
    element = Element(value, first_index(bad_elements(value.array)[1]), Symptom.NONFINITE)
    for run in reversed(history):
        if tensor in run.results and run.results[tensor].data is element.value.data:
            if (operand := _operand_behind(stepper, run, tensor, element)) is None:
                return _begins_at(stepper, run, tensor, element)
            tensor, element = operand
    return _source(stepper.model, tensor, element)


def _operand_behind(stepper: Stepper, run: OpRun, tensor: int, element: Element) -> tuple[int, Element] | None:
    op, model = run.op, stepper.model
    operands = run.operands_as_read(stepper.precision)
    tape: Sequence[Application] = ()
    value = element.value
    if not op.subgraphs and tensor in op.writes and operands.keys() >= {*op.reads, *op.weights.values()}:
        with recording() as tape:  # The operands are rounded already, so that the tape holds these very arrays.
            value = run_op(model, op, operands.get)[tensor]
    is_overflow = element.symptom is Symptom.NONFINITE and np.isfinite(value.real[element.index])
    found: Element | None = Element(value, element.index, Symptom.LARGE if is_overflow else element.symptom)
    for application in reversed(tape):
        if found and application.result.data is found.value.data and application.result.shape == found.value.shape:
            found = _element_behind(application, found)
    for index, operand in operands.items():
        if found and operand.data is found.value.data and operand.shape == found.value.shape:
            return index, Element(run.operands[index], found.index, found.symptom)
    return None


def _element_behind(application: Application, element: Element) -> Element | None:
    if application.kind is Kind.GATHER:
        table = application.operands[0]
        same = numbers(table) == element.number if element.number == element.number else np.isnan(numbers(table))
        return Element(table, first_index(same), element.symptom) if same.any() else None
    blocks = zip(application.operands, blocks_read(application, element.index), strict=False)
    read = [
        (operand, block, np.asarray(operand.real[block], np.float64))
        for operand, block in blocks
        if block is not None and is_numeric(operand) and operand.dtype.kind != "b" and operand.array[block].size
    ]
    for symptom in _possible_causes(application, element):
        scored = [(_severity(symptom, part), operand, block) for operand, block, part in read]
        if symptom is Symptom.ZERO and element.symptom is Symptom.NONFINITE:
            scored.reverse()  # The divisor comes last.
        if scored and (worst := max(scored, key=lambda each: each[0].max()))[0].max() > 0:
            severity, operand, block = worst
            index = tuple(span.start + offset for span, offset in zip(block, first_index(severity), strict=True))
            return Element(operand, index, symptom)
    return None


def _possible_causes(application: Application, element: Element) -> tuple[Symptom, ...]:
    """The symptoms of an operand that would explain the result's, likeliest first."""
    if element.symptom is Symptom.NONFINITE:
        if application.kind is not Kind.ELEMENTWISE:
            return Symptom.NONFINITE, Symptom.LARGE
        return Symptom.NONFINITE, Symptom.ZERO, *[Symptom.NEGATIVE] * bool(np.isnan(element.number)), Symptom.LARGE
    if element.symptom is Symptom.NEGATIVE and application.kind is Kind.PRODUCT:
        return ()  # Some operand of a product is always negative.
    return (element.symptom,)


def _severity(symptom: Symptom, part: Array) -> Array:
    """For each element of a block that was read, how far it shows the symptom; 0 where it does not."""
    if symptom is Symptom.NONFINITE:
        return np.asarray(np.isnan(part) * 2 + np.isinf(part))
    if symptom is Symptom.ZERO:
        return np.full(part.shape, not part.any())
    excess = -part if symptom is Symptom.NEGATIVE else np.abs(part) - LARGE
    return np.asarray(np.where(np.isfinite(excess), excess, 0).clip(0))


def _source(model: Model, tensor: int, element: Element) -> OperandOrigin | None:
    if tensor not in model.inputs and model.tensors[tensor].data is None:
        return None
    array, place = numbers(element.value), f" at {list(element.index)}" * (element.value.size > 1)
    if element.symptom is Symptom.ZERO and array.size > 1 and not array.any():
        what = "is all zeros"
    elif element.symptom is Symptom.ZERO and (zeros := array.size - np.count_nonzero(array)) > 1:
        what = f"is 0{place} and in {zeros - 1:,} more of its {array.size:,} elements"
    else:
        what = f"is {show_number(element.number, 6)}{place}"
    return OperandOrigin((tensor,), f"That comes from {_named(model, tensor)}, which {what}.")


def _begins_at(stepper: Stepper, run: OpRun, tensor: int, element: Element) -> OperandOrigin | None:
    """No operand of this op has the symptom, so name its own weights and the inputs that lead to it."""
    import networkx as nx  # It is slow to import, and a run without a fault does not need it.

    model, op = stepper.model, run.op
    upstream = (model.ops[index] for index in (op.index, *nx.ancestors(dataflow(model), op.index)))
    read = {index for each in upstream for index in each.reads}
    sources: Mapping[int, Value] = {
        **{index: value for index, value in stepper.inputs.items() if index in read and is_numeric(value)},
        **{
            index: value
            for index, value in run.operands.items()
            if model.tensors[index].data is not None and is_float(value.dtype)
        },
    }
    named = [f"{_named(model, index)} ({_range(value)})" for index, value in list(sources.items())[:MAX_NAMED]]
    more = f" and {len(sources) - MAX_NAMED:,} more" * (len(sources) > MAX_NAMED)
    if element.symptom is Symptom.NONFINITE:
        return OperandOrigin(tuple(sources), f"The op depends on {' and '.join(named)}{more}.") if named else None
    start = {Symptom.ZERO: "The zero", Symptom.NEGATIVE: "The negative value", Symptom.LARGE: "The large value"}
    depends = f", which depends on {' and '.join(named)}{more}" if named else ""
    return OperandOrigin(tuple(sources), f"{start[element.symptom]} first appears in op {op.title}{depends}.")


def _named(model: Model, tensor: int) -> str:
    return f"the {'input' if tensor in model.inputs else 'weight'} {model.labels[tensor]!r}"


def _range(value: Value) -> str:
    if not value.size:
        return "empty"
    low, high = (show_number(each.item()) for each in (value.real.min(), value.real.max()))
    return f"{low} to {high}" if low != high else low if value.size == 1 else f"all {low}"
