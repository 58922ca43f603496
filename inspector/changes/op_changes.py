"""From pairs of ops to what happened: which were changed, fused, split, replaced, added or removed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any

import networkx as nx

from inspector.changes.details import GAINS_CONSTANT, GAINS_OPERAND, Detail, details_of
from inspector.changes.match import OpMatching
from inspector.changes.op_graph import OpGraph
from inspector.changes.probes import gives_other_results
from inspector.compare.match.structure import LINEAR, MAX_CHAIN
from runtime.graph.weights import is_weight
from runtime.grouping import grouped
from runtime.primitives.core import Kind
from runtime.primitives.elementwise import UNARY
from runtime.value import is_float

_ROUNDING = 0.02  # A weight that is no further off has been quantised, and not scaled.
_QUANTISING = {"abs", "sign", "floor", "ceil", "trunc", "round_even", "round_away"}  # as some ops do on the way
_ACTIVATIONS = frozenset({*UNARY, "clip"} - LINEAR - _QUANTISING)


class ChangeKind(StrEnum):
    CHANGED = auto()
    FUSED = auto()  # The first old op has taken in the others.
    SPLIT = auto()
    REPLACED = auto()  # by other ops in the same place
    REMOVED = auto()
    ADDED = auto()


@dataclass(frozen=True, slots=True)
class Change:
    """What happened to some ops.

    If they were changed, fused or split, the first old op and the first new op are partners.
    """

    kind: ChangeKind
    old: Sequence[int]
    new: Sequence[int]
    details: Sequence[Detail] = ()

    @property
    def has_partners(self) -> bool:
        return self.kind in (ChangeKind.CHANGED, ChangeKind.FUSED, ChangeKind.SPLIT)


def op_changes(matching: OpMatching) -> list[Change]:
    old, new = matching.old, matching.new
    # Each op that belongs to a pair, with the position of that pair in the old model.
    old_places = {node: old.position[node] for node in matching.partner}
    new_places = {other: old.position[node] for node, other in matching.partner.items()}
    changes = []
    for index in (each for each in old.ops if each in matching.partner):
        other = matching.partner[index]
        details = list(details_of(matching, index, other))
        fused, split = list[int](), list[int]()
        if index in old.main and other in new.main and not matching.is_identical(index, other):
            has_new_weights = any((each.error or 0) > _ROUNDING for each in details)
            scaled = has_new_weights or _weight_count(old, index) != _weight_count(new, other)
            fused = _fused_neighbours(old, index, new, other, old_places, scaled)
            split = [] if fused else _fused_neighbours(new, other, old, index, new_places, scaled)
            if any(_scales(side, ops) for side, ops in ((old, fused), (new, split))):  # New weights go without saying.
                details = [each for each in details if each.error is None and each.topic != GAINS_CONSTANT]
            details = [each for each in details if not (fused and each.topic == GAINS_OPERAND)]
            details += _activations(matching, [index, *fused], [other, *split])
            if not (matching.same_format or fused or split or details) and gives_other_results(old, index, new, other):
                details.append(Detail(text := "gives other results for the same operand", text))
        old_places |= dict.fromkeys(fused, old.position[index])
        new_places |= dict.fromkeys(split, old.position[index])
        retyped = matching.same_format and _type_of(old, index) != _type_of(new, other)
        if fused or split or details or retyped:
            kind = ChangeKind.FUSED if fused else ChangeKind.SPLIT if split else ChangeKind.CHANGED
            changes.append(Change(kind, [index, *fused], [other, *split], details))
    return [*changes, *_unpaired(old, old_places, new, new_places)]


def _type_of(side: OpGraph, index: int) -> tuple[str, str]:
    return side.model.ops[index].type, side.model.ops[index].variant


def _fused_neighbours(
    side: OpGraph, index: int, other_side: OpGraph, other: int, placed: Mapping[int, int], scaled: bool
) -> list[int]:
    """The unpaired neighbours of an op whose work its partner now does.

    With `scaled`, scales and shifts may have been folded into the partner's weights.
    """
    work, partner_work = side.work(index), other_side.work(other)
    if work is None or partner_work is None:
        return []
    gained = partner_work.computes - work.computes
    operands = other_side.main.in_degree(other) - side.main.in_degree(index)
    result = other_side.result(other)
    if result and not is_float(result.dtype):  # Its products and sums requantise the result.
        gained = Counter({name: count for name, count in gained.items() if name not in LINEAR})
    found = []
    for neighbours, folds in ((side.main.succ, scaled and work.landmark is Kind.PRODUCT), (side.main.pred, False)):
        is_folded = folds
        for node, computes in _chain(side, neighbours, index, placed):
            further = side.main.in_degree(node) - 1
            is_folded = is_folded and not further and computes.keys() <= LINEAR
            if not is_folded:
                if further > operands or not computes <= gained:
                    break
                gained, operands = gained - computes, operands - further
            found.append(node)
    return found


def _chain(
    side: OpGraph, neighbours: Mapping[int, Collection[int]], node: int, placed: Mapping[int, int]
) -> Iterator[tuple[int, Counter[str]]]:
    """The unpaired ops in a straight line from one, without those that only move or convert data."""
    for _ in range(MAX_CHAIN):
        if len(neighbours[node]) != 1:
            return
        (node,) = neighbours[node]
        if node in placed or node < 0 or not (work := side.work(node)):
            return
        if work.computes and node not in side.auxiliary:
            yield node, work.computes


def _weight_count(side: OpGraph, index: int) -> int:
    """How many of an op's constants are weights of several elements. If the count grows, the op gained a bias."""
    shapes = map(side.shape_of, side.constants(index).values())
    return sum(each.size > 1 and is_weight(each) for each in shapes if each)


