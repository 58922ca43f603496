"""The first round of pairing: tensors that agree, wherever they are and whatever they are called.

Where the two graphs run in step, op for op, it also pairs those that do not agree, which costs far less than a search.
"""

from collections.abc import Iterator, Mapping

from inspector.compare.fingerprint import Index
from inspector.compare.pair import Basis, Pair, Sides
from inspector.compare.permutation import by_layout
from runtime.metrics import is_discrete
from runtime.record import RunRecord, Work

MOST_TRIES = 4
MOST_READERS = 16
FEWEST_ELEMENTS = 4  # fewer could agree by chance


def anchors(sides: Sides, stated: Mapping[int, Pair]) -> list[Pair]:
    """A pair for each tensor that this round can settle, except those that are paired already."""
    search = _Search(sides)
    for tensor in sides.ours.values:
        if pair := stated.get(tensor) or search.find(tensor):
            search.keep(pair)
    # What agrees with one tensor is not the counterpart of another that merely has the right place.
    origin = sides.theirs.origin
    found = (pair for tensor, pair in search.pairs.items() if tensor not in stated)
    return [pair for pair in found if pair.agrees or origin[pair.reference] not in search.settled]


class _Search:
    def __init__(self, sides: Sides) -> None:
        self.sides, self.ours, self.theirs = sides, sides.ours, sides.theirs
        self.index = Index(sides.theirs)
        self.pairs: dict[int, Pair] = {}
        self.taken: set[int] = set()
        self.partner: dict[int, int] = {}  # from our origins to those of theirs that agree
        self.settled: set[int] = set()

    def keep(self, pair: Pair) -> None:
        self.pairs[pair.tensor] = pair
        self.taken.add(pair.reference)
        if pair.agrees:
            self.partner[self.ours.origin[pair.tensor]] = self.theirs.origin[pair.reference]
            self.settled.add(self.theirs.origin[pair.reference])

    def find(self, tensor: int) -> Pair | None:
        """The cheapest guesses first."""
        ours, sides = self.ours, self.sides
        names = ours.names(tensor)
        namesakes = [each for name in names for each in self.theirs.named.get(name, ())[:MOST_TRIES]]
        in_step = self._in_step(tensor)
        twin = None
        if len(in_step) == 1 and namesakes in ([], in_step):
            twin = sides.strictly(tensor, in_step[0], Basis.NAME if namesakes else Basis.STRUCTURE)
            if twin.agrees:
                return twin
            if _readers(ours, tensor) != _readers(self.theirs, twin.reference):
                twin = None  # one side may have fused what follows
            elif not all(self.pairs[each].agrees for each in ours.parents[tensor]):
                return twin
        found = next(filter(None, self._tries(tensor, namesakes, in_step)), None)
        return found if found and not self._merely_passes_on(found) else twin

    def _in_step(self, tensor: int) -> list[int]:
        """Their tensors that the very same kind of op makes from the counterparts of our operands."""
        ours, theirs = self.ours, self.theirs
        parents = ours.parents.get(tensor)
        if not parents or not all(map(self.pairs.__contains__, parents)):
            return []
        wanted, work = {self.pairs[each].reference for each in parents}, ours.work[tensor]
        return [
            child
            for child in theirs.children.get(max(wanted), ())[:MOST_READERS]
            if theirs.work[child] == work and child not in self.taken and wanted == set(theirs.parents[child])
            if child in theirs.values and by_layout(ours.values[tensor], theirs.values[child])
        ]

    def _tries(self, tensor: int, namesakes: list[int], in_step: list[int]) -> Iterator[Pair | None]:
        ours, sides, value = self.ours, self.sides, self.ours.values[tensor]
        yield from (sides.agreeing(tensor, each, Basis.NAME) for each in namesakes)
        yield from (sides.agreeing(tensor, each, Basis.STRUCTURE) for each in in_step[:MOST_TRIES])
        if (known := self.partner.get(ours.origin[tensor])) is not None:
            origins = [known]
        elif ours.varies(tensor) and value.size >= FEWEST_ELEMENTS * (8 if is_discrete(value) else 1):
            origins = self.index.near(ours.numbers(tensor), sides.tolerance)
        else:
            return
        for origin in origins:
            yield from (sides.agreeing(tensor, each, Basis.VALUE) for each in likeliest_copies(sides, tensor, origin))

    def _merely_passes_on(self, pair: Pair) -> bool:
        """An op that leaves its operand as it was, as in x + 0, finds the operand's counterpart and not its own."""
        ours, origin = self.ours, self.ours.origin[pair.tensor]
        if pair.basis is not Basis.VALUE or origin in self.partner:
            return False
        partners = (self.partner.get(ours.origin.get(each, -1)) for each in ours.parents.get(origin, ()))
        return self.theirs.origin[pair.reference] in partners


def _readers(side: RunRecord, tensor: int) -> set[tuple[Work, int]]:
    return {(side.work[child], len(side.parents[child])) for child in side.children.get(tensor, ())}


def likeliest_copies(sides: Sides, tensor: int, origin: int) -> list[int]:
    """The reference's rearrangements of one origin that are worth trying: by name, then by shape."""
    ours, theirs = sides.ours, sides.theirs
    copies = theirs.copies[origin][: 4 * MOST_TRIES]
    if len(copies) == 1:
        return copies
    shape, names = ours.values[tensor].shape, set(ours.names(tensor))
    ranked = sorted(copies, key=lambda each: (names.isdisjoint(theirs.names(each)), theirs.values[each].shape != shape))
    return ranked[: 2 * MOST_TRIES]
