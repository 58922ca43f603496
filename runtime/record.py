"""A finished run as data: its tensors in the order in which they were made, and how each came about."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from runtime.errors import RunError
from runtime.execute import Step, Stepper
from runtime.grouping import grouped
from runtime.metrics import is_discrete, is_numeric
from runtime.model import Op, Trait
from runtime.primitives.core import Application, Kind, Limits, recording
from runtime.spill import Spill
from runtime.value import Shape, Value, is_float

Tick = Callable[[], None]  # It is called after each step, and may raise to interrupt the run.

DEFAULT_MEMORY = 1 << 30


class Work(NamedTuple):
    """The primitives that an op applied and their kinds, without moves and conversions. No format shows in it."""

    kinds: frozenset[Kind] = frozenset()
    primitives: frozenset[str] = frozenset()


NO_WORK = Work()


@dataclass(eq=False)
class RunRecord:
    """A run by opscope has every field. A run by something else has its values, and whatever else is known."""

    labels: Sequence[str]
    values: Mapping[int, Value]
    parents: Mapping[int, tuple[int, ...]] = field(default_factory=dict)  # of each tensor that depends on the input
    ops: Mapping[int, Op] = field(default_factory=dict)  # the op that made each tensor
    work: Mapping[int, Work] = field(default_factory=dict)
    outputs: tuple[int, ...] = ()  # empty if it is not known which tensors are outputs
    constants: Callable[[int], Value | None] = lambda tensor: None
    aliases: Callable[[int], Sequence[str]] | None = None  # the names that another file may know a tensor by
    stepper: Stepper | None = None  # for a run that can be replayed
    passed_from: Mapping[int, int] = field(default_factory=dict)  # into or out of a subgraph, unchanged
    repeated: frozenset[int] = frozenset()  # written more than once, in a loop
    variables: Mapping[int, Value] = field(default_factory=dict)  # as the run left them
    failure: RunError | None = None  # what ended the run early

    def varies(self, tensor: int) -> bool:
        """Whether it depends on the input's contents. Constants and shapes rightly differ between formats."""
        return tensor in self.parents

    def names(self, tensor: int) -> Sequence[str]:
        return self.aliases(tensor) if self.aliases else (self.labels[tensor],)

    def value_of(self, tensor: int) -> Value | None:
        return self.values.get(tensor) or self.constants(tensor)

    def only_moves(self, tensor: int) -> bool:
        """Whether its op did nothing but move or convert data."""
        return self.work.get(tensor) == NO_WORK

    @property
    def failed_op(self) -> Op | None:
        return self.stepper.model.ops[self.failure.op] if self.stepper and self.failure else None

    @cached_property
    def has_edges(self) -> bool:
        return any(self.parents.values())

    @cached_property
    def named(self) -> Mapping[str, list[int]]:
        return grouped((name, tensor) for tensor in self.values for name in self.names(tensor))

    @cached_property
    def children(self) -> Mapping[int, list[int]]:
        return grouped((parent, tensor) for tensor, parents in self.parents.items() for parent in parents)

    @cached_property
    def position(self) -> Mapping[int, int]:
        return {tensor: place for place, tensor in enumerate(self.values)}

    @cached_property
    def origin(self) -> Mapping[int, int]:
        """The tensor that first held the same numbers, before any reshape, transpose or exact conversion."""
        if self.stepper is None and not self.has_edges:
            return _first_of_equals(self.values)
        origin: dict[int, int] = {}
        for tensor, value in self.values.items():
            source = self.converted_from(tensor)
            copied = source is not None and source in origin and _is_exact(self.values[source], value)
            origin[tensor] = origin[source] if source is not None and copied else tensor
        return origin

    @cached_property
    def copies(self) -> Mapping[int, list[int]]:
        """For each origin, itself and the tensors that hold its numbers again."""
        return grouped((origin, tensor) for tensor, origin in self.origin.items())

    def converted_from(self, tensor: int) -> int | None:
        """The tensor whose elements this one holds in another order or type, if there is one."""
        parents = self.parents.get(tensor, ())
        if len(parents) != 1 or not self.only_moves(tensor) or parents[0] not in self.values:
            return None
        return parents[0] if self.values[parents[0]].size == self.values[tensor].size else None

    def does_nothing(self, tensor: int) -> bool:
        """Whether its op passed its operand on as it was, as Identity does."""
        if (source := self.converted_from(tensor)) is None or self.origin[tensor] != self.origin[source]:
            return False
        before, after = self.values[source], self.values[tensor]
        return (before.dtype, before.layout) == (after.dtype, after.layout) and np.array_equal(
            before.array, after.array
        )

    def ancestors(self, tensors: Iterable[int], through: Callable[[int], bool] = lambda tensor: True) -> set[int]:
        """The tensors, and all that lead to them by way of those that pass `through`. The walk's ends are included."""
        return _reachable(self.parents, tensors, through)

    def descendants(self, tensors: Iterable[int], through: Callable[[int], bool] = lambda tensor: True) -> set[int]:
        return _reachable(self.children, tensors, through)


def _reachable(edges: Mapping[int, Sequence[int]], start: Iterable[int], through: Callable[[int], bool]) -> set[int]:
    """A comparison makes thousands of these short walks. Building a networkx graph would cost more than the run."""
    found = set(start)
    waiting = list(found)
    while waiting:
        fresh = [tensor for tensor in edges.get(waiting.pop(), ()) if tensor not in found]
        found.update(fresh)
        waiting += filter(through, fresh)
    return found


