"""Pairing the tensors that agree with nothing, by following both graphs from the pairs before them.

The candidates for a tensor are those of its name, and those that the reference makes from the counterparts of its
nearest paired ancestors. The first of these rules that finds one decides:

1. of those that are related to it in value, the one of its name or by the same kinds of op, unless another is clearly
   nearer;
2. the one of its name;
3. the nearest in value, of any that are related to it;
4. one that comes by the same kinds of op, however wrong its values or its shape.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from inspector.compare.match.values import likeliest_copies
from inspector.compare.pair import Basis, Likeness, Pairs, Sides
from runtime.primitives.core import Kind
from runtime.primitives.quantize import snap
from runtime.record import NO_WORK, RunRecord, Work
from runtime.value import Value

MAX_VISITED = 64  # tensors of the reference for each of the model's, which keeps the search linear
MAX_SOURCES = 4
MAX_CHAIN = 10  # ops in a row that a converter may have folded into one
MAX_CANDIDATES = 10  # candidates whose values are looked at
CLEARLY_NEARER = 2  # how many times nearer a candidate must be to outweigh a name or a route
SLACK = 1.25  # distances within this factor count as equal
NEAR = 0.1  # a distance up to which a pair needs no other evidence

LINEAR = frozenset({"add", "sub", "mul", "div", "sqrt", "rsqrt", "reciprocal", "neg", "batch_norm"})
_CLIPS = frozenset({"relu", "relu6", "clip"})

# What no converter folds away, by precedence within an op. Arithmetic on single elements is not among it.
_LANDMARKS = {
    Kind.PRODUCT: Kind.PRODUCT,
    Kind.RECURRENT: Kind.PRODUCT,
    Kind.REDUCE: Kind.REDUCE,
    Kind.RESIZE: Kind.RESIZE,
    Kind.CHOOSE: Kind.CHOOSE,
    Kind.GATHER: Kind.MOVE,
    Kind.SCATTER: Kind.MOVE,
}


def landmark(work: Work) -> Kind | None:
    """The kind of computation that no converter folds away, by which ops are aligned. None for elementwise ops."""
    return next((_LANDMARKS[kind] for kind in _LANDMARKS if kind in work.kinds), None if work.kinds else Kind.MOVE)


def linear_chain(record: RunRecord, start: int) -> list[int]:
    """A tensor, and those after it that only move it or scale and shift it by constants. Converters fold these."""
    chain = [start]
    while len(children := record.children.get(chain[-1], [])) == 1 and len(chain) < MAX_CHAIN:
        child = children[0]
        if child not in record.values or len(record.parents[child]) > 1 or not record.work[child].primitives <= LINEAR:
            break
        chain.append(child)
    return chain


@dataclass(frozen=True, slots=True)
class _Route:
    """What was done on the way from a paired tensor."""

    landmarks: tuple[Kind, ...] = ()
    primitives: frozenset[str] = frozenset()
    steps: int = 0
    branches: bool = False  # whether it passed a tensor that has other readers, and so cannot be folded into one op

    def then(self, record: RunRecord, tensor: int) -> _Route:
        if tensor not in record.values or record.converted_from(tensor) is not None:
            return self
        work, parents, landmarks = record.work.get(tensor, NO_WORK), record.parents[tensor], self.landmarks
        if (kind := landmark(work)) is Kind.PRODUCT and _is_padding(record, parents[0]):
            landmarks = landmarks[:-1]  # The other side may have it as an attribute of the product.
        branches = self.branches or (self.steps > 0 and any(len(record.children[each]) > 1 for each in parents))
        landmarks = (*landmarks, kind) if kind else landmarks
        return _Route(landmarks[-4:], self.primitives | work.primitives, self.steps + 1, branches)

    def is_like(self, other: _Route) -> bool:
        """Without a landmark, two routes must be a single step each, or use the same primitives."""
        alike = self.landmarks or self.steps == other.steps == 1 or self.primitives == other.primitives
        return self.landmarks == other.landmarks and bool(alike)


def _is_padding(record: RunRecord, tensor: int) -> bool:
    sources = [record.values.get(each) for each in record.parents[tensor]]
    if len(sources) != 1 or sources[0] is None or tensor not in record.values or not record.only_moves(tensor):
        return False
    return sources[0].size < record.values[tensor].size


@dataclass(slots=True)
class _Candidate:
    origin: int
    named: bool = False
    routes: int = 0  # the number of sources from which it comes by the same kinds of op
    unshared: int = 0  # the primitives that only one of the two routes uses, apart from those that fold away
    steps: int = 0  # of its route; negative where the last of a folded chain is wanted
    reference: int = -1  # the copy of the origin that fits best
    likeness: Likeness | None = None  # None if the sizes differ

    @property
    def distance(self) -> float:
        return self.likeness.distance if self.likeness and self.likeness.related else math.inf


def structural_pairs(sides: Sides, pairs: Pairs) -> Pairs:
    """Most of these differ. Whether that matters is judged afterwards."""
    return {
        tensor: sides.compared(
            tensor,
            each.reference,
            each.likeness and each.likeness.permutation,
            Basis.NAME if each.named else Basis.STRUCTURE,
        )
        for tensor, each in _GraphSearch(sides, pairs).run().items()
        if tensor not in pairs
    }


class _GraphSearch:
    """It pairs only the tensors that hold new numbers (`RunRecord.origin`). Their copies are paired afterwards."""

    def __init__(self, sides: Sides, pairs: Pairs) -> None:
        self.sides, self.actual, self.expected = sides, sides.actual, sides.expected
        self.partner: dict[int, int] = {}
        for pair in pairs.values():
            if pair.agrees or pair.basis is not Basis.STATED:
                self.partner.setdefault(self.actual.origin[pair.tensor], self.expected.origin[pair.reference])
        self.settled = set(self.partner.values())
        # Outputs that nothing reads already have their partners, and there is nothing to follow from them.
        self.last = {tensor: pair.reference for tensor, pair in pairs.items() if tensor not in self.actual.children}
        self.chosen: dict[int, _Candidate] = {}
        self.holder: dict[int, int] = {}  # the tensor that has chosen each of the reference's origins
        self.trails: dict[int, dict[int, _Route]] = {}  # for a tensor without a partner, its sources

    def run(self) -> dict[int, _Candidate]:
        for tensor in self.actual.copies:
            if tensor not in self.partner and self.actual.varies(tensor) and tensor not in self.last:
                self.trails[tensor] = self._sources(tensor)
                if choice := _by_the_rules([each for each in self._candidates(tensor) if self._is_free(tensor, each)]):
                    self._take(tensor, choice)
        distances = {
            self.expected.origin[reference]: self.sides.likeness(tensor, reference).distance
            for tensor, reference in self.last.items()
            if tensor in self.actual.copies and self.sides.same_size(tensor, reference)
        }
        # A tensor that is further from an output's partner than the output is, was only the first part of its op.
        return {
            tensor: each
            for tensor, each in self.chosen.items()
            if not each.likeness or each.likeness.distance <= distances.get(each.origin, math.inf) * SLACK
        }

    def _take(self, tensor: int, choice: _Candidate) -> None:
        displaced = None if self._converts(tensor, choice) else self.holder.get(choice.origin)
        self.chosen[tensor], self.partner[tensor] = choice, choice.origin
        self.holder.setdefault(choice.origin, tensor)
        if displaced is not None:
            self.holder[choice.origin] = tensor
            del self.chosen[displaced], self.partner[displaced]
            free = [each for each in self._named(displaced) if each.origin not in self.holder]
            if fallback := _by_the_rules([self._measured(displaced, each) for each in free]):
                self._take(displaced, fallback)

    def _converts(self, tensor: int, candidate: _Candidate) -> bool:
        """A tensor that was quantised or narrowed may share the partner of the tensor that it was made from."""
        source = self.actual.converted_from(tensor)
        return source is not None and self.partner.get(self.actual.origin[source]) == candidate.origin

    def _is_free(self, tensor: int, candidate: _Candidate) -> bool:
        """Whether the tensor may take this candidate.

        An earlier tensor may hold it, and yet be only the first part of an op that the reference has whole. The later
        tensor then takes over, unless the earlier one is nearer in value.
        """
        holder = self.holder.get(candidate.origin)
        if self._converts(tensor, candidate) or (holder is None and candidate.origin not in self.settled):
            return True
        if holder is None:
            return False
        held = self.chosen[holder]
        follows = candidate.origin in self.trails[tensor] and candidate.likeness is not None and not held.named
        continues = follows and not self.trails[tensor][candidate.origin].landmarks and candidate.distance < math.inf
        reclaims = candidate.named and not held.named
        nearer = candidate.distance * (CLEARLY_NEARER if held.named and not candidate.named else 1) < held.distance
        return (
            nearer
            or (reclaims and candidate.distance < CLEARLY_NEARER * held.distance)
            or (held.distance > NEAR and (continues or reclaims))
        )

    def _sources(self, tensor: int) -> dict[int, _Route]:
        """The counterparts of the nearest paired tensors upstream, each with the model's route from there."""
        sources: dict[int, _Route] = {}
        for parent in self.actual.parents[tensor]:
            origin = self.actual.origin.get(parent, parent)
            trail = {self.partner[origin]: _Route()} if origin in self.partner else self.trails.get(origin, {})
            for source, route in trail.items():
                if len(sources) < MAX_SOURCES:
                    sources.setdefault(source, route.then(self.actual, tensor))
        return sources

    def _candidates(self, tensor: int) -> list[_Candidate]:
        found = {each.origin: each for each in self._named(tensor)}
        if not self.actual.parents[tensor] and (embeddings := self._looked_up(tensor)):
            return embeddings
        is_folded = all(map(self.actual.only_moves, linear_chain(self.actual, tensor)[1:]))
        for source, wanted in self.trails[tensor].items():
            clips = wanted.primitives & _CLIPS
            if (source in self.holder and not (clips and self._is_clipped_next(source))) or not wanted.steps:
                found.setdefault(source, _Candidate(source)).routes += not wanted.steps
            for origin, route in self._downstream(source, wanted.landmarks.count(Kind.PRODUCT) + 1):
                if clips and not route.primitives & _CLIPS and self._is_clipped_next(origin):
                    continue  # Where both sides have an activation, their results are the counterparts.
                candidate = found.setdefault(origin, _Candidate(origin))
                if wanted.is_like(route) or (not wanted.steps and not route.landmarks):
                    candidate.routes += 1
                    candidate.unshared = len((wanted.primitives ^ route.primitives) - LINEAR)
                    candidate.steps = route.steps * (-1 if is_folded and wanted.landmarks and not route.branches else 1)
                if not wanted.steps and not route.steps and self._has_same_type(tensor, origin):
                    candidate.routes += 1  # Where both sides quantise a tensor, the results are the counterparts.
        ranked = sorted(found.values(), key=lambda each: (not each.named, not each.routes))
        fitting = [each for each in ranked if self.sides.same_size(tensor, each.origin)][:MAX_CANDIDATES]
        misfits = [
            each for each in ranked if (each.named or each.routes) and not self.sides.same_size(tensor, each.origin)
        ]
        measured = [self._measured(tensor, each) for each in (*fitting, *misfits[:MAX_CANDIDATES])]
        if all(each.named or each.distance < NEAR for each in measured) or len(measured) < 2:
            return measured
        direct = {each.origin for each in measured if each.routes and each.likeness and self._is_direct(tensor, each)}
        return [each for each in measured if not direct or each.origin in direct or each.named or each.distance < NEAR]

    def _has_same_type(self, tensor: int, reference: int) -> bool:
        return self.actual.values[tensor].dtype == self.expected.values[reference].dtype

    def _is_clipped_next(self, reference: int) -> bool:
        """Whether an activation follows, perhaps after a bias or a BatchNorm."""
        last = linear_chain(self.expected, reference)[-1]
        works = [self.expected.work[each].primitives for each in self.expected.children.get(last, ())]
        return len(works) == 1 and bool(works[0]) and works[0] <= _CLIPS

    def _looked_up(self, tensor: int) -> list[_Candidate]:
        """An input may hold embeddings, where the reference takes tokens and looks them up in a table of its own."""
        expected = self.expected
        inputs = [each for each, parents in expected.parents.items() if not parents]
        lookups = [
            self._measured(tensor, _Candidate(each))
            for each in sorted(expected.descendants(inputs, expected.only_moves))
            if Kind.GATHER in expected.work.get(each, NO_WORK).kinds
            and each in expected.values
            and self.sides.same_size(tensor, each)
        ]
        return [each for each in lookups if each.distance < math.inf]

    def _is_direct(self, tensor: int, candidate: _Candidate) -> bool:
        """Whether it comes from the tensor's sources alone, and by no more products.

        A sum with a residual branch resembles whatever went into it, and would be taken for a tensor that is far off.
        """
        expected, sources = self.expected, self.trails[tensor]
        if candidate.origin in sources:
            return True
        budget = iter(range(MAX_VISITED))

        def leads_on(each: int) -> bool:
            return expected.origin.get(each) not in sources and next(budget, None) is not None

        behind = {expected.origin.get(each, each) for each in expected.ancestors([candidate.origin], leads_on)}
        behind -= sources.keys()
        products = sum(landmark(expected.work.get(each, NO_WORK)) is Kind.PRODUCT for each in behind)
        allowed = sum(route.landmarks.count(Kind.PRODUCT) for route in sources.values())
        return products <= allowed and all(expected.parents.get(each) for each in behind)

    def _downstream(self, source: int, max_products: int) -> Iterator[tuple[int, _Route]]:
        """The reference's unsettled origins that follow from a source, nearest first."""
        expected, waiting, seen = self.expected, deque([(source, _Route())]), {source}
        while waiting and len(seen) < MAX_VISITED:
            tensor, route = waiting.popleft()
            for child in expected.children.get(tensor, ())[-MAX_VISITED:]:
                onward = route.then(expected, child)
                if child in seen or onward.landmarks.count(Kind.PRODUCT) > max_products:
                    continue
                seen.add(child)
                if expected.origin.get(child) != child:
                    waiting.appendleft((child, onward))
                elif child not in self.settled:
                    waiting.append((child, onward))
                    yield child, onward

    def _named(self, tensor: int) -> list[_Candidate]:
        """A quantiser drops a ReLU that the range makes needless, and gives its name to the tensor before the range.

        That tensor stands for the ReLU's operand, and the quantised one for its result.
        """
        source = self.actual.converted_from(tensor)
        if source is not None and (activation := self._folded_activation(source)) is not None:
            return [_Candidate(activation, named=True)]
        if (activation := self._folded_activation(tensor)) is not None:
            operand = self.expected.origin[self.expected.parents[activation][0]]
            return [] if operand in self.settled else [_Candidate(operand, named=True)]
        return self._of_same_name(tensor)

    def _folded_activation(self, tensor: int) -> int | None:
        """The reference's activation of this tensor's name, if quantising the tensor does the activation's work."""
        actual, expected = self.actual, self.expected
        readers = actual.children.get(tensor, ())
        if len(readers) != 1 or actual.converted_from(readers[0]) != tensor or tensor not in actual.copies:
            return None
        quant = actual.values[readers[0]].quant
        if quant is None or quant.scale.size != 1 or actual.work.get(tensor, NO_WORK).primitives & _CLIPS:
            return None
        for origin in (each.origin for each in self._of_same_name(tensor)):
            primitives, parents = expected.work.get(origin, NO_WORK).primitives, expected.parents[origin]
            if primitives and primitives <= _CLIPS and len(parents) == 1 and parents[0] in expected.values:
                before, after = (Value.of(expected.values[each].real, np.float32) for each in (parents[0], origin))
                if np.array_equal(snap(before, quant).array, snap(after, quant).array):
                    return origin
        return None

    def _of_same_name(self, tensor: int) -> list[_Candidate]:
        """The name of a tensor's last copy counts, since an op that was moved ahead of a reshape leaves a stale one."""
        expected = self.expected
        for copy in reversed(self.actual.copies[tensor][:MAX_CANDIDATES]):
            found = (each for name in self.actual.names(copy) for each in expected.named.get(name, ())[:MAX_SOURCES])
            if origins := {expected.origin[each] for each in found if expected.varies(each)} - self.settled:
                return [_Candidate(origin, named=True) for origin in sorted(origins)]
        return []

    def _measured(self, tensor: int, candidate: _Candidate) -> _Candidate:
        candidate.reference = candidate.origin
        if self.sides.same_size(tensor, candidate.origin):
            candidate.reference, candidate.likeness = closest_copy(self.sides, tensor, candidate.origin)
        return candidate