def _scales(side: OpGraph, ops: Sequence[int]) -> bool:
    return any((work := side.work(index)) and work.computes.keys() <= LINEAR and side.constants(index) for index in ops)


def _activations(matching: OpMatching, ops: Sequence[int], others: Sequence[int]) -> Iterator[Detail]:
    """Formats keep a fused activation in attributes of other names, so it is compared by what the ops compute."""

    def applied(side: OpGraph, indices: Sequence[int]) -> set[str] | None:
        works, result = [side.work(index) for index in indices], side.result(indices[0])
        if not all(works) or result is None or result.quant:  # A quantised op's range can be its activation.
            return None
        return {name for work in works if work for name in work.computes} & _ACTIVATIONS

    before, after = applied(matching.old, ops), applied(matching.new, others)
    same_type = matching.same_format and _type_of(matching.old, ops[0]) == _type_of(matching.new, others[0])
    if before is not None and after is not None and not same_type:
        texts = [
            *(f"also applies {name}" for name in sorted(after - before)),
            *(f"no longer applies {name}" for name in sorted(before - after)),
        ]
        yield from (Detail(text, text) for text in texts)


def _unpaired(
    old: OpGraph, old_places: Mapping[int, int], new: OpGraph, new_places: Mapping[int, int]
) -> Iterator[Change]:
    """Stretches of unpaired ops replace each other if they lie between the same pairs."""
    links: nx.Graph[tuple[Any, Any]] = nx.Graph()
    for side, places in ((old, old_places), (new, new_places)):
        for stretch, starts, end in _stretches(side, places):
            links.add_edges_from(((side, stretch), (start, end)) for start in starts)
    reported: dict[OpGraph, set[int]] = {old: set(old_places), new: set(new_places)}
    for members in nx.connected_components(links):
        before, after = (
            sorted((index for each in members if each[0] is side for index in each[1]), key=side.position.__getitem__)
            for side in (old, new)
        )
        if before and after and _computes(old, before) == _computes(new, after):
            yield Change(ChangeKind.REPLACED, before, after)
            reported[old].update(before)
            reported[new].update(after)
    yield from (Change(ChangeKind.REMOVED, [index], []) for index in old.ops if index not in reported[old])
    yield from (Change(ChangeKind.ADDED, [], [index]) for index in new.ops if index not in reported[new])


def _stretches(side: OpGraph, places: Mapping[int, int]) -> Iterator[tuple[tuple[int, ...], set[int], int]]:
    """Connected unpaired ops that lead to the same pair first, with the places where they start and end."""
    free = [index for index in side.ops if index not in places and index in side.main]
    start, end = dict(places), dict(places)
    for index in free:
        start[index] = max((start[each] for each in side.main.predecessors(index) if each in start), default=-1)
    for index in reversed(free):
        end[index] = min((end[each] for each in side.main.successors(index) if each in end), default=-1)
    for place, ops in grouped((end[index], index) for index in free).items():
        for connected in nx.weakly_connected_components(side.main.subgraph(ops)):
            if stretch := tuple(index for index in connected if index not in side.auxiliary):
                yield stretch, {start[index] for index in connected}, place


def _computes(side: OpGraph, ops: Sequence[int]) -> bool:
    """Whether any of the ops does more than move data. If none does, they cannot replace arithmetic."""
    return any(work is None or work.computes for work in map(side.work, ops))
