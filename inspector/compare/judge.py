"""Which of the pairs that differ are faults, and which are steps of another formula for the same result."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from inspector.compare.follow import families
from inspector.compare.pair import NOISE, Basis, Pair, Sides, Verdict
from runtime.metrics import is_discrete

FUSED_AT_MOST = 8
_SUMS = {"add", "sub", "reduce_sum", "reduce_mean", "average_pool"}


def judged(sides: Sides, pairs: Mapping[int, Pair], ends: Iterable[int]) -> dict[int, Pair]:
    """The pairs in the model's order. `ends` are tensors after which nothing can agree again."""
    ours = sides.ours
    sound = {tensor for tensor, pair in pairs.items() if pair.agrees and pair.measures.unmasked <= sides.tolerance}
    stated = [tensor for tensor, pair in pairs.items() if pair.basis is Basis.STATED]
    lasting = ours.ancestors({*stated, *ends} - sound, lambda tensor: tensor not in sound)
    before, after = inherited(sides, pairs), _surviving(sides, pairs)
    mistaken = _mistaken(sides, pairs)

    def verdict(pair: Pair) -> Verdict | None:
        tensor = pair.tensor
        if pair.agrees:
            return Verdict.AGREES
        if _cancels(sides, pair):
            return Verdict.ROUNDING
        if _is_side_output(sides, pair) or tensor in mistaken:
            return None
        if tensor in lasting:
            return Verdict.DIFFERS
        if pair.arrangement is None or tensor not in after:
            return None
        # Everything downstream agrees. A fault may have faded; or the two compute one thing in two ways.
        faded = after[tensor] > max(NOISE, 10 * before[tensor])
        drifted = pair.measures.error < 10 * before[tensor]  # another formula would not come this close
        if (faded or drifted or pair.basis is Basis.NAME) and _same_op(sides, pair):
            return Verdict.DIFFERS
        return Verdict.REWRITTEN if pair.basis is Basis.NAME or abs(pair.measures.cosine) > 0.9 else None

    verdicts = ((pairs[tensor], verdict(pairs[tensor])) for tensor in ours.values if tensor in pairs)
    return {
        pair.tensor: pair if said is pair.verdict else replace(pair, verdict=said) for pair, said in verdicts if said
    }


def inherited(sides: Sides, pairs: Mapping[int, Pair]) -> dict[int, float]:
    """For each tensor, the largest error among the nearest pairs upstream that agree."""
    errors: dict[int, float] = {}
    for tensor in sides.ours.values:
        errors[tensor] = max(
            (
                pairs[parent].measures.unmasked if parent in pairs and pairs[parent].agrees else errors.get(parent, 0.0)
                for parent in sides.ours.parents.get(tensor, ())
            ),
            default=0.0,
        )
    return errors


def _surviving(sides: Sides, pairs: Mapping[int, Pair]) -> dict[int, float]:
    """The same downstream. Equal indices or truth values hide any error, so they count as unbounded."""
    ours, errors = sides.ours, dict[int, float]()
    for tensor in reversed(ours.values):
        pair = pairs.get(tensor)
        if pair and pair.agrees:
            errors[tensor] = math.inf if is_discrete(ours.values[tensor]) else pair.measures.unmasked
        elif onward := [errors[child] for child in ours.children.get(tensor, ()) if child in errors]:
            errors[tensor] = max(onward)
    return errors


def _same_op(sides: Sides, pair: Pair) -> bool:
    ours, theirs = sides.ours, sides.theirs
    if theirs.model is None:
        return True
    if pair.tensor in ours.repeated:  # two loops need not end on the same turn
        return False
    tensor, reference = ours.origin[pair.tensor], theirs.origin[pair.reference]
    if tensor not in ours.work or reference not in theirs.work:
        return False
    # Theirs may be the last of several ops that ours fuses.
    near = theirs.position[reference] - FUSED_AT_MOST
    route = theirs.ancestors([reference], lambda each: theirs.position.get(each, near) > near)
    wanted = families(ours.work[tensor])
    return not wanted or any(families(theirs.work[each]) == wanted for each in route if each in theirs.work)


def _mistaken(sides: Sides, pairs: Mapping[int, Pair]) -> set[int]:
    """Pairs by structure alone with unrelated values, from which alone a nearly right tensor is then made.

    Nonsense does not recover like that, so these were paired wrongly, inside a formula that was rewritten.
    """
    ours = sides.ours
    unrelated = {each for each, pair in pairs.items() if pair.basis is Basis.STRUCTURE and pair.measures.error > 0.5}
    close = [
        tensor
        for tensor, pair in pairs.items()
        if pair.basis is Basis.NAME and not pair.agrees and pair.measures.error < 0.25 and pair.measures.cosine > 0.98
    ]

    def has_no_other_source(tensor: int) -> bool:
        size = ours.values[tensor].size
        whole = (each for each in ours.parents.get(tensor, ()) if each in pairs and ours.values[each].size >= size)
        return all(each in unrelated for each in whole)

    def between(tensor: int) -> bool:
        return tensor in ours.values and (tensor not in pairs or tensor in unrelated) and has_no_other_source(tensor)

    return unrelated & ours.ancestors(filter(has_no_other_source, close), between) if unrelated else set()


def _is_side_output(sides: Sides, pair: Pair) -> bool:
    """A nameless scalar beside an op's result, such as a zero point, goes by each format's own convention.

    If it is really wrong, its reader differs.
    """
    op = sides.ours.ops.get(pair.tensor)
    is_scalar = sides.ours.values[pair.tensor].size == 1
    return pair.basis is Basis.STRUCTURE and is_scalar and op is not None and pair.tensor in op.writes[1:]


def _cancels(sides: Sides, pair: Pair) -> bool:
    """A sum that comes to nothing, such as the mean of normalised values, holds only rounding noise."""
    ours = sides.ours
    origin = ours.origin[pair.tensor]
    if (
        not ours.work.get(origin, {""}) <= _SUMS
        or is_discrete(ours.values[origin])
        or not pair.measures.absolute < 1e-3
    ):
        return False
    terms = [ours.numbers(parent) for parent in ours.parents.get(origin, ()) if parent in ours.values]
    peak = max((float(np.abs(each).max(initial=0)) for each in terms), default=0.0)
    count = max((each.size for each in terms), default=0) / ours.values[origin].size
    summed = math.sqrt(count) if "reduce_sum" in ours.work[origin] else 1
    return pair.measures.absolute <= 1e-6 * peak * summed