def _first_of_equals(values: Mapping[int, Value]) -> dict[int, int]:
    """A dump has no edges, but it repeats arrays: a hook on a module sees what the hook on its last child saw."""
    origin, firsts = dict[int, int](), dict[tuple[Shape, bytes], int]()
    for tensor, value in values.items():
        array = value.array
        first = firsts.setdefault((array.shape, array.flat[:: array.size // 256 | 1].tobytes()), tensor)
        is_repeat = first != tensor and not value.quant and np.array_equal(values[first].array, array)
        origin[tensor] = first if is_repeat else tensor
    return origin


def _is_exact(source: Value, result: Value) -> bool:
    """Whether a conversion kept every number as it was. Quantising and narrowing do not."""
    if result.quant:
        return result.quant is source.quant or (
            source.quant is not None
            and (source.quant.scale.tolist(), source.quant.zero_point.tolist(), source.dtype)
            == (result.quant.scale.tolist(), result.quant.zero_point.tolist(), result.dtype)
        )
    if source.quant and source.shape == result.shape and is_float(result.dtype):
        # An op may dequantise with another scale than the one that the integers were made with.
        every = slice(None, None, source.size // 64 + 1)
        return source.quant.scale.size > 1 or np.array_equal(
            source.quant.real(source.array.flat[every]), result.array.flat[every]
        )
    if is_float(result.dtype):
        return not is_float(source.dtype) or result.dtype.itemsize >= min(source.dtype.itemsize, 4)
    return is_discrete(source) and (result.dtype.kind != "b" or source.dtype.kind == "b")


def taped(stepper: Stepper) -> Iterator[tuple[Step, list[Application]]]:
    """Each step, with the primitives that it applied."""
    state = stepper.start()
    while stepper.next_op(state) is not None:
        with recording() as tape:
            step = stepper.step(state)
        state = step.state
        yield step, tape


def record_run(stepper: Stepper, tick: Tick = lambda: None, memory: int = DEFAULT_MEMORY) -> RunRecord:
    """Run as far as the model goes. A tensor inside a loop holds its last iteration."""
    recorder, model, failure = _Recorder(stepper, memory), stepper.model, None
    try:
        for step, tape in taped(stepper):
            recorder.add(step, tape)
            tick()
    except RunError as error:
        failure = error
    for index in model.outputs:  # An output may be a constant.
        if index not in recorder.values and (value := stepper.given(index)) and is_numeric(value):
            recorder.values[index] = value
    return RunRecord(
        model.labels,
        recorder.values,
        recorder.parents,
        recorder.ops,
        recorder.work,
        model.outputs,
        stepper.given,
        lambda index: tuple(filter(None, (model.tensors[index].name, *model.tensors[index].aliases))),
        stepper,
        recorder.passed_from,
        frozenset(recorder.repeated),
        recorder.variables,
        failure,
    )


@lru_cache(1024)
def _work_of(primitives: tuple[tuple[str, Kind, Limits | None], ...]) -> Work:
    """A product that has a ReLU fused into it also counts as a clip."""
    computed = {name: kind for name, kind, _ in primitives if kind not in (Kind.MOVE, Kind.CONVERT)}
    if any(kind is Kind.PRODUCT and limits not in (None, (None, None)) for _, kind, limits in primitives):
        computed.setdefault("clip", Kind.PRODUCT)
    return Work(frozenset(computed.values()), frozenset(computed))


class _Recorder:
    def __init__(self, stepper: Stepper, memory: int) -> None:
        self.model, self.variables, self.spill = stepper.model, stepper.variables, Spill(memory)
        self.values = {index: value for index, value in stepper.inputs.items() if is_numeric(value)}
        self.parents: dict[int, tuple[int, ...]] = dict.fromkeys(stepper.inputs, ())
        self.ops: dict[int, Op] = {}
        self.work: dict[int, Work] = {}
        self.passed_from: dict[int, int] = {}
        self.repeated: set[int] = set()
        self._holders = {id(value.data): index for index, value in self.values.items()}

    def add(self, step: Step, tape: list[Application]) -> None:
        op, reads, self.variables = step.op, step.op.reads, step.state.variables
        for graph in op.subgraphs:
            reads += self.model.graphs[graph].outputs
        parents = () if Trait.READS_SHAPE in op.traits else tuple(dict.fromkeys(i for i in reads if i in self.parents))
        work = _work_of(tuple([(each.name, each.kind, each.limits) for each in tape]))
        for tensor, value in step.written.items():
            sources = parents
            if (op.subgraphs or tensor not in op.outputs) and (holder := self._holder(tensor, value)) is not None:
                sources, self.passed_from[tensor] = (holder,) if holder in self.parents else (), holder
            elif op.subgraphs:
                work = Work(frozenset({Kind.OTHER}))
            if self.values.pop(tensor, None) is not None:
                self.repeated.add(tensor)
            if is_numeric(value) and (value.size or tensor in self.model.readers or tensor in self.model.outputs):
                # Only the entry graph's tensors are spilled, since a loop would write its own over and over.
                self.values[tensor] = self.spill.hold(value) if len(step.state.frames) == 1 else value
                self._holders[id(value.data)] = tensor
            if sources or Trait.RANDOM in op.traits:  # A random sample is as good as an input.
                self.parents[tensor] = sources
            self.work[tensor], self.ops[tensor] = NO_WORK if tensor in self.passed_from else work, op

    def _holder(self, tensor: int, value: Value) -> int | None:
        """The tensor that already holds this very array."""
        holder = self._holders.get(id(value.data))
        return holder if holder in self.values and holder != tensor and self.values[holder].data is value.data else None
