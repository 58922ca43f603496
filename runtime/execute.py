"""The stepper: a function from one immutable state to the next.

A state holds only the values that a later op will read, so keeping one as a checkpoint costs a reference.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

from runtime.call import adopt, bind_arguments, bind_results, call_op, guarded, read_operand
from runtime.control import Choice, Enter, Jump, Result, Update
from runtime.errors import NotKnownYet, RunError, Unsupported
from runtime.limits import MAX_ITERATIONS, MAX_NESTING
from runtime.model import Model, Op
from runtime.precision import Precision
from runtime.value import Opaque, Value

Iterations: TypeAlias = tuple[tuple[int, int | None], ...]  # each frame's graph and iteration, outermost first
Edits: TypeAlias = Mapping[int, Mapping[Iterations | None, Value]]  # by tensor, then when; None means always
Substitute: TypeAlias = Callable[[int, Value], Value | None]  # None leaves the tensor as it was computed
Shelves: TypeAlias = tuple[Mapping[int, Value], ...]

# Each step copies its frame's values. When thousands are alive at once, they move in such lots to shelves that
# states share.
SHELF = 128


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    graph: int
    position: int  # in the graph's schedule
    values: Mapping[int, Value]
    iteration: int | None = None
    then: Callable[[tuple[Value, ...]], Result] | None = None
    shelves: Shelves = ()  # values that have waited long, newest first


@dataclass(frozen=True, slots=True, eq=False)
class State:
    frames: tuple[Frame, ...]  # outermost first
    variables: Mapping[int, Value] = field(default_factory=dict)
    jumps: Mapping[int, int] = field(default_factory=dict)  # how often each graph was reached by a tail call

    @property
    def iterations(self) -> Iterations:
        return tuple((frame.graph, frame.iteration) for frame in self.frames)


@dataclass(frozen=True, slots=True, eq=False)
class Step:
    """One op run; or a subgraph entered or left, which counts as a step of the op that owns it."""

    op: Op
    written: Mapping[int, Value]  # its results, or the arguments that it passed
    state: State  # afterwards


@dataclass(frozen=True, slots=True)
class Schedule:
    ops: tuple[Op, ...]
    last_used: tuple[tuple[int, ...], ...]  # for each op, the tensors that nothing after it reads


class Stepper:
    def __init__(
        self,
        model: Model,
        inputs: Mapping[int, Value],
        *,
        needed: frozenset[int] | None = None,
        edits: Edits | None = None,
        precision: Precision | None = None,
        variables: Mapping[int, Value] | None = None,
        substitute: Substitute | None = None,
    ) -> None:
        """`variables` is the state that an earlier run left in the model.

        An edit replaces a tensor for everyone. With `substitute`, a step still reports what its op computed, and
        only the later ops read the substitute.
        """
        self.model = model
        self.inputs = {index: adopt(model, index, value) for index, value in inputs.items()}
        self.needed = needed
        self.edits = edits or {}
        self.precision = precision
        self.variables = variables or {}
        self.substitute = substitute
        self._schedules: dict[int, Schedule] = {}
        self._given: dict[int, Value] = {}

    def start(self) -> State:
        return State((Frame(self.model.entry, 0, {}),), self.variables)

    def substituting(self, substitute: Substitute) -> Stepper:
        other = copy(self)
        other.substitute = substitute
        return other

    def steps(self, state: State | None = None) -> Iterator[Step]:
        state = state or self.start()
        while self.op_at(state.frames[-1]) or self.next_op(state):
            step = self.step(state)
            state = step.state
            yield step

    def next_op(self, state: State) -> Op | None:
        """The op that the next step belongs to; None once the run is over."""
        for frame in reversed(state.frames):
            if op := self.op_at(frame):
                return op
        return None

    def op_at(self, frame: Frame) -> Op | None:
        ops = (self._schedules.get(frame.graph) or self.schedule(frame.graph)).ops
        return ops[frame.position] if frame.position < len(ops) else None

    def step(self, state: State) -> Step:
        op = self.op_at(state.frames[-1])
        if op is None:
            caller = self.next_op(state)
            assert caller is not None, "the run is over"
            return _with_numbers(caller, lambda: self._return(state, caller))
        try:
            return _with_numbers(
                op,
                lambda: self._settle(state, op, call_op(self.model, op, partial(self.lookup, state), self.precision)),
            )
        except RunError:
            supplied = {index: value for index in op.writes if (value := self._edit(index, state)) is not None}
            if not supplied:
                raise
            return self._advance(state, op, supplied)

    def lookup(self, state: State, index: int) -> Value | None:
        """What an op would read now; None for a tensor that is not yet computed or no longer needed."""
        for frame in reversed(state.frames):
            if index in frame.values:
                return frame.values[index]
            for shelf in frame.shelves:
                if index in shelf:
                    return shelf[index]
        return state.variables.get(index) or self.given(index)

    def given(self, index: int) -> Value | None:
        """An input or a constant."""
        if index not in self._given:
            original = self.inputs.get(index) or self.model.tensors[index].stored_value()
            if original is None:
                return None
            self._given[index] = self.edits.get(index, {}).get(None, original)
        return self._given[index]

    def schedule(self, graph: int) -> Schedule:
        if graph not in self._schedules:
            chosen = (op for op in self.model.ops_of(graph) if self.needed is None or op.index in self.needed)
            ops = tuple(op for op in chosen if not op.declares)
            seen: set[Any] = {None, *self.model.graphs[graph].outputs}
            last_used: list[tuple[Any, ...]] = []
            for op in reversed(ops):
                last_used.append(tuple({*op.inputs, *op.captures, *op.outputs} - seen))
                seen.update(last_used[-1])
            self._schedules[graph] = Schedule(ops, tuple(reversed(last_used)))
        return self._schedules[graph]

    def _return(self, state: State, op: Op) -> Step:
        *outer, frame = state.frames
        outputs = tuple(
            read_operand(self.model, op, index, self.lookup(state, index), self.precision)
            for index in self.model.graphs[frame.graph].outputs
        )
        return self._settle(replace(state, frames=tuple(outer)), op, frame.then(outputs) if frame.then else outputs)

    def _settle(self, state: State, op: Op, result: Result) -> Step:
        while isinstance(result, Choice):
            result = result.chosen()
        if isinstance(result, Enter):
            return self._enter(state, op, result)
        if isinstance(result, Jump):
            count = state.jumps.get(result.graph, 0)
            rest = State(state.frames[:-1], state.variables, {**state.jumps, result.graph: count + 1})
            return self._enter(rest, op, Enter(result.graph, result.arguments, state.frames[-1].then, count))
        if isinstance(result, Update):
            changed = {index: adopt(self.model, index, value) for index, value in result.variables.items()}
            step = self._settle(replace(state, variables={**state.variables, **changed}), op, result.outputs)
            return replace(step, written={**changed, **step.written})
        written = bind_results(self.model, op, result, self.precision)
        return self._advance(state, op, self._edited(written, state) if self.edits else written)

    def _enter(self, state: State, op: Op, call: Enter) -> Step:
        if len(state.frames) >= MAX_NESTING:
            raise Unsupported(f"subgraphs call each other more than {MAX_NESTING} deep")
        if (call.iteration or 0) >= MAX_ITERATIONS:
            raise Unsupported(f"the loop is still running after {MAX_ITERATIONS:,} iterations")
        frame = Frame(call.graph, 0, {}, call.iteration, call.then)
        inside = replace(state, frames=(*state.frames, frame))
        arguments = self._edited(bind_arguments(self.model, call.graph, call.arguments), inside)
        return Step(
            op, arguments, replace(state, frames=(*state.frames, replace(frame, values=self._passed_on(arguments))))
        )

    def _advance(self, state: State, op: Op, written: dict[int, Value]) -> Step:
        frame, passed = state.frames[-1], self._passed_on(written)
        if len(frame.values) < SHELF:
            values, shelves = {**frame.values, **passed}, frame.shelves
        else:
            values, shelves = dict(passed), (frame.values, *frame.shelves)
        for index in self._schedules[frame.graph].last_used[frame.position]:
            if values.pop(index, None) is None and shelves:
                shelves = _without(shelves, index)
        moved = Frame(frame.graph, frame.position + 1, values, frame.iteration, frame.then, shelves)
        return Step(op, written, State((*state.frames[:-1], moved), state.variables, state.jumps))

    def _passed_on(self, written: dict[int, Value]) -> dict[int, Value]:
        substitute = self.substitute
        return {index: substitute(index, value) or value for index, value in written.items()} if substitute else written

    def _edited(self, written: dict[int, Value], state: State) -> dict[int, Value]:
        return {index: self._edit(index, state) or value for index, value in written.items()}

    def _edit(self, index: int, state: State) -> Value | None:
        edits = self.edits.get(index)
        return (edits.get(state.iterations) or edits.get(None)) if edits else None


def _without(shelves: Shelves, index: int) -> Shelves:
    for place, shelf in enumerate(shelves):
        if index in shelf:
            rest = dict(shelf)
            del rest[index]
            return (*shelves[:place], *[rest] * bool(rest), *shelves[place + 1 :])
    return shelves


def _with_numbers(op: Op, work: Callable[[], Step]) -> Step:
    """In a run, a value without contents can only be a list or a call that was passed off as a tensor."""
    try:
        step = guarded(op, work)
        for value in step.written.values():
            if value.data is None and not isinstance(value, Opaque):
                raise NotKnownYet
    except NotKnownYet:
        cause = "it is given a list or a call where an array is due"
        raise RunError(op.index, f"Op {op.title} cannot run: {cause}.") from None
    return step


def run(model: Model, inputs: Mapping[int, Value], *, precision: Precision | None = None) -> dict[int, Value]:
    """The inputs and every tensor that an op computed. A tensor inside a loop holds its last iteration."""
    stepper = Stepper(model, inputs, precision=precision)
    values = dict(stepper.inputs)
    for step in stepper.steps():
        values.update(step.written)
    return values
