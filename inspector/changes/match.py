"""Which op of the new model each op of the old one has become.

The surest evidence is used first:

1. ops that are the same, with all that they are computed from;
2. ops with a weight that occurs once in each model;
3. ops that do the same work in the same place, between ops that are already paired. Convolutions and matrix products
   go first, since no converter folds them away, and they divide the rest into small regions;
4. ops of the same name, after which 3 is tried again.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, cached_property
from itertools import islice
from typing import NamedTuple

import networkx as nx
import numpy as np

from inspector.changes.op_graph import OpGraph
from inspector.compare.match.fingerprint import Fingerprint, fingerprint
from inspector.compare.match.structure import MAX_SOURCES, MAX_VISITED
from inspector.name_matching import match_names, match_rest
from runtime.grouping import grouped
from runtime.metrics import is_numeric, numbers
from runtime.model import Model
from runtime.primitives.core import Kind

MIN_DISTINCTIVE = 4  # elements of a weight that can identify its op
SAME_WEIGHTS = 0.05  # Fingerprints this near are those of one weight, rounded.

Fits = Callable[[int, int], bool]


class _Reach(Enum):
    """Where a candidate may lie, counted from the partner of a paired op before it."""

    NEXT = auto()  # directly after it, as the op itself does
    SAME_DEPTH = auto()  # after as many products as the op itself
    SAME_END = auto()  # directly after it, or further on, if both ops lead to the same pair
    ANY = auto()


def paired_inputs(old: Model, new: Model) -> dict[int, int]:
    """Pair the inputs by name, then by shape, then by order."""
    found = _by_name(old, old.inputs, new, new.inputs)
    match_rest(found, old.inputs, new.inputs, lambda a, b: old.tensors[a].shape == new.tensors[b].shape)
    match_rest(found, old.inputs, new.inputs, lambda *_: len(old.inputs) == len(new.inputs))
    return found


def _by_name(old: Model, tensors: Iterable[int], new: Model, others: Iterable[int]) -> dict[int, int]:
    def names(model: Model, indices: Iterable[int]) -> dict[int, list[str]]:
        return {index: [*model.tensors[index].aliases, model.labels[index]] for index in indices}

    return match_names(names(old, tensors), names(new, others))


class OpMatching:
    """`partner` leads from old nodes to new ones, and `original` back. `inputs` and `outputs` pair tensors."""

    def __init__(self, old: OpGraph, new: OpGraph, inputs: Mapping[int, int]) -> None:
        self.old, self.new, self.inputs = old, new, inputs
        self.same_format = old.model.format == new.model.format
        self.partner: dict[int, int] = {}
        self.original: dict[int, int] = {}
        self._fingerprint = cache(_weight_fingerprint)
        self._pair((old.input_nodes[tensor], new.input_nodes[other]) for tensor, other in inputs.items())
        self.old_identity = old.identities({node: node for node in self.partner})
        self.new_identity = new.identities(self.original)
        self._pair_identical()
        self.outputs = self._paired_outputs()
        self._pair((old.output_nodes[tensor], new.output_nodes[other]) for tensor, other in self.outputs.items())
        self._pair_unique(self._weight_key, self._does_same_work)
        self._follow_graphs()
        count = len(self.partner)
        self._pair_unique(lambda side, index: side.model.ops[index].name or None, self._is_same_kind)
        self._pair_unique(_result_name, self._is_same_kind)
        if len(self.partner) > count:
            self._follow_graphs()

    def is_identical(self, node: int, other: int) -> bool:
        """Whether the two nodes apply the same computation to the same operands."""
        return self.old_identity[node] == self.new_identity[other]

    def paired_duplicate(self, side: OpGraph, node: int) -> int | None:
        """The node if it is paired, or else a paired node that computes the same. Optimisers merge such duplicates."""
        paired, identity = (self.partner, self.old_identity) if side is self.old else (self.original, self.new_identity)
        return node if node in paired else self._paired_by_identity.get((side, identity.get(node)))

    @cached_property
    def _paired_by_identity(self) -> Mapping[tuple[OpGraph, Hashable], int]:
        sides = (self.old, self.old_identity, self.partner), (self.new, self.new_identity, self.original)
        return {(side, identity[node]): node for side, identity, paired in sides for node in identity if node in paired}

    def _pair(self, pairs: Iterable[tuple[int, int]]) -> None:
        for node, other in pairs:
            self.partner[node], self.original[other] = other, node

    def _pair_identical(self) -> None:
        waiting: defaultdict[Hashable, deque[int]] = defaultdict(deque)
        for index in self.new.ops:
            waiting[self.new_identity[index]].append(index)
        self._pair(
            (index, duplicates.popleft()) for index in self.old.ops if (duplicates := waiting[self.old_identity[index]])
        )

    def _paired_outputs(self) -> dict[int, int]:
        old, new = self.old, self.new
        tensors, others = old.model.outputs, new.model.outputs

        def same_source(tensor: int, other: int) -> bool:
            node, new_node = old.source(tensor), new.source(other)
            return node is not None and new_node is not None and self.is_identical(node, new_node)

        def same_size(tensor: int, other: int) -> bool:
            shape, new_shape = old.shape_of(tensor), new.shape_of(other)
            return bool(shape and new_shape and shape.size == new_shape.size)

        found = _by_name(old.model, tensors, new.model, others)
        for fits in (same_source, same_size, lambda *_: len(tensors) == len(others)):
            match_rest(found, tensors, others, fits)
        return found

    def _pair_unique(self, key: Callable[[OpGraph, int], Hashable | None], fits: Fits) -> None:
        old, new = (
            grouped((key(side, index), index) for index in side.ops if index not in paired)
            for side, paired in ((self.old, self.partner), (self.new, self.original))
        )
        for each, found in old.items():
            if each is not None and len(found) == len(new.get(each, ())) == 1 and fits(found[0], new[each][0]):
                self._pair([(found[0], new[each][0])])

    def _weight_key(self, side: OpGraph, index: int) -> Hashable | None:
        """It does not depend on the order of the elements, which differs between formats."""
        found = (
            self._fingerprint(side, index)
            if index in side.main and _weight_size(side, index) >= MIN_DISTINCTIVE
            else None
        )
        return (f"{found[0]:.4g}", *found[2:]) if found and found[2] != found[3] else None

    def _follow_graphs(self) -> None:
        old, new = self.old, self.new

        def landmark(index: int) -> Kind | None:
            return work.landmark if (work := old.work(index)) else None

        passes: list[tuple[Callable[[int], bool], Fits, _Reach]] = [
            (lambda index: landmark(index) is Kind.PRODUCT, self._does_same_work, _Reach.SAME_DEPTH),
            (lambda index: landmark(index) is Kind.PRODUCT, self._does_same_work, _Reach.ANY),
            (lambda index: True, self._is_alike, _Reach.NEXT),
            (lambda index: landmark(index) not in (None, Kind.MOVE), self._is_alike, _Reach.SAME_END),
            (lambda index: True, self._is_alike, _Reach.SAME_END),
            (lambda index: True, self._has_same_type, _Reach.SAME_END),
        ]
        for takes, fits, reach in passes:
            ops = [index for index in old.ops if index not in self.partner and index in old.main and takes(index)]
            self._follow(ops, old.main, new.main, fits, reach)
            self._follow(ops[::-1], old.main.reverse(copy=False), new.main.reverse(copy=False), fits, reach)
        constant = [index for index in reversed(old.ops) if index not in old.main]
        backwards = old.flow.reverse(copy=False), new.flow.reverse(copy=False)
        self._follow(constant, *backwards, self._has_same_type, _Reach.SAME_END)

    def _follow(
        self, ops: Iterable[int], graph: nx.DiGraph[int], other: nx.DiGraph[int], fits: Fits, reach: _Reach
    ) -> None:
        """Pair each op with one that follows from the partners of the nearest paired ops before it."""
        old, new = _Walker(self.old, graph, self.partner), _Walker(self.new, other, self.original)
        for index in (each for each in ops if each not in self.partner):
            detours: dict[int, tuple[int, int, int]] = {}
            for source, wanted in islice(old.paired_around(index, back=True), MAX_SOURCES):
                for node, route in new.walk(self.partner[source]):
                    if reach is _Reach.NEXT and max(route.steps, wanted.steps) > 1:
                        break
                    if node not in self.original and node >= 0 and fits(index, node):
                        detour = abs(route.products - wanted.products), abs(route.steps - wanted.steps), route.steps
                        detours[node] = min(detours.get(node, detour), detour)
            ends = {self.partner[node] for node, _ in old.paired_around(index)} if detours else set()
            ranked = []
            for node, detour in detours.items():
                leads_elsewhere = ends.isdisjoint(each for each, _ in new.paired_around(node))
                if _is_within(reach, detour, leads_elsewhere):
                    gap = self._weight_gap(index, node) if len(detours) > 1 else 0
                    misfit = _weight_size(self.old, index) != _weight_size(self.new, node)
                    mismatches = (
                        gap > SAME_WEIGHTS,
                        detour[0],
                        misfit,
                        not self._has_same_size(index, node),
                        leads_elsewhere,
                    )
                    ranked.append(
                        (mismatches, not self._shares_name(index, node), detour, gap, self.new.position[node], node)
                    )
            if ranked:
                self._pair([(index, min(ranked)[-1])])

    def _does_same_work(self, index: int, other: int) -> bool:
        work, new_work = self.old.work(index), self.new.work(other)
        if work is None or new_work is None:
            return self._has_same_type(index, other)
        if work.landmark is Kind.PRODUCT and new_work.landmark is Kind.PRODUCT:
            sizes = _weight_size(self.old, index), _weight_size(self.new, other)
            if not any(sizes):
                return work.products == new_work.products
            return all(sizes) and (
                sizes[0] == sizes[1] or self._has_same_size(index, other) or self._has_same_type(index, other)
            )
        return work.computes.keys() == new_work.computes.keys() and bool(work.computes or work.moves == new_work.moves)

    def _is_alike(self, index: int, other: int) -> bool:
        if other not in self.new.main or (self.same_format and not self._has_same_type(index, other)):
            return False
        same_operands = self.old.main.in_degree(index) == self.new.main.in_degree(other)
        is_same = same_operands and self._has_same_size(index, other) and self._does_same_work(index, other)
        return is_same and self._has_same_sources(index, other)

    def _has_same_sources(self, index: int, other: int) -> bool:
        """Whether the two ops read paired ops.

        When a residual block is removed, its Add and the next Add follow the same op, and only their other operand
        tells them apart.
        """
        sources = {node for node, _ in _Walker(self.old, self.old.main, self.partner).paired_around(index, back=True)}
        return all(self.original[node] in sources for node in self.new.main.pred[other] if node in self.original)

    def _has_same_type(self, index: int, other: int) -> bool:
        same_type = self.old.model.ops[index].type == self.new.model.ops[other].type
        return same_type and (index in self.old.main) == (other in self.new.main)

    def _is_same_kind(self, index: int, other: int) -> bool:
        computes = index in self.old.main and other in self.new.main
        return self._has_same_type(index, other) or (computes and self._does_same_work(index, other))

    def _has_same_size(self, index: int, other: int) -> bool:
        result, new_result = self.old.result(index), self.new.result(other)
        return result is None or new_result is None or result.size == new_result.size

    def _shares_name(self, index: int, other: int) -> bool:
        names = {self.old.model.ops[index].name, _result_name(self.old, index)} - {"", None}
        return not names.isdisjoint((self.new.model.ops[other].name, _result_name(self.new, other)))

    def _weight_gap(self, index: int, other: int) -> float:
        """From 0 for the same weights to 1 or more for unrelated ones. Weights of another size are the furthest."""
        if _weight_size(self.old, index) != _weight_size(self.new, other):
            return 3.0
        before, after = self._fingerprint(self.old, index), self._fingerprint(self.new, other)
        if before is None or after is None:
            return 0.0
        return float(np.abs(np.subtract(before, after)).max() / (np.abs([before, after]).max() or 1))


def _is_within(reach: _Reach, detour: tuple[int, int, int], leads_elsewhere: bool) -> bool:
    if reach is _Reach.SAME_DEPTH:
        return detour[0] == 0
    return reach is _Reach.ANY or not leads_elsewhere or detour == (0, 0, 1)


class _Distance(NamedTuple):
    products: int  # that lie between the two nodes
    steps: int


@dataclass(frozen=True, slots=True)
class _Walker:
    """Short walks that end at paired nodes. Their bound keeps the whole search linear."""

    side: OpGraph
    graph: nx.DiGraph[int]
    paired: Mapping[int, int]

    def walk(self, start: int, back: bool = False) -> Iterator[tuple[int, _Distance]]:
        """The nodes after one or before it, nearest first."""
        edges, distances = self.graph.pred if back else self.graph.succ, {start: _Distance(0, 0)}

        def onward(node: int) -> Iterator[int]:
            return iter(edges[node] if node == start or node not in self.paired else ())

        steps = nx.generic_bfs_edges(self.graph, start, onward) if start in self.graph else ()
        for node, reached in islice(steps, MAX_VISITED):
            work = self.side.work(node) if node != start and node >= 0 else None
            distances[reached] = _Distance(
                distances[node].products + (work.products if work else 0), distances[node].steps + 1
            )
            yield reached, distances[reached]

    def paired_around(self, start: int, back: bool = False) -> Iterator[tuple[int, _Distance]]:
        return (each for each in self.walk(start, back) if each[0] in self.paired)


def _result_name(side: OpGraph, index: int) -> str | None:
    return next((side.model.tensors[tensor].name or None for tensor in side.model.ops[index].writes), None)


def _weight_size(side: OpGraph, index: int) -> int:
    return shape.size if (shape := side.shape_of(side.weight(index))) else 0


def _weight_fingerprint(side: OpGraph, index: int) -> Fingerprint | None:
    value = None if (tensor := side.weight(index)) is None else side.contents(tensor)
    return fingerprint(numbers(value)) if value and is_numeric(value) else None
