"""The second round of pairing: from the tensors that agree, follow both graphs into what does not."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from inspector.compare.anchors import likeliest_copies
from inspector.compare.pair import Basis, Pair, Sides
from inspector.compare.permutation import Arrangement
from runtime.record import MOVE, RunRecord, Work

REACH = 64  # reference tensors that are visited for one of ours, which keeps the round linear
MOST_SOURCES = 4
MOST_RIVALS = 10  # candidates whose values are looked at

# A candidate's score is the digits that its values share with ours, plus these.
NAME = 0.5
STALE_NAME = 0.2  # a later rearrangement of the same tensor has another namesake
SAME_WORK = 0.4
STEP = -0.005  # for each op in between, so that the nearer of equals wins
OWN_NAME = 0.7  # against an earlier tensor that took the namesake
ENOUGH = 0.35
CONVINCING = 2.0  # no need to look further

_PRODUCTS = {"conv", "conv_transpose", "matmul", "einsum"}
_FAMILIES = (
    ("reduce", ("reduce_", "_pool", "standardize", "softmax", "local_response", "cumulative")),
    ("resize", ("resize", "grid_sample", "roi_align")),
    ("choose", ("arg_extreme", "top_k", "non_max", "nonzero")),
    ("move", ("move", "gather", "scatter", "set_slices", "one_hot")),
)


@lru_cache(1024)
def families(work: Work) -> tuple[str, ...]:
    """What an op does that no converter folds away. Arithmetic on single elements is not among it."""
    if work & _PRODUCTS:
        return ("product",)
    return tuple(family for family, words in _FAMILIES if any(word in name for word in words for name in work))[:1]


@dataclass(frozen=True, slots=True)
class _Route:
    """What was done on the way from a paired tensor."""

    families: tuple[str, ...] = ()
    work: Work = frozenset()
    steps: int = 0

    def then(self, side: RunRecord, tensor: int) -> "_Route":
        if side.origin.get(tensor) != tensor:
            return self
        work = side.work.get(tensor, MOVE)
        return _Route((*self.families, *families(work))[-4:], self.work | work, self.steps + 1)

    def resemblance(self, other: "_Route") -> float:
        if self.families != other.families:
            return 0.0
        if self.families or self.steps == other.steps == 1:
            return 0.9 + 0.1 * len(self.work & other.work) / len(self.work | other.work)
        return len(self.work & other.work) / len(self.work | other.work)


@dataclass(frozen=True, slots=True)
class _Match:
    score: float
    tensor: int
    reference: int
    arrangement: Arrangement | None
    basis: Basis


class _Follower:
    """Works on origins: a rearrangement goes wherever its origin does."""

    def __init__(self, sides: Sides, pairs: Iterable[Pair]) -> None:
        self.sides, self.ours, self.theirs = sides, sides.ours, sides.theirs
        self.partner: dict[int, int] = {}
        self.settled: set[int] = set()  # of theirs: those that the first round paired
        for pair in pairs:
            if pair.agrees or pair.basis is not Basis.STATED:
                self.partner.setdefault(self.ours.origin[pair.tensor], self.theirs.origin[pair.reference])
                self.settled.add(self.theirs.origin[pair.reference])
        self.held: dict[int, _Match] = {}  # by their origin
        self.trails: dict[int, dict[int, _Route]] = {}  # for ours without a partner: their origins upstream

    def run(self) -> list[_Match]:
        for tensor, copies in self.ours.copies.items():
            if tensor in self.partner or not self.ours.varies(tensor):
                continue
            self.trails[tensor] = sources = self._sources(tensor)
            if match := self._choose(tensor, copies, sources):
                # A later op that is closer takes over: the earlier was only the first half of a fused op.
                origin = self.theirs.origin[match.reference]
                loser = self.held.get(origin)
                self.held[origin], self.partner[tensor] = match, origin
                if loser:
                    self._fall_back(loser.tensor)
        return list(self.held.values())

    def _fall_back(self, tensor: int) -> None:
        """On its namesake, if that is free."""
        del self.partner[tensor]
        for origin in self._named(self.ours.copies[tensor]):
            if origin not in self.held and tensor not in self.partner and self.sides.same_size(tensor, origin):
                self.held[origin], self.partner[tensor] = self._match(tensor, origin, NAME, Basis.NAME), origin

    def _sources(self, tensor: int) -> dict[int, _Route]:
        """The counterparts of the nearest paired tensors upstream, each with our route from there."""
        sources: dict[int, _Route] = {}
        for parent in self.ours.parents[tensor]:
            origin = self.ours.origin.get(parent, parent)
            trail = {self.partner[origin]: _Route()} if origin in self.partner else self.trails.get(origin, {})
            for source, route in trail.items():
                if len(sources) < MOST_SOURCES:
                    sources.setdefault(source, route.then(self.ours, tensor))
        return sources

    def _downstream(self, sources: dict[int, _Route]) -> Iterator[tuple[int, float]]:
        """Their origins that could be the result of the same route, each with a score for how it was reached."""
        for source, wanted in sources.items():
            if source in self.held:
                yield source, 0.0
            waiting, seen = deque([(source, _Route())]), {source}
            most_products = wanted.families.count("product") + 1
            while waiting and len(seen) < REACH:
                tensor, route = waiting.popleft()
                for child in self.theirs.children.get(tensor, ())[-REACH:]:
                    onward = route.then(self.theirs, child)
                    if child in seen or onward.families.count("product") > most_products:
                        continue
                    seen.add(child)
                    if self.theirs.origin.get(child) != child:
                        waiting.appendleft((child, onward))
                    elif child not in self.settled:
                        waiting.append((child, onward))
                        yield child, SAME_WORK * wanted.resemblance(onward) + STEP * onward.steps

    def _choose(self, tensor: int, copies: list[int], sources: dict[int, _Route]) -> _Match | None:
        named = self._named(copies)
        matches = [self._match(tensor, origin, bonus, Basis.NAME) for origin, bonus in named.items()]
        if not any(match.score >= CONVINCING for match in matches):
            reached: dict[int, float] = {}
            for origin, score in self._downstream(sources):
                # Being fed by more of the same sources breaks a tie.
                reached[origin] = max(score, reached[origin]) + 0.05 if origin in reached else score
            fitting = [origin for origin in reached if self.sides.same_size(tensor, origin)][:MOST_RIVALS]
            misfits = [origin for origin, score in reached.items() if score >= ENOUGH and origin not in fitting]
            for origin in (*fitting, *misfits[:1]):
                bonus, basis = (named[origin], Basis.NAME) if origin in named else (0, Basis.STRUCTURE)
                matches.append(self._match(tensor, origin, reached[origin] + bonus, basis))
                if matches[-1].score >= CONVINCING + SAME_WORK:
                    break
        free = (match for match in matches if match.score >= ENOUGH and self._may_take(match))
        return max(free, key=lambda match: (match.arrangement is not None, match.score), default=None)

    def _named(self, copies: list[int]) -> dict[int, float]:
        """Their namesakes, each with its score. An op that was moved ahead of a reshape leaves it a stale name."""
        scores: dict[int, float] = {}
        for copy in copies[:MOST_RIVALS]:
            found = (each for name in self.ours.names(copy) for each in self.theirs.named.get(name, ())[:MOST_SOURCES])
            origins = (self.theirs.origin[each] for each in found if self.theirs.varies(each))
            if fresh := {origin: NAME for origin in origins if origin not in self.settled}:
                scores = dict.fromkeys(scores, STALE_NAME) | fresh
        return scores

    def _match(self, tensor: int, origin: int, score: float, basis: Basis) -> _Match:
        if not self.sides.same_size(tensor, origin):
            return _Match(score, tensor, origin, None, basis)
        options = [(*self.sides.likeness(tensor, each), each) for each in likeliest_copies(self.sides, tensor, origin)]
        likeness, arrangement, reference = max(options, key=lambda option: round(option[0], 1))
        return _Match(score + likeness, tensor, reference, arrangement, basis)

    def _may_take(self, match: _Match) -> bool:
        holder = self.held.get(self.theirs.origin[match.reference])
        if holder is None:
            return True
        reclaims = match.basis is Basis.NAME and holder.basis is not Basis.NAME
        return holder.score < match.score + OWN_NAME * reclaims


def followed(sides: Sides, pairs: dict[int, Pair]) -> Iterator[Pair]:
    """Pairs for the tensors that have none yet. Most of them differ; whether that matters is judged afterwards."""
    found = {
        match.tensor: sides.compared(match.tensor, match.reference, match.arrangement, match.basis)
        for match in _Follower(sides, pairs.values()).run()
        if match.tensor not in pairs
    }
    yield from found.values()
    for tensor, origin in sides.ours.origin.items():
        pair = found.get(origin) or pairs.get(origin)
        if tensor != origin and tensor not in pairs and pair and pair.arrangement and not pair.agrees:
            yield from islice(_rearranged(sides, tensor, pair), 1)


def _rearranged(sides: Sides, tensor: int, pair: Pair) -> Iterator[Pair]:
    """Pairs for a rearrangement of a tensor that differs, in which it differs about as much."""
    likeness, _ = sides.likeness(pair.tensor, pair.reference)
    for reference in likeliest_copies(sides, tensor, sides.theirs.origin[pair.reference]):
        found, arrangement = sides.likeness(tensor, reference)
        if found >= likeness / 2:
            yield sides.compared(
                tensor, reference, arrangement, pair.basis if pair.basis is not Basis.STATED else Basis.STRUCTURE
            )