def _by_the_rules(candidates: list[_Candidate]) -> _Candidate | None:
    """Choose a candidate by the rules at the top of this file."""
    ranked = sorted(
        candidates, key=lambda each: (each.likeness is None, not each.named, -each.routes, each.unshared, each.steps)
    )
    related = [each for each in ranked if each.distance < math.inf]
    if plausible := [each for each in related if each.named or each.routes or each.distance < NEAR]:
        least = min(each.distance for each in plausible)
        return next(each for each in plausible if each.distance <= CLEARLY_NEARER * least)
    if ranked and ranked[0].named:
        return ranked[0]
    return min(related, key=lambda each: each.distance, default=None) or next(
        (each for each in ranked if each.routes), None
    )


def closest_copy(sides: Sides, tensor: int, origin: int) -> tuple[int, Likeness]:
    """The likeliest copy, unless another is clearly nearer."""
    options = [(each, sides.likeness(tensor, each)) for each in likeliest_copies(sides, tensor, origin)]
    least = min(likeness.distance for _, likeness in options)
    return next(option for option in options if option[1].distance <= SLACK * least + 1e-6)


def copies_of_differing(sides: Sides, pairs: Pairs) -> Pairs:
    """Pairs for the copies of a tensor that differs, if some copy of its counterpart is about as near."""
    found: Pairs = {}
    for tensor, origin in sides.actual.origin.items():
        pair = pairs.get(origin)
        if tensor not in pairs and pair and pair.permutation and not pair.agrees:
            reference, likeness = closest_copy(sides, tensor, sides.expected.origin[pair.reference])
            if likeness.related or not sides.likeness(origin, pair.reference).related:
                basis = Basis.STRUCTURE if pair.basis is Basis.STATED else pair.basis
                found[tensor] = sides.compared(tensor, reference, likeness.permutation, basis)
    return found
