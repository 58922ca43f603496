"""A tensor can agree with the wrong one: its op lost a ReLU, or a transpose put the right values in the wrong order.

The difference then shows only in a later op. This finds the tensor at fault by experiment: put a tensor of the
reference in a suspect's place, run on to the difference, and see whether it is gone.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from inspector.compare.follow import families
from inspector.compare.pair import Basis, Pair, Sides
from inspector.compare.permutation import SAME_ORDER, probe
from runtime.model import Op
from runtime.record import MOVE, RunRecord
from runtime.replay import like, replay_to
from runtime.value import Array, Layout

REACH = 32  # tensors that are looked at in each direction
MOST_EXPERIMENTS = 96


def earlier_fault(sides: Sides, pairs: Mapping[int, Pair], first: Pair | None) -> Pair | None:
    """The tensor behind the first difference or, with none, behind the op that could not run."""
    ours, model = sides.ours, sides.ours.model
    failed = model.ops[ours.failure.op] if model and ours.failure else None
    op = ours.ops.get(first.tensor) if first else failed
    if sides.theirs.model is None or op is None:
        return None
    inquiry = _Inquiry(sides, pairs, first, op)
    for tensor, reference, array in islice(inquiry.experiments(), MOST_EXPERIMENTS):
        if inquiry.mends(tensor, reference, array):
            return inquiry.pair(tensor, reference, array)
    return None


def _nearest(start: Sequence[int], onward: Callable[[int], Iterable[int]]) -> list[int]:
    found, waiting = dict.fromkeys(start), deque(start)
    while waiting and len(found) < REACH:
        for tensor in islice(onward(waiting.popleft()), REACH):
            if tensor not in found:
                found[tensor] = None
                waiting.append(tensor)
    return list(found)


def _moves(side: RunRecord, tensor: int) -> bool:
    return families(side.work.get(tensor, MOVE)) == families(MOVE)


class _Inquiry:
    def __init__(self, sides: Sides, pairs: Mapping[int, Pair], first: Pair | None, op: Op) -> None:
        self.sides, self.ours, self.theirs = sides, sides.ours, sides.theirs
        self.first, self.op = first, op
        origin, their_origin = self.ours.origin, self.theirs.origin
        self.partner = {origin[each.tensor]: their_origin[each.reference] for each in pairs.values() if each.agrees}
        self.settled = set(self.partner.values())

    def experiments(self) -> Iterator[tuple[int, int, Array]]:
        """The earliest suspects first, each with a tensor of the reference and a form of it."""
        route = self._their_route()
        for tensor in self._suspects():
            fitting = [each for each in route if self.sides.same_size(tensor, each)]
            if self.ours.origin[tensor] != tensor:
                fitting = [each for each in fitting if self._could_move(tensor, each)]
            if not _moves(self.ours, tensor):
                for each in [each for each in fitting if self._could_compute(tensor, each)]:
                    arrangement = self.sides.likeness(tensor, each)[1]
                    yield tensor, each, arrangement.brought(self.theirs.numbers(each), self.ours.values[tensor].shape)
            elif not self._is_cleared(tensor, fitting or self._copies(tensor)):
                cuts = [each for each in route if _moves(self.theirs, each) and self.theirs.origin[each] == each]
                for each in dict.fromkeys([*fitting, *self._copies(tensor), *cuts]):
                    yield from ((tensor, each, array) for array in self._forms(tensor, each))

    def _suspects(self) -> list[int]:
        """Shape arithmetic is followed too, since a wrong shape can do its harm through that."""
        ours = self.ours

        def before(tensor: int) -> Iterable[int]:
            # What was computed, and is right even in the order of its elements, clears all that came before.
            firm = ours.varies(tensor) and not _moves(ours, tensor) and self._alike(tensor, self._copies(tensor))
            reads = () if firm or tensor not in ours.ops else ours.ops[tensor].reads
            return filter(ours.ops.__contains__, reads)

        found = _nearest([each for each in self.op.reads if each in ours.ops], before)
        return sorted(filter(ours.varies, ours.values.keys() & set(found)), key=ours.position.__getitem__)

    def _copies(self, tensor: int) -> list[int]:
        """The rearrangements of the tensor that it agrees with."""
        partner = self.partner.get(self.ours.origin.get(tensor, -1))
        return [] if partner is None else self.theirs.copies[partner][:REACH]

    def _their_route(self) -> list[int]:
        """What the reference has just before its side of the difference."""
        theirs, first = self.theirs, self.first
        if first is None:
            return []

        def before(tensor: int) -> Iterable[int]:
            return () if tensor in self.settled and not _moves(theirs, tensor) else theirs.parents.get(tensor, ())

        own = theirs.origin[first.reference] if self.ours.origin[first.tensor] == first.tensor else None
        found = _nearest([first.reference], before)
        return [each for each in found if each in theirs.values and theirs.origin[each] != own]

    def _could_move(self, tensor: int, reference: int) -> bool:
        """A rearrangement cannot have been meant to give new values."""
        origin = self.theirs.origin[reference]
        return origin == self.partner.get(self.ours.origin[tensor]) or _moves(self.theirs, origin)

    def _could_compute(self, tensor: int, reference: int) -> bool:
        """Whether an op might have been meant to give this: the same kind of result, or its own with one more step."""
        theirs, partner, origin = self.theirs, self.partner.get(tensor), self.theirs.origin[reference]
        if partner is None:
            return True
        if origin == partner:
            return False
        if theirs.parents[origin] == theirs.parents[partner]:
            return families(theirs.work.get(origin, MOVE)) == families(self.ours.work[tensor])
        for _ in range(REACH):
            if origin == partner or len(theirs.parents[origin]) != 1 or families(theirs.work[origin]):
                break
            origin = theirs.origin.get(theirs.parents[origin][0], origin)
        return origin == partner

    def _alike(self, tensor: int, references: Iterable[int]) -> list[int]:
        """Those that it equals as it stands, or by the layouts that the files state."""
        own = self.ours.values[tensor]

        def fits(pair: Pair) -> bool:
            other = self.theirs.values[pair.reference]
            if (own.layout is Layout.NHWC) != (other.layout is Layout.NHWC):
                return True
            return pair.arrangement == SAME_ORDER and (own.rank != other.rank or own.shape == other.shape)

        pairs = (self.sides.strictly(tensor, each, Basis.VALUE) for each in references)
        return [pair.reference for pair in pairs if pair.agrees and fits(pair)]

    def _is_cleared(self, tensor: int, references: Sequence[int]) -> bool:
        """A move is right if it gives its namesake, or a rearrangement that the reference makes too."""
        ours, value, alike = self.ours, self.ours.values[tensor], self._alike(tensor, references)
        if any(set(ours.names(tensor)).intersection(self.theirs.names(each)) for each in alike):
            return True
        before = [ours.values[each] for each in ours.parents[tensor] if each in ours.values]
        return bool(alike) and not any(np.array_equal(each.array, value.array) for each in before)

    def _forms(self, tensor: int, reference: int) -> Iterator[Array]:
        """The reference's tensor as a move of ours might rightly have left it."""
        own, array = self.ours.numbers(tensor), self.theirs.numbers(reference)
        forms = [array.reshape(array.shape + (1,) * (own.ndim - array.ndim))]
        if array.size == own.size:
            forms.append(array.reshape(own.shape))
        if array.ndim == own.ndim == 4:
            forms += [np.moveaxis(array, 1, -1), np.moveaxis(array, -1, 1)]
        slack = self.sides.tolerance * float(np.abs(own).max(initial=0, where=np.isfinite(own)))
        return (each for each in forms if each.shape != own.shape or not np.allclose(each, own, 0, slack, True))

    def mends(self, tensor: int, reference: int, array: Array) -> bool:
        theirs, first = self.theirs, self.first
        results = replay_to(self.ours, {tensor: like(self.ours.values[tensor], array)}, self.op)
        after = Sides(RunRecord(self.ours.labels, values=results), theirs, self.sides.tolerance)
        if first and first.basis is Basis.STATED:
            return first.tensor in results and after.strictly(first.tensor, first.reference, first.basis).agrees
        # The pair that differed was only a guess, so any tensor downstream that still lacks a partner will do.
        later = _nearest([reference], lambda each: theirs.children.get(each, ()))[1:]
        goals = [each for each in later if each in theirs.values]
        if first:
            goals = [first.reference, *(each for each in goals if theirs.origin[each] not in self.settled)]
        wanted = results.keys() & {first.tensor} if first else results.keys()
        return any(after.agreeing(each, goal, Basis.VALUE) for each in wanted for goal in goals)

    def pair(self, tensor: int, reference: int, array: Array) -> Pair:
        """Measured in the arrangement that mended it."""
        sides, ours, theirs = self.sides, self.ours.values[tensor], self.theirs.values[reference]
        basis = Basis.NAME if set(self.ours.names(tensor)) & set(self.theirs.names(reference)) else Basis.STRUCTURE
        if array.shape != ours.shape:
            return sides.compared(tensor, reference, None, basis)
        want, options = self.theirs.numbers(reference), probe(ours, theirs).arrangements
        used = (each for each in options if np.array_equal(each.brought(want, ours.shape), array, equal_nan=True))
        return sides.compared(tensor, reference, next(used, None), basis)
