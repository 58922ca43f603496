"""What a check has to say, and the view of a run that the checks share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from runtime.execute import Stepper
from runtime.model import Model, Op, Trait
from runtime.primitives.core import Application
from runtime.record import taped
from runtime.value import Value


@dataclass(frozen=True, slots=True)
class Finding:
    kind: str
    tensor: int
    op: Op | None  # None for an input
    reason: str  # reads on from the tensor's name

    def data(self, model: Model) -> dict[str, Any]:
        op = self.op and self.op.name
        return {"tensor": model.labels[self.tensor], "op": op, "kind": self.kind, "reason": self.reason}


@dataclass(frozen=True, slots=True, eq=False)
class Event:
    """One op's run."""

    op: Op
    operands: Mapping[int, Value]  # as they were stored, before any rounding for this op
    results: Mapping[int, Value]
    tape: Sequence[Application]
    varying: frozenset[int]  # the operands whose contents depend on the input's

    @property
    def varies(self) -> bool:
        return bool(self.varying)

    @property
    def work(self) -> set[str]:
        """The primitives that computed, and did not just move data."""
        return {each.name for each in self.tape if each.copies is None}


def events(stepper: Stepper, tick: Callable[[], None]) -> Iterator[Event]:
    varying, before = set(stepper.inputs), stepper.start()
    for step, tape in taped(stepper):
        op = step.op
        found = ((index, stepper.lookup(before, index)) for index in (*op.reads, *op.weights.values()))
        operands = {index: value for index, value in found if value and value.data is not None}
        sources = frozenset(() if Trait.READS_SHAPE in op.traits else varying.intersection(op.reads))
        if sources:
            varying.update(step.written)
        before = step.state
        tick()
        yield Event(op, operands, step.written, tape, sources)
