"""What lies between the last tensors that are proven right and one that is proven wrong."""

from collections.abc import Iterable
from dataclasses import dataclass

from inspector.compare.pair import Pair, Pairs, Sides, Verdict
from runtime.model import Op
from runtime.record import RunRecord


@dataclass(frozen=True, slots=True)
class Span:
    """Each side's tensors, in order. The last is the one that is wrong."""

    actual: list[int]
    expected: list[int]
    actual_failed: Op | None = None  # the op after them, if it could not run
    expected_failed: Op | None = None


def span(sides: Sides, pairs: Pairs, pair: Pair, *, any_pair: bool = False) -> Span:
    """The range that ends at a pair. With `any_pair` it starts at the pairs before, even if those differ."""
    excluded = (Verdict.REWRITTEN,) if any_pair else (Verdict.REWRITTEN, Verdict.DIFFERS)
    right = [each for each in pairs.values() if each.verdict not in excluded and each.tensor != pair.tensor]
    return Span(
        _since(sides.actual, pair.tensor, [each.tensor for each in right]),
        _since(sides.expected, pair.reference, [each.reference for each in right]),
    )


def _since(record: RunRecord, end: int, right: Iterable[int]) -> list[int]:
    """A copy of a right tensor stays in, since a pair allows any order of the elements and the next op does not."""
    origins = {record.origin[tensor] for tensor in right}
    found = record.ancestors([end], lambda tensor: tensor not in origins) & record.values.keys()
    return sorted(found - origins | {end}, key=record.position.__getitem__)


def ops_in(record: RunRecord, tensors: list[int], failed: Op | None = None) -> list[Op]:
    """The ops that made a span, without those that only copy on the way to its end."""
    made = [each for each in tensors if each in record.ops and (record.origin[each] == each or each == tensors[-1])]
    return [*{record.ops[each].index: record.ops[each] for each in made}.values(), *filter(None, [failed])]
