"""One side of a comparison: its tensors in the order they were made and, for a model, how they came about."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from runtime.errors import RunError
from runtime.execute import Step, Stepper
from runtime.metrics import is_numeric, numbers
from runtime.model import Model, Op, Trait
from runtime.primitives.core import Application, Kind, recording
from runtime.value import Array, Value

K = TypeVar("K")
Tick = Callable[[], None]
Work = frozenset[str]  # the primitives that an op computed with, which are the same in every format

MOVE: Work = frozenset({"move"})


@dataclass(eq=False)
class RunRecord:
    labels: Sequence[str]
    model: Model | None = None  # None for tensors that were read from files
    values: dict[int, Value] = field(default_factory=dict)
    parents: dict[int, tuple[int, ...]] = field(default_factory=dict)  # of the tensors that vary with the input
    work: dict[int, Work] = field(default_factory=dict)
    ops: dict[int, Op] = field(default_factory=dict)
    repeated: set[int] = field(default_factory=set)  # written more than once, in a loop
    failure: RunError | None = None  # what ended the run early
    stepper: Stepper | None = None
    _numbers: dict[int, Array] = field(default_factory=dict)

    def numbers(self, tensor: int) -> Array:
        if tensor not in self._numbers:
            self._numbers[tensor] = numbers(self.values[tensor])
        return self._numbers[tensor]

    def varies(self, tensor: int) -> bool:
        """Whether it depends on the input's contents. Constants and shapes rightly differ between formats."""
        return tensor in self.parents

    def names(self, tensor: int) -> tuple[str, ...]:
        if self.model is None:
            return (self.labels[tensor],)
        declared = self.model.tensors[tensor]
        return tuple(filter(None, (declared.name, *declared.aliases)))

    @cached_property
    def named(self) -> Mapping[str, list[int]]:
        return _grouped((name, tensor) for tensor in self.values for name in self.names(tensor))

    @cached_property
    def children(self) -> Mapping[int, list[int]]:
        return _grouped((parent, tensor) for tensor, parents in self.parents.items() for parent in parents)

    @cached_property
    def position(self) -> Mapping[int, int]:
        return {tensor: place for place, tensor in enumerate(self.values)}

    @cached_property
    def origin(self) -> Mapping[int, int]:
        """The tensor that first held the same elements, before any reshape, transpose or conversion."""
        origin: dict[int, int] = {}
        for tensor, value in self.values.items():
            parents = self.parents.get(tensor, ())
            copied = len(parents) == 1 and parents[0] in origin and self.work[tensor] == MOVE
            origin[tensor] = origin[parents[0]] if copied and self.values[parents[0]].size == value.size else tensor
        return origin

    @cached_property
    def copies(self) -> Mapping[int, list[int]]:
        """For each origin, itself and its rearrangements."""
        return _grouped((origin, tensor) for tensor, origin in self.origin.items())

    def ancestors(self, tensors: Iterable[int], through: Callable[[int], bool]) -> set[int]:
        """The tensors, and all that lead to them by way of those that pass `through`. The walk's ends are included."""
        found = set(tensors)
        waiting = list(found)
        while waiting:
            fresh = [parent for parent in self.parents.get(waiting.pop(), ()) if parent not in found]
            found.update(fresh)
            waiting += filter(through, fresh)
        return found


def _grouped(items: Iterable[tuple[K, int]]) -> dict[K, list[int]]:
    groups: dict[K, list[int]] = {}
    for key, item in items:
        groups.setdefault(key, []).append(item)
    return groups


def taped(stepper: Stepper) -> Iterator[tuple[Step, list[Application]]]:
    """Each step, with the primitives that it applied."""
    state = stepper.start()
    while stepper.next_op(state) is not None:
        with recording() as tape:
            step = stepper.step(state)
        state = step.state
        yield step, tape


def record_run(stepper: Stepper, tick: Tick) -> RunRecord:
    """Run as far as it goes. A tensor inside a loop holds its last iteration."""
    model = stepper.model
    side = RunRecord(model.labels, model, stepper=stepper)
    side.values = {index: value for index, value in stepper.inputs.items() if is_numeric(value)}
    side.parents = dict.fromkeys(stepper.inputs, ())
    holders = {id(value.data): index for index, value in side.values.items()}
    try:
        for step, tape in taped(stepper):
            _note(side, step, tape, holders)
            tick()
    except RunError as error:
        side.failure = error
    return side


def _note(side: RunRecord, step: Step, tape: list[Application], holders: dict[int, int]) -> None:
    op, model = step.op, side.model
    assert model is not None
    reads = (*op.reads, *(tensor for graph in op.subgraphs for tensor in model.graphs[graph].outputs))
    parents = () if Trait.READS_SHAPE in op.traits else tuple(dict.fromkeys(filter(side.varies, reads)))
    work = frozenset(each.name for each in tape if each.kind not in (Kind.MOVE, Kind.CONVERT)) or MOVE
    for tensor, value in step.written.items():
        sources = parents
        if op.subgraphs or tensor not in op.outputs:  # handed into or out of a subgraph, maybe just as it was
            holder = holders.get(id(value.data))
            if holder in side.values and holder != tensor and side.values[holder].data is value.data:
                sources = (holder,) if side.varies(holder) else ()
        if side.values.pop(tensor, None) is not None:
            side.repeated.add(tensor)
        if is_numeric(value) and (value.size or not _is_scratch(model, tensor)):
            side.values[tensor] = value
            holders[id(value.data)] = tensor
        if sources or Trait.RANDOM in op.traits:  # a random sample is as good as an input
            side.parents[tensor] = sources
        side.work[tensor], side.ops[tensor] = work, op


def _is_scratch(model: Model, tensor: int) -> bool:
    return tensor not in model.readers and tensor not in model.outputs
