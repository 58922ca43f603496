"""Dropping the pairs that are not the same quantity, such as the steps of a formula that the converter rewrote.

Such a pair gives itself away by being far more wrong than the pairs after it. That can also be a real fault that
fades, so an experiment decides: put the reference's values in its place, and see whether the next pairs improve.
"""

from dataclasses import replace

import numpy as np

from inspector.compare.pair import NOISE, Basis, Pair, Pairs, Sides, Verdict
from runtime.metrics import is_discrete, is_uniform, numbers
from runtime.replay import like, replay_part
from runtime.value import Value

RECOVERY = 3  # how many times more wrong than the next pairs a pair must be to come under suspicion
MAX_NEXT = 4  # pairs downstream that are looked at
_GROSS = 0.25  # an error that no rounding or quantisation explains
_SATURATED = 1e-3  # the distance from 0 or ±1


def confirmed(sides: Sides, pairs: Pairs, wanted: tuple[int, ...]) -> Pairs:
    """`pairs` are in the model's order, and so is the answer."""
    actual, kept = sides.actual, Pairs()
    only_rounded = actual.stepper and actual.stepper.precision and actual.parents == sides.expected.parents
    if only_rounded or all(pair.agrees for pair in pairs.values()):
        return pairs
    ends = actual.ancestors([*wanted, *_read_by_ops_that_never_ran(sides)])
    before = _errors_before(sides, pairs)
    following: dict[int, list[Pair]] = {}  # for each tensor, itself if it has a pair, or else the next pairs
    for tensor in reversed(list(actual.values)):
        onward = {each.tensor: each for child in actual.children.get(tensor, ()) for each in following.get(child, ())}
        after = sorted(onward.values(), key=lambda each: actual.position[each.tensor])[:MAX_NEXT]
        pair = pairs.get(tensor)
        if pair and not pair.agrees and pair.basis is not Basis.STATED and tensor not in wanted:
            holds = _holds(sides, pair, after, before[tensor]) if after else tensor in ends
            if not holds or _is_side_output(sides, pair):
                alike = pair.permutation and (pair.basis is Basis.NAME or abs(pair.measures.cosine) > 0.9)
                pair = replace(pair, verdict=Verdict.REWRITTEN) if alike and after else None
        if pair:
            kept[tensor] = pair
        following[tensor] = [pair] if pair and pair.verdict is not Verdict.REWRITTEN else after
    return dict(reversed(kept.items()))


def _holds(sides: Sides, pair: Pair, after: list[Pair], error_before: float) -> bool:
    if not any(each.agrees for each in after) and any(RECOVERY * _size(each) >= _size(pair) for each in after):
        return True
    if _size(pair) <= RECOVERY * min(sides.tolerance, error_before):  # a small error that it has inherited
        return True
    actual, tensor = sides.actual, pair.tensor
    want = None if tensor in actual.repeated else sides.aligned_reference(pair)
    goals = [actual.ops[each.tensor] for each in after]
    changed = None if want is None else replay_part(actual, {tensor: like(actual.values[tensor], want)}, goals)
    if changed is None:  # Without the experiment, it holds if the error grew across it.
        return max(map(_size, after)) > RECOVERY * max(error_before, NOISE)
    replayed, changes = sides.replayed(changed), []
    for each in after:
        fits = replayed.actual.values[each.tensor].shape == actual.values[each.tensor].shape
        again = replayed.compared(each.tensor, each.reference, each.permutation if fits else None, each.basis)
        if each.agrees and not again.agrees:
            return False
        changes.append((each.measures, again.measures))
    if any(old.scaled > NOISE / 4 and new.noise < old.noise / 4 for old, new in changes):
        return True
    if any(new.scaled > NOISE and not new.noise <= 4 * old.noise for old, new in changes):
        return False
    # It makes no difference to them. That proves nothing if they are wrong anyway, or hide errors.
    undecided = any(not each.agrees or _hides_errors(actual.values[each.tensor]) for each in after)
    return undecided or _size(pair) <= RECOVERY * sides.tolerance


def _hides_errors(value: Value) -> bool:
    """Indices do, and so does a dead or saturated activation, such as the softmax of a confident classifier."""
    if is_discrete(value) or is_uniform(value):
        return True
    magnitudes = np.abs(numbers(value))
    return bool((np.minimum(magnitudes, np.abs(magnitudes - 1)) <= _SATURATED).all())


def _size(pair: Pair) -> float:
    """An error of 1 is already nonsense, so larger ones count the same."""
    return min(pair.measures.unmasked, 1.0)


def _errors_before(sides: Sides, pairs: Pairs) -> dict[int, float]:
    """For each tensor, the largest error among the nearest pairs upstream that are not grossly wrong."""
    errors: dict[int, float] = {}
    for tensor in sides.actual.values:
        errors[tensor] = max(
            (
                _size(pairs[parent]) if parent in pairs and _size(pairs[parent]) < _GROSS else errors.get(parent, 0.0)
                for parent in sides.actual.parents.get(tensor, ())
            ),
            default=0.0,
        )
    return errors


def _is_side_output(sides: Sides, pair: Pair) -> bool:
    """A nameless scalar beside an op's result, such as a zero point, follows each format's own convention.

    If it is really wrong, its reader differs.
    """
    op, is_scalar = sides.actual.ops.get(pair.tensor), sides.actual.values[pair.tensor].size == 1
    return pair.basis is Basis.STRUCTURE and is_scalar and op is not None and pair.tensor in op.writes[1:]


def _read_by_ops_that_never_ran(sides: Sides) -> list[int]:
    actual = sides.actual
    if actual.failure is None or actual.stepper is None:
        return []
    unrun = (op for op in actual.stepper.model.ops if actual.ops.keys().isdisjoint(op.writes))
    return [tensor for op in unrun for tensor in op.reads if tensor in actual.values]
