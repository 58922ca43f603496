"""The view of a run that the checks share: each op with its operands, its results and the primitives it applied."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from runtime.execute import State, Stepper
from runtime.model import Op, Trait
from runtime.precision import Precision
from runtime.primitives.core import Application, Kind
from runtime.record import Tick, taped
from runtime.value import Value


@dataclass(frozen=True, slots=True, eq=False)
class OpRun:
    op: Op
    operands: Mapping[int, Value]  # as they were stored, before any rounding for this op
    results: Mapping[int, Value]
    tape: Sequence[Application]
    varying: frozenset[int]  # the operands whose contents depend on the input's
    state: State  # afterwards

    @property
    def varies(self) -> bool:
        return bool(self.varying)

    @property
    def computations(self) -> list[Application]:
        """The primitives that did more than move data."""
        return [each for each in self.tape if each.kind is not Kind.MOVE]

    @property
    def kinds(self) -> set[Kind]:
        return {each.kind for each in self.computations}

    def operands_as_read(self, precision: Precision | None) -> Mapping[int, Value]:
        if precision is None:
            return self.operands
        return {index: precision.rounded(self.op, value) for index, value in self.operands.items()}


def op_runs(stepper: Stepper, tick: Tick) -> Iterator[OpRun]:
    varying, before = {*stepper.inputs, *stepper.variables}, stepper.start()
    for step, tape in taped(stepper):
        op = step.op
        found = ((index, stepper.lookup(before, index)) for index in (*op.reads, *op.weights.values()))
        operands = {index: value for index, value in found if value and value.data is not None}
        sources = frozenset(() if Trait.READS_SHAPE in op.traits else varying.intersection(op.reads))
        if sources:
            varying.update(step.written)
        before = step.state
        tick()
        yield OpRun(op, operands, step.written, tape, sources, step.state)
