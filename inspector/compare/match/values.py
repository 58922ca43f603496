"""Pairing the tensors that agree, wherever they are and whatever they are called.

Where the two graphs are the same op for op, this also pairs those that do not agree, which spares a search.
"""

from collections.abc import Iterator

from inspector.compare.match.fingerprint import FingerprintIndex
from inspector.compare.pair import MAX_TRIES, Basis, Pair, Pairs, Sides
from inspector.compare.permutation import by_layout
from runtime.metrics import is_discrete
from runtime.record import RunRecord, Work

MAX_READERS = 16  # of one tensor, that are looked at
MIN_FLOATS, MIN_INTEGERS = 4, 32  # Fewer elements could agree by chance.


def agreeing_pairs(sides: Sides, stated: Pairs) -> Pairs:
    search = _ValueSearch(sides)
    for tensor in sides.actual.values:
        if pair := stated.get(tensor) or search.find(tensor):
            search.keep(pair)
    # A tensor that agrees with one of the model's is no counterpart for another that merely has the right place.
    origin = sides.expected.origin
    return {
        tensor: pair
        for tensor, pair in search.pairs.items()
        if tensor not in stated and (pair.agrees or origin[pair.reference] not in search.proven)
    }


class _ValueSearch:
    def __init__(self, sides: Sides) -> None:
        self.sides, self.actual, self.expected = sides, sides.actual, sides.expected
        self.index = FingerprintIndex(self.expected, filter(self.expected.varies, self.expected.copies))
        self.pairs: Pairs = {}
        self.taken: set[int] = set()
        self.partner: dict[int, int] = {}  # from the model's origins to the reference's that agree with them
        self.proven: dict[int, Pair] = {}  # by the reference's origin

    def keep(self, pair: Pair) -> None:
        self.pairs[pair.tensor] = pair
        self.taken.add(pair.reference)
        if pair.agrees:
            self.partner[self.actual.origin[pair.tensor]] = self.expected.origin[pair.reference]
            self.proven.setdefault(self.expected.origin[pair.reference], pair)

    def find(self, tensor: int) -> Pair | None:
        """The cheapest guesses come first."""
        actual, sides = self.actual, self.sides
        named = [each for name in actual.names(tensor) for each in self.expected.named.get(name, ())[:MAX_TRIES]]
        same_ops, by_op = self._from_same_ops(tensor), None
        if len(same_ops) == 1 and named in ([], same_ops):
            by_op = sides.strictly(tensor, same_ops[0], Basis.NAME if named else Basis.STRUCTURE)
            if by_op.agrees:
                return by_op
            if _readers(actual, tensor) != _readers(self.expected, by_op.reference):
                by_op = None  # One side may have fused what follows.
            elif not all(self.pairs[each].agrees for each in actual.parents[tensor]):
                return by_op
        return next((pair for pair in self._tries(tensor, named, same_ops) if pair and not self._is_taken(pair)), by_op)

    def _from_same_ops(self, tensor: int) -> list[int]:
        """The reference's tensors that the same primitives make from the counterparts of this one's operands."""
        actual, expected = self.actual, self.expected
        parents = actual.parents.get(tensor)
        if not parents or not all(map(self.pairs.__contains__, parents)):
            return []
        wanted, work = {self.pairs[each].reference for each in parents}, actual.work[tensor]
        return [
            child
            for child in expected.children.get(max(wanted), ())[:MAX_READERS]
            if expected.work.get(child) == work and child not in self.taken and wanted == set(expected.parents[child])
            if child in expected.values and by_layout(actual.values[tensor], expected.values[child])
        ]

    def _tries(self, tensor: int, named: list[int], same_ops: list[int]) -> Iterator[Pair | None]:
        actual, sides, value = self.actual, self.sides, self.actual.values[tensor]
        yield from (sides.agreeing(tensor, each, Basis.NAME) for each in named)
        yield from (sides.agreeing(tensor, each, Basis.STRUCTURE) for each in same_ops[:MAX_TRIES])
        if (known := self.partner.get(actual.origin[tensor])) is not None:
            origins = iter([known])
        elif actual.varies(tensor) and value.size >= (MIN_INTEGERS if is_discrete(value) else MIN_FLOATS):
            origins = self.index.near(value, sides.tolerance)
        else:
            return
        for origin in origins:
            yield from (sides.agreeing(tensor, each, Basis.VALUE) for each in likeliest_copies(sides, tensor, origin))

    def _is_taken(self, pair: Pair) -> bool:
        """After an op that wrongly does nothing, tensors repeat earlier ones, and would find those ones' partners."""
        holder = self.proven.get(self.expected.origin[pair.reference])
        if holder is None or pair.basis is not Basis.VALUE or self.actual.origin[pair.tensor] in self.partner:
            return False
        return pair.tensor not in self.actual.outputs and pair.measures.noise >= holder.measures.noise


def _readers(record: RunRecord, tensor: int) -> set[tuple[Work | None, int]]:
    return {(record.work.get(child), len(record.parents[child])) for child in record.children.get(tensor, ())}


def likeliest_copies(sides: Sides, tensor: int, origin: int) -> list[int]:
    """The copies of one of the reference's origins that are worth trying: by name, then by shape."""
    actual, expected = sides.actual, sides.expected
    copies = expected.copies[origin][:MAX_READERS]
    if len(copies) == 1:
        return copies
    shape, names = actual.values[tensor].shape, set(actual.names(tensor))
    copies.sort(key=lambda each: (names.isdisjoint(expected.names(each)), expected.values[each].shape != shape))
    return copies[: 2 * MAX_TRIES]
