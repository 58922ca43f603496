"""What lies between the last tensors that agree and a pair that does not."""

from collections.abc import Mapping
from dataclasses import dataclass

from inspector.compare.pair import Pair, Sides, Verdict
from runtime.record import RunRecord


@dataclass(frozen=True, slots=True)
class Span:
    """Each side's tensors, in order."""

    ours: list[int]
    theirs: list[int]


def span(sides: Sides, pairs: Mapping[int, Pair], pair: Pair, *, any_pair: bool = False) -> Span:
    """With `any_pair` it reaches back only to the pairs before, whether or not they agree."""
    agreeing = [each for each in pairs.values() if any_pair or each.verdict not in (Verdict.DIFFERS, Verdict.REWRITTEN)]
    return Span(
        _since(sides.ours, pair.tensor, {sides.ours.origin[each.tensor] for each in agreeing}),
        _since(sides.theirs, pair.reference, {sides.theirs.origin[each.reference] for each in agreeing}),
    )


def _since(side: RunRecord, end: int, sound: set[int]) -> list[int]:
    """`sound` holds origins, so the walk goes on through their rearrangements."""
    found = side.ancestors([end], lambda tensor: tensor not in sound) & side.values.keys()
    return sorted(found - sound | {end}, key=side.position.__getitem__)
