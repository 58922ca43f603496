"""One pass over a model on shapes alone, down every way that a run could take.

A tensor is missing from a scope where a run would have stopped before it, which says nothing about its shape.
It is UNSHAPED where a run would give it a shape that cannot be foreseen.
"""

from __future__ import annotations

from collections import ChainMap, defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import TypeAlias, cast

from runtime.call import adopt, bind_arguments, bind_results, call_op, guarded
from runtime.control import Choice, Closure, Enter, Jump, Result, Update
from runtime.errors import NotKnownYet, RunError, Unsupported
from runtime.graph.inferred import UNKNOWN, UNSHAPED, Inference, Inferred, common
from runtime.graph.unbounded_loops import Visits
from runtime.limits import MAX_NESTING
from runtime.model import Model, Op
from runtime.value import Opaque, Shape, Value

MAX_WORK = 20_000  # ops inferred in loops and repeated calls, beyond the model's own count

Scope: TypeAlias = ChainMap[int, Value]
Outcome: TypeAlias = Value | Sequence[Value | None]
Jumps: TypeAlias = deque[tuple[Jump, bool]]  # each with whether it was a guess


class ShapePass:
    def __init__(self, model: Model, given: Mapping[int, Value]) -> None:
        self.found = Inference()
        self._model = model
        self._given = {index: adopt(model, index, value) for index, value in given.items()}
        self._work_left = 2 * len(model.ops) + MAX_WORK
        self._entered: set[int] = set()
        self._forgotten: set[int] = set()
        self._guesses = 0  # how many of the calls under way might never be made
        self._as_declared = all(i in given and given[i].shape == model.tensors[i].shape for i in model.inputs)
        stored = {tensor.index: value for tensor in model.tensors if (value := tensor.stored_value())}
        variables = {index: value.without_data() for index, value in stored.items() if model.tensors[index].variable}
        self._outermost = {**dict.fromkeys(model.inputs, UNSHAPED), **stored, **variables, **self._given}
        self._note(self._outermost)
        self._call(model.entry, {}, ChainMap(self._outermost), guess=False)

    @property
    def exhausted(self) -> bool:
        return self._work_left < 0

    def _call(self, graph: int, arguments: Mapping[int, Value], outer: Scope, guess: bool) -> list[tuple[Value, ...]]:
        """A graph's outputs by each way through its tail calls, which wait on a work list."""
        jumps: Jumps = deque()
        visits: dict[int, Visits] = defaultdict(Visits)
        ways = [self._graph(graph, arguments, outer, jumps, guess)]
        while jumps:
            jump, guessed = jumps.popleft()
            guess |= guessed
            admitted = visits[jump.graph].admit(jump.arguments) if guessed or self.exhausted else jump.arguments
            if admitted is not None:
                ways.append(self._graph(jump.graph, self._bound(jump.graph, admitted), outer, jumps, guess))
        return [outputs for outputs in ways if outputs is not None]

    def _graph(
        self, index: int, arguments: Mapping[int, Value], outer: Scope, jumps: Jumps, guess: bool
    ) -> tuple[Value, ...] | None:
        """Its outputs, unless it fails or jumps on."""
        graph, scope = self._model.graphs[index], outer.new_child(dict(arguments))
        self._note(arguments)
        self._entered.add(index)
        self._work_left -= 1 + len(graph.ops)
        self._guesses += guess
        results: Mapping[int, Inferred] = {}
        for op in self._model.ops_of(index):
            results = {} if op.declares else self._op(op, scope, jumps)
            for tensor in op.writes:
                if seen := Inferred.of(self._given[tensor]) if tensor in self._given else results.get(tensor):
                    scope[tensor] = seen.value or UNSHAPED
                    self._see(tensor, seen)
        self._guesses -= guess
        if graph.tail_calls and results:  # its last op leads somewhere, but it is unknown where
            self._forget(set(range(len(self._model.graphs))) - {self._model.entry})
            return (UNSHAPED,) * len(graph.outputs)
        if graph.tail_calls or not all(tensor in scope for tensor in graph.outputs):
            return None
        return tuple(scope[tensor] for tensor in graph.outputs)

    def _op(self, op: Op, scope: Scope, jumps: Jumps) -> Mapping[int, Inferred]:
        if not op.supported:
            self._forget(op.subgraphs)
            return {index: self._declared(index, scope) for index in op.writes}
        inputs = tuple(None if index is None else scope.get(index) for index in op.inputs)
        if inputs.count(None) > op.inputs.count(None):
            return {}
        blind = UNSHAPED in inputs or UNSHAPED in map(scope.get, op.weights.values())
        try:
            if not blind or op.subgraphs or any(isinstance(value, Closure) for value in inputs):
                return guarded(op, lambda: self._results(op, scope, jumps))
        except RunError as error:
            if not blind and not self._guesses:
                self.found.errors.setdefault(op.index, error)
            if not blind and not op.subgraphs and not isinstance(error.__cause__, Unsupported):
                return {}
        except NotKnownYet:
            pass
        self._forget(op.subgraphs)
        return dict.fromkeys(op.writes, UNKNOWN)

    def _results(self, op: Op, scope: Scope, jumps: Jumps) -> Mapping[int, Inferred]:
        result = call_op(self._model, op, scope.get)
        outcomes = [result] if isinstance(result, Value) else self._follow(result, scope, jumps)
        ways = [bind_results(self._model, op, _shaped(outcome)) for outcome in outcomes]
        return {i: reduce(Inferred.join, [Inferred.of(way.get(i)) for way in ways]) for i in op.writes if ways}

    def _follow(self, first: Result, scope: Scope, jumps: Jumps) -> list[Outcome]:
        """An op's results by each way through its subgraphs."""
        pending: deque[tuple[Result, bool]] = deque([(first, False)])
        outcomes: list[Outcome] = []
        # A loop can gather results that its arguments do not show, so it gets another iteration with the same ones.
        visits: dict[int, Visits] = defaultdict(lambda: Visits(repeats=1))
        while pending:
            result, guessed = pending.popleft()
            if isinstance(result, Choice) and result.selector.data is None:
                pending.extend((option(), True) for option in result.options)
            elif isinstance(result, Choice):
                pending.append((result.chosen(), guessed))
            elif isinstance(result, Jump):
                self._bound(result.graph, result.arguments)  # a wrong count is this op's fault
                jumps.append((result, guessed))
            elif isinstance(result, Enter):
                arguments = visits[result.graph].admit(result.arguments) if guessed else result.arguments
                ways = [] if arguments is None else self._enter(result.graph, arguments, scope, bool(visits))
                pending.extend((result.then(outputs) if result.then else outputs, False) for outputs in ways)
            elif isinstance(result, Update):
                self._assign(result.variables)
                outcomes.append(result.outputs)
            else:
                outcomes.append(result)
        return outcomes

    def _enter(self, graph: int, arguments: Sequence[Value], scope: Scope, guess: bool) -> list[tuple[Value, ...]]:
        if len(scope.maps) > MAX_NESTING or (self.exhausted and graph in self._entered):
            raise NotKnownYet
        return self._call(graph, self._bound(graph, arguments), scope, guess)

    def _bound(self, graph: int, arguments: Sequence[Value]) -> dict[int, Value]:
        stand_in = Opaque()
        bound = bind_arguments(self._model, graph, [stand_in if each is UNSHAPED else each for each in arguments])
        return {index: UNSHAPED if value is stand_in else value for index, value in bound.items()}

    def _assign(self, variables: Mapping[int, Value]) -> None:
        """A variable keeps its shape only if every assignment so far agrees on it."""
        self._note({index: value.without_data() for index, value in variables.items()})
        for index, value in variables.items():
            self._outermost[index] = common(self._outermost.get(index, value), value).without_data()

    def _forget(self, graphs: Iterable[int]) -> None:
        """The visits that were not made could have had any shapes."""
        waiting = list(graphs)
        while waiting:
            if (graph := waiting.pop()) not in self._forgotten:
                self._forgotten.add(graph)
                ops = [op for op in self._model.ops_of(graph) if not op.declares]
                computed = (*self._model.graphs[graph].inputs, *(index for op in ops for index in op.writes))
                self._note(dict.fromkeys(computed, UNSHAPED))
                waiting += (inner for op in ops for inner in op.subgraphs)

    def _declared(self, index: int, scope: Scope) -> Inferred:
        """The file's word for what an unknown op gives. It holds only at the stored input sizes, and not in a loop."""
        tensor, model = self._model.tensors[index], self._model
        in_entry = len(scope.maps) == 2 and model.graph_of.get(model.producer[index]) == model.entry
        if not (self._as_declared and in_entry) or tensor.shape is None or tensor.dtype is None:
            return UNKNOWN
        if None in tensor.shape:
            return Inferred(tensor.shape, tensor.dtype, tensor.layout)
        return Inferred.of(adopt(model, index, Value(cast(Shape, tensor.shape), tensor.dtype)))

    def _note(self, values: Mapping[int, Value]) -> None:
        for index, value in values.items():
            self._see(index, Inferred.of(value))

    def _see(self, index: int, seen: Inferred) -> None:
        tensors = self.found.tensors
        tensors[index] = tensors[index].join(seen) if index in tensors else seen


def _shaped(outcome: Outcome) -> list[Value | None]:
    return [None if value is UNSHAPED else value for value in ([outcome] if isinstance(outcome, Value) else outcome)]
