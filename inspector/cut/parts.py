"""Choosing a part of a model that can run by itself."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import networkx as nx

from runtime.errors import Unsupported, UsageError
from runtime.formats.format import Cut
from runtime.model import Model, Trait
from runtime.value import Array, Value


@dataclass(frozen=True, slots=True)
class Part:
    """Some ops of the entry graph, with the tensors at their border."""

    ops: tuple[int, ...]  # in execution order, with the ops that declare or compute their constants
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    def as_cut(
        self, values: Mapping[int, Value], constants: Mapping[int, Array] | None = None, anonymous: bool = False
    ) -> Cut:
        inputs, outputs = ({index: values[index] for index in side} for side in (self.inputs, self.outputs))
        return Cut(self.ops, inputs, outputs, constants or {}, anonymous)

    def computing_ops(self, model: Model) -> list[int]:
        """Its ops, without those that only name an input or a constant."""
        return [index for index in self.ops if not model.ops[index].declares]

    def stored_tensors(self, model: Model) -> list[int]:
        """The constants and variables that it holds."""
        ops = (model.ops[index] for index in self.ops)
        used = dict.fromkeys(index for op in ops for index in (*op.reads, *op.weights.values()))
        return [index for index in used if model.tensors[index].data and index not in self.inputs]


class Cutter:
    """A part keeps whatever computes its constants. Every other tensor that it reads becomes an input."""

    def __init__(self, model: Model) -> None:
        self.model = model
        ops = list(model.ops_of(model.entry))
        self._producer = {tensor: op.index for op in ops for tensor in op.writes}
        self._position = {op.index: place for place, op in enumerate(ops)}
        self._flow: nx.DiGraph[int] = nx.DiGraph()  # from each operand to each result
        self._flow.add_nodes_from((*model.inputs, *self._producer))
        self._flow.add_edges_from((read, written) for op in ops for read in op.reads for written in op.writes)
        unfixed = (op for op in ops if op.subgraphs or not op.supported or Trait.RANDOM in op.traits)
        self.varying = _reached(self._flow, [*model.inputs, *(tensor for op in unfixed for tensor in op.writes)])

    def between(self, sources: Sequence[int], results: Sequence[int]) -> Part:
        """The ops on the way from `sources` to `results`. Without sources, all that the results need."""
        labels = self.model.labels
        self._check_results(results)
        if not sources:
            return self._part(results, lambda op: True)
        after = self._after(sources)
        for tensor in results:
            if tensor in sources:
                raise UsageError(f"Tensor {labels[tensor]!r} is both the start and the end of the cut.")
            if tensor not in after:
                starts = " or ".join(repr(labels[each]) for each in sources[:3])
                raise UsageError(f"Tensor {labels[tensor]!r} is not computed from {starts}.")
        allowed = {self._producer[tensor] for tensor in after.difference(sources)}
        part = self._part(results, allowed.__contains__, frozenset(sources))
        read = {tensor for index in part.ops for tensor in self.model.ops[index].reads}
        if unused := [tensor for tensor in sources if tensor not in read]:
            raise UsageError(f"No op between the cut's other tensors reads {labels[unused[0]]!r}. Leave it out.")
        return part

    def outputs_after(self, sources: Sequence[int]) -> list[int]:
        """The model's outputs that are computed from these tensors, or all of them if none is."""
        after = self._after(sources).difference(sources)
        return [tensor for tensor in self.model.outputs if tensor in after] or list(self.model.outputs)

    def around(self, ops: Collection[int]) -> Part:
        """The part that consists of these ops. Its outputs are the results that leave them."""
        model = self.model
        working = [model.ops[index] for index in sorted(ops) if not model.ops[index].declares]
        if not working:
            raise UsageError("That is an input or a constant, so there is no op to cut out.")
        outer = [op for op in working if op.index in self._position] or working
        leaving = model.results_of([op.index for op in outer]) or outer[-1].writes
        if not leaving:
            raise Unsupported(f"Op {outer[-1].title} has no result, so a cut of it would show nothing.")
        # An exporter computes a shared constant in the first module that needs it.
        results = [tensor for tensor in leaving if tensor in self.varying] or leaving
        self._check_results(results)
        return self.within(ops, results)

    def within(self, ops: Collection[int], results: Sequence[int]) -> Part:
        """The part that consists of those `ops` that lead to `results`."""
        return self._part(results, {*ops, *(self._producer[tensor] for tensor in results)}.__contains__)

    def above(self, results: Sequence[int], depth: int) -> Part:
        """The ops up to `depth` levels above some results."""
        levels = zip(range(depth), nx.bfs_layers(self._flow.reverse(copy=False), list(results)), strict=False)
        near = (tensor for _, level in levels for tensor in level)
        return self.within({self._producer[tensor] for tensor in near if tensor in self._producer}, results)

    def _after(self, sources: Sequence[int]) -> set[int]:
        return _reached(self._flow, [tensor for tensor in sources if tensor in self._flow])

    def _check_results(self, results: Iterable[int]) -> None:
        model = self.model
        for tensor in results:
            op = model.ops[model.producer[tensor]] if tensor in model.producer else None
            if op is None or op.declares:
                raise UsageError(f"No op computes {model.labels[tensor]!r}, so a cut cannot end there.")
            if op.index not in self._position:
                raise Unsupported(f"Op {op.title} lies in a subgraph, and only the main graph can be cut.")

    def _part(
        self, results: Sequence[int], allowed: Callable[[int], bool], sources: frozenset[int] = frozenset()
    ) -> Part:
        model = self.model

        def is_made_inside(tensor: int) -> bool:
            if tensor in sources or tensor not in self._producer:
                return False
            op = model.ops[self._producer[tensor]]
            return tensor not in self.varying or (allowed(op.index) and not op.declares)

        upstream = nx.subgraph_view(self._flow.reverse(copy=False), filter_edge=lambda made, _: is_made_inside(made))
        kept = {self._producer[tensor] for tensor in _reached(upstream, results) if is_made_inside(tensor)}
        ops = [model.ops[index] for index in sorted(kept, key=self._position.__getitem__)]
        written = {tensor for op in ops for tensor in op.writes}
        read = dict.fromkeys(tensor for op in ops for tensor in op.reads if tensor not in written)
        inputs = [tensor for tensor in read if tensor in self.varying or tensor in sources]
        inputs.sort(key=lambda tensor: model.inputs.index(tensor) if tensor in model.inputs else -1)
        return Part(tuple(op.index for op in ops), tuple(inputs), tuple(dict.fromkeys(results)))


def _reached(graph: nx.DiGraph[int], start: Sequence[int]) -> set[int]:
    return set(chain.from_iterable(nx.bfs_layers(graph, list(start))))
