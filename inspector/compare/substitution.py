"""Finding an earlier wrong tensor by experiment: put a tensor of the reference in a suspect's place, and run on.

A tensor that is grossly wrong resembles nothing, and has no pair. One whose op lost a ReLU, or that has the right
values in the wrong order, agrees with the wrong partner. Either way the difference first shows in a later op. If the
ops after a suspect agree once it is replaced, the suspect is wrong and they are right.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from inspector.compare.match.fingerprint import FingerprintIndex
from inspector.compare.match.structure import landmark
from inspector.compare.pair import Basis, Pair, Pairs, Sides, Verdict
from inspector.compare.permutation import SAME_ORDER, by_layout, sample_positions
from runtime.grouping import grouped
from runtime.metrics import measure, numbers
from runtime.model import Op
from runtime.primitives.core import Kind
from runtime.record import NO_WORK, RunRecord, Tick
from runtime.replay import like, replay_part
from runtime.value import Array, Layout, Value

REACH = 32  # tensors that are looked at in each direction
MAX_EXPERIMENTS = 96
MAX_ENTRIES = 6  # of a dump, after the last right one
MAX_REPLAYED = 128  # tensors after a suspect

Experiment = tuple[int, int, Array]  # a suspect, a tensor of the reference, and the form in which it is put in


def earlier_fault(sides: Sides, pairs: Pairs, wrong: Pair | None, op: Op, tick: Tick) -> tuple[Pair, list[int]] | None:
    """The pair behind the wrong result of `op`, or behind its failure; and the tensors that agree once it is fixed."""
    search = _SubstitutionSearch(sides, pairs, wrong, op)
    for tensor, reference, array in islice(search.experiments(), MAX_EXPERIMENTS):
        tick()
        if now_agreeing := search.fixed_by(tensor, reference, array):
            return search.pair(search.last_fixed(tensor, reference, array), reference, array), now_agreeing
    return None


def _moves(record: RunRecord, tensor: int) -> bool:
    return landmark(record.work.get(tensor, NO_WORK)) is Kind.MOVE


def _only_repacks(record: RunRecord, tensor: int) -> bool:
    """Whether its op changes the layout in memory and nothing else, as between NC4HW4 and NCHW."""
    if (source := record.converted_from(tensor)) is None:
        return False
    before, after = record.values[source], record.values[tensor]
    return {before.layout, after.layout} == {Layout.NC4HW4, Layout.NCHW} and np.array_equal(before.array, after.array)


def _nearest(record: RunRecord, tensors: Iterable[int]) -> list[int]:
    """The first and the last of some tensors, in order."""
    ordered = sorted(record.values.keys() & set(tensors), key=record.position.__getitem__)
    return ordered if len(ordered) <= 2 * REACH else ordered[:REACH] + ordered[-REACH:]


class _SubstitutionSearch:
    def __init__(self, sides: Sides, pairs: Pairs, wrong: Pair | None, op: Op) -> None:
        self.sides, self.actual, self.expected = sides, sides.actual, sides.expected
        self.wrong, self.op = wrong, op
        right = [each for each in pairs.values() if each.verdict not in (Verdict.DIFFERS, Verdict.REWRITTEN)]
        self.partner = {self.actual.origin[each.tensor]: self.expected.origin[each.reference] for each in right}
        self.proven = {self.expected.origin[each.reference] for each in right}
        self.stated = {each.tensor for each in right if each.basis is Basis.STATED}
        self.upstream = self.actual.ancestors(op.reads)
        cleared = self.expected.ancestors(self.proven)
        unproven = (each for each in self.expected.copies if self.expected.varies(each) and each not in cleared)
        self.index = FingerprintIndex(self.expected, unproven)

    def experiments(self) -> Iterator[Experiment]:
        return self._along_the_graph() if self.expected.has_edges else self._by_the_dumps_order()

    def _by_the_dumps_order(self) -> Iterator[Experiment]:
        """The entries that follow the last right one come first. Each is tried on the suspects that resemble it, then
        on the earliest that feed nothing right, and last on right tensors that may lack an op after them.

        An entry among right ones mostly has no counterpart at all, so fewer suspects are tried for it.
        """
        actual, expected, wrong = self.actual, self.expected, self.wrong
        end = expected.position[expected.origin[wrong.reference]] if wrong else len(expected.values)
        entries = [each for each in expected.copies if each not in self.proven and expected.position[each] != end]
        last = max((place for each in self.proven if (place := expected.position[each]) < end), default=-1)
        following = [each for each in entries if expected.position[each] > last][:MAX_ENTRIES]
        earlier = [each for each in reversed(entries) if expected.position[each] < last][:REACH]
        reached = actual.ancestors(self.op.reads, lambda each: each not in self.partner)
        ordered = [each for each in actual.copies if each in reached and each in actual.ops and actual.varies(each)]
        before_right = actual.ancestors(parent for each in self.partner for parent in actual.parents.get(each, ()))
        cleared = before_right | self.partner.keys()
        by_size = grouped((actual.values[each].size, each) for each in ordered if each not in self.stated)
        for entry in (*following, *earlier):
            fitting = by_size.get(expected.values[entry].size, [])
            unproven = [each for each in fitting if each not in cleared][:REACH]
            likeness = {each: self.sides.likeness(each, entry) for each in dict.fromkeys(unproven + fitting[-REACH:])}
            related = sorted((i for i in likeness if likeness[i].related), key=lambda each: likeness[each].distance)
            right = [each for each in reversed(fitting) if each in self.partner and each not in before_right]
            related = [each for each in related if each not in self.partner]
            tries = (
                [*related[:3], *unproven[: REACH // 2], *right[:2]]
                if entry in following
                else [*related[:3], *unproven[:1]]
            )
            for tensor in sorted(dict.fromkeys(tries), key=cleared.__contains__):
                yield from self._in_best_order(tensor, [entry])

    def _along_the_graph(self) -> Iterator[Experiment]:
        """The earliest suspects come first."""
        route = self._reference_route()
        for tensor in self._suspects():
            fitting = [each for each in route if self.sides.same_size(tensor, each)]
            if self.actual.does_nothing(tensor):  # It may stand where an op was lost.
                origin = self.actual.origin[tensor]
                yield from self._in_best_order(tensor, [each for each in fitting if self._could_compute(origin, each)])
            if self.actual.origin[tensor] != tensor:
                fitting = [each for each in fitting if self._could_move(tensor, each)]
            if not _moves(self.actual, tensor):
                yield from self._in_best_order(tensor, [each for each in fitting if self._could_compute(tensor, each)])
            elif not _only_repacks(self.actual, tensor) and not self._is_cleared(
                tensor, fitting or self._copies(tensor)
            ):
                cuts = [each for each in route if _moves(self.expected, each) and self.expected.origin[each] == each]
                for each in dict.fromkeys([*fitting, *self._copies(tensor), *cuts]):
                    yield from ((tensor, each, array) for array in self._forms(tensor, each))

    def _in_best_order(self, tensor: int, references: Sequence[int]) -> Iterator[Experiment]:
        for each in references:
            got, want = self.sides.arrays(tensor, each)
            likeness = self.sides.likeness(tensor, each)
            usual = (*by_layout(*self.sides.values(tensor, each)), SAME_ORDER)[0]
            yield tensor, each, (likeness.permutation if likeness.related else usual).aligned(want, got.shape)

    def _suspects(self) -> list[int]:
        """Shape arithmetic is followed too, since a wrong shape can do its harm through that."""
        actual, found = self.actual, set[int]()
        waiting, proven = deque(self.op.reads), 0
        while waiting:
            if (tensor := waiting.popleft()) not in found and tensor in actual.ops and tensor not in self.stated:
                found.add(tensor)
                proven += actual.origin.get(tensor) in self.partner
                stops = actual.origin.get(tensor) in self.partner and (proven > REACH or self._is_exactly_right(tensor))
                waiting += () if stops else actual.ops[tensor].reads
        return _nearest(actual, filter(actual.varies, found))

    def _is_exactly_right(self, tensor: int) -> bool:
        """A computed tensor that is right, even in the order of its elements, clears all that came before it."""
        actual = self.actual
        if not actual.varies(tensor) or _moves(actual, tensor):
            return False
        return bool(self._alike(tensor, self._copies(tensor)))

    def _copies(self, tensor: int) -> list[int]:
        """The copies of the reference's tensor that it agrees with."""
        partner = self.partner.get(self.actual.origin.get(tensor, -1))
        return [] if partner is None else self.expected.copies[partner][:REACH]

    def _reference_route(self) -> list[int]:
        """What the reference has just before its side of the difference."""
        expected, wrong = self.expected, self.wrong
        if wrong is None:
            return []
        found = expected.ancestors([wrong.reference], lambda each: each not in self.proven or _moves(expected, each))
        own = expected.origin[wrong.reference] if self.actual.origin[wrong.tensor] == wrong.tensor else None
        return [each for each in reversed(_nearest(expected, found)) if expected.origin[each] != own]

    def _could_move(self, tensor: int, reference: int) -> bool:
        """A copy cannot have been meant to give new values, unless the reference's copy of its name holds them."""
        origin = self.expected.origin[reference]
        if origin != reference and set(self.actual.names(tensor)).intersection(self.expected.names(reference)):
            return True
        return origin == self.partner.get(self.actual.origin[tensor]) or _moves(self.expected, origin)

    def _could_compute(self, tensor: int, reference: int) -> bool:
        """Whether an op might have been meant to give this: the same kind of result, or its own with one more step."""
        expected, partner, origin = self.expected, self.partner.get(tensor), self.expected.origin[reference]
        if partner is None or origin in self.proven:  # The model has that too, so it is a reader that is miswired.
            return partner is None
        if expected.parents[origin] == expected.parents[partner]:
            return landmark(expected.work.get(origin, NO_WORK)) == landmark(self.actual.work[tensor])
        for _ in range(REACH):
            if origin == partner or len(expected.parents[origin]) != 1 or landmark(expected.work[origin]):
                break
            origin = expected.origin.get(expected.parents[origin][0], origin)
        return origin == partner

    def _alike(self, tensor: int, references: Iterable[int]) -> list[int]:
        """Those that it equals as it stands, or by the layouts that the files state."""
        own = self.actual.values[tensor]

        def fits(pair: Pair) -> bool:
            other = self.expected.values[pair.reference]
            if (own.layout is Layout.NHWC) != (other.layout is Layout.NHWC):
                return True
            return pair.permutation == SAME_ORDER and (own.rank != other.rank or own.shape == other.shape)

        pairs = (self.sides.strictly(tensor, each, Basis.VALUE) for each in references)
        return [pair.reference for pair in pairs if pair.agrees and fits(pair)]

    def _is_cleared(self, tensor: int, references: Sequence[int]) -> bool:
        """A move is right if it gives the tensor of its name, or an order that the reference makes too."""
        actual, value, alike = self.actual, self.actual.values[tensor], self._alike(tensor, references)
        if any(set(actual.names(tensor)).intersection(self.expected.names(each)) for each in alike):
            return True
        before = [actual.values[each] for each in actual.parents[tensor] if each in actual.values]
        return bool(alike) and not any(np.array_equal(each.array, value.array) for each in before)

    def _forms(self, tensor: int, reference: int) -> Iterator[Array]:
        """The reference's tensor as a move of the model's might rightly have left it."""
        own, array = self.sides.arrays(tensor, reference)
        forms = [array.reshape(array.shape + (1,) * (own.ndim - array.ndim))]
        if array.size == own.size and forms[0].shape != own.shape:
            forms.insert(own.ndim == array.ndim, array.reshape(own.shape))
        if array.ndim == own.ndim == 4:
            forms += [np.moveaxis(array, 1, -1), np.moveaxis(array, -1, 1)]
        return (each for each in forms if each.shape != own.shape or measure(own, each).scaled > self.sides.tolerance)

    def fixed_by(self, tensor: int, reference: int, array: Array) -> list[int]:
        """The later tensors that agree once this one is replaced."""
        actual, wrong = self.actual, self.wrong
        later = actual.descendants([tensor], self.upstream.__contains__) & self.upstream & actual.values.keys()
        nearest = sorted(later - {tensor}, key=actual.position.__getitem__)[:MAX_REPLAYED]
        goals = [actual.ops[each] for each in nearest if each not in actual.passed_from]
        goals += [self.op] * (len(nearest) < MAX_REPLAYED)
        changed = replay_part(actual, {tensor: like(actual.values[tensor], array)}, goals)
        if not changed:
            return []
        after = self.sides.replayed(changed)
        if wrong and wrong.tensor in changed:
            is_stated = wrong.basis is Basis.STATED and self.expected.has_edges
            pair = (after.strictly if is_stated else after.agreeing)(wrong.tensor, wrong.reference, wrong.basis)
            if is_stated or (pair and pair.agrees):
                return [wrong.tensor] if pair and pair.agrees else []
        # The pair that differed may be only a guess, so any later tensor that finds a new partner will do.
        now_agreeing = changed.keys() & set(self.op.writes) if self.expected.has_edges else changed.keys() - {tensor}
        return [
            each
            for each in now_agreeing
            if each not in actual.values or actual.converted_from(each) is None
            if self._finds_partner(after, each, changed[each], reference)
        ]

    def _finds_partner(self, after: Sides, tensor: int, value: Value, reference: int) -> bool:
        near = (each for each in self.index.near(value, after.tolerance) if each != self.expected.origin[reference])
        return any(after.agreeing(tensor, each, Basis.VALUE) for each in near)

    def last_fixed(self, tensor: int, reference: int, array: Array) -> int:
        """A ReLU's result also fixes the tensor before the ReLU, but only the ReLU is proven wrong by it.

        An op that does nothing is taken for the place of an op that was lost.
        """
        actual = self.actual
        while len(children := actual.children.get(tensor, [])) == 1 and (child := children[0]) in actual.values:
            unproven = actual.origin[child] == child and tensor not in self.partner and not _moves(actual, tensor)
            if not (unproven or actual.does_nothing(child)) or actual.values[child].shape != array.shape:
                break
            if child in self.op.writes or not self.fixed_by(child, reference, array):
                break
            tensor = child
        return tensor

    def pair(self, tensor: int, reference: int, array: Array) -> Pair:
        """Measured in the order that fixed it."""
        sides, (got, want) = self.sides, self.sides.values(tensor, reference)
        basis = Basis.NAME if set(self.actual.names(tensor)) & set(self.expected.names(reference)) else Basis.STRUCTURE
        options = sample_positions(got, want).permutations if array.shape == got.shape and got.size == want.size else ()
        used = (
            each for each in options if np.array_equal(each.aligned(numbers(want), got.shape), array, equal_nan=True)
        )
        return sides.compared(tensor, reference, next(used, None), basis)
