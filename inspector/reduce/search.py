"""The fewest ops that still fail: a part grows around the suspect until it fails, and is then taken apart."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain

import networkx as nx

from inspector.cut.parts import Cutter, Part
from inspector.reduce.symptom import WrongResults
from inspector.reduce.trial import TrialCut, Trials
from runtime.formats.registry import FORMATS
from runtime.graph.view import dataflow
from runtime.model import Op
from runtime.text import plural

Ops = tuple[int, ...]  # in execution order

# On x86, MNN holds int8 with an offset of 128, and does not convert its inputs and outputs. Any part that began or
# ended at such a tensor would be wrong, whatever the fault was.
_MISREAD_AT_THE_BORDER = {"mnn": "int8"}


class PartSearch:
    def __init__(self, trials: Trials) -> None:
        self._trials, self._model = trials, trials.model
        self._cutter = Cutter(self._model)
        self.ops = tuple(op.index for op in self._model.ops_of(self._model.entry) if self._can_be_cut(op))
        self._fails = cache(self._try)

    def smallest(self) -> Part | None:
        """A failing part from which no single op can be removed.

        None if even the largest possible part does not fail.
        """
        self._trials.stage = "looking for a part that fails"
        failing = next(filter(self._fails, self._neighbourhoods()), None)
        return None if failing is None else self._part(self._shrunk(failing))

    def _try(self, ops: Ops) -> bool:
        model, part = self._model, self._part(ops)
        new_border = {*part.inputs, *part.outputs}.difference(model.inputs, model.outputs)
        types = {self._trials.values[index].dtype.name for index in new_border}
        return _MISREAD_AT_THE_BORDER.get(model.format) not in types and self._trials.fails(TrialCut(part))

    def _can_be_cut(self, op: Op) -> bool:
        """Ops that only compute constants come along with their readers."""
        varying, values = self._cutter.varying, self._trials.values
        if op.declares or op.subgraphs or (self._model.inputs and varying.isdisjoint(op.writes)):
            return False
        return any(each in values for each in op.writes) and all(each in values for each in op.reads if each in varying)

    def _neighbourhoods(self) -> Iterator[Ops]:
        """Twice as many ops each time. Planning bugs depend on the ops both before and after the one that is wrong."""
        graph, ops = dataflow(self._model, self._model.entry).to_undirected(as_view=True), set(self.ops)
        suspects = [index for index in self._suspects() if index in graph][:1]
        nearest = [index for index in chain.from_iterable(nx.bfs_layers(graph, suspects)) if index in ops]
        for power in range(len(nearest).bit_length()):
            chosen = set(nearest[: 1 << power])
            yield tuple(index for index in self.ops if index in chosen)
        if self.ops:
            yield self.ops

    def _suspects(self) -> Sequence[int]:
        model, original = self._model, self._trials.original
        if isinstance(original, WrongResults):
            fault = original.run.localized(lambda: None).fault
            return [model.producer[fault.tensor]] if fault and fault.tensor in model.producer else []
        return [bug.op for bug in FORMATS[model.format].harmful_bugs(model, self._trials.values)]

    def _shrunk(self, ops: Ops) -> Ops:
        """Take out half of the ops at a time, then a quarter, and so on until no single one can go."""
        size = len(ops) // 2
        while size and len(ops) > 1:
            before = ops
            for start in reversed(range(0, len(ops), size)):
                self._trials.stage = f"the fault shows in {plural(len(ops), 'op')}"
                if (rest := ops[:start] + ops[start + size :]) and self._fails(rest):
                    ops = rest
            size = max(min(size, len(ops)) // 2, ops != before)
        return ops

    def _part(self, ops: Ops) -> Part:
        """A result that stays inside is an output only if the model has it as one, since outputs prevent fusion."""
        model, values = self._model, self._trials.values
        read = {tensor for index in ops for tensor in model.ops[index].reads}
        results = []
        for op in map(model.ops.__getitem__, ops):
            writes = [each for each in op.writes if each in values]
            leaving = [each for each in writes if each in model.outputs or (each in model.readers and each not in read)]
            results += leaving or ([] if read.intersection(op.writes) else writes[:1])
        return self._cutter.within(ops, results)
