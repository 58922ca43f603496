"""Which of the pairs that differ is a fault, and which differ only by rounding."""

import math
from dataclasses import dataclass, replace

import numpy as np

from inspector.compare.benign_differences import is_cancellation, is_step_rounding, steps_apart
from inspector.compare.isolate import Isolator
from inspector.compare.pair import Pair, Pairs, Sides, Verdict

MARGIN = 3  # Up to so many tolerances of a tensor's largest value, an engine's approximations can be the cause.
QUANTISATION_NOISE = 0.03  # the same margin for a model with 8-bit tensors
DOMINANCE = 10  # An error so many times another makes that other one irrelevant.
MAX_OUTPUT_STEPS, MAX_OUTPUT_DRIFT = 2, 0.02  # what single quantisation steps may add up to at an output
HALF_PRECISION_DRIFT = 10  # tolerances that the rounding of 16-bit floats may add up to at an output
MAX_ENGINE_DRIFT = 0.05  # the same in an engine's run; right int8 kernels of MNN and XNNPACK reach 0.025


@dataclass(frozen=True, slots=True, eq=False)
class Judgement:
    pairs: Pairs
    wrong: Pair | None = None  # the first pair that is proven wrong
    drift: Pairs | None = None  # each op's own error, if none is at fault but together they spoil an output


def judge(sides: Sides, pairs: Pairs, wanted: tuple[int, ...], *, by_engine: bool) -> Judgement:
    """Find the first pair that is proven wrong.

    Each op whose result differs is run again on the reference's inputs. It is at fault if its own error is large, or if
    that error reaches an output. If no single op stands out, the outputs have drifted.
    """
    differing = [pair for pair in pairs.values() if pair.differs and not is_cancellation(sides, pair)]
    isolator = Isolator(sides, pairs)
    wrong_outputs = [pair for pair in differing if pair.tensor in wanted]
    # Nothing clears the tensors before an output that has no pair, or before an op that cannot run.
    unchecked = [tensor for tensor in wanted if tensor not in pairs]
    unchecked += failed.reads if (failed := sides.actual.failed_op) else ()
    harmful = sides.actual.ancestors([*(pair.tensor for pair in wrong_outputs), *unchecked])
    lasting = _lasting_errors(sides, pairs, wanted) if differing else {}
    candidates, stepped, gross = list[tuple[Pair, float]](), False, False
    for pair in differing:
        source = pairs.get(sides.actual.origin[pair.tensor], pair)
        if source is not pair and source.differs and pair.tensor not in wanted:
            continue  # A copy adds no error. If its order is wrong, that shows in the op that reads it.
        replayed, own = isolator.replayed(pair.tensor) or (sides, pair)
        if own.agrees and candidates and pair.permutation and pair.error == math.inf and not sides.is_quantised:
            gross = True  # A small fault has led to NaN, and the pairs of NaN tensors are mere guesses.
            break
        if own.agrees or pair.tensor in sides.carried:  # A difference in the state is from the runs before.
            continue
        if pair.tensor in sides.actual.ops and is_step_rounding(replayed, own):
            stepped = True
            continue
        gross = own.measures.unmasked > max(MARGIN * sides.tolerance, QUANTISATION_NOISE * sides.is_quantised)
        if gross or pair.tensor in harmful:
            size = _size(own, sides.is_quantised)
            fades = not gross and DOMINANCE * lasting.get(pair.tensor, size) < size
            candidates.append((pair, lasting[pair.tensor] if fades else size))
        if gross:
            break
    if gross or (candidates and not wrong_outputs):
        finalists = candidates[-1:] if gross and sides.is_quantised else candidates
        largest = max(size for _, size in finalists)
        wrong = next(pair for pair, size in finalists if DOMINANCE * size >= largest)
        return Judgement(_marked_as_rounding(sides, pairs, before=wrong), wrong)
    slack = HALF_PRECISION_DRIFT * sides.tolerance * sides.has_half_precision
    if not candidates and all(
        pair.error <= slack or (stepped and _is_within_steps(sides, pair, by_engine)) for pair in wrong_outputs
    ):
        return Judgement(_marked_as_rounding(sides, pairs))
    return _drift(sides, pairs, isolator, harmful)


def _size(own: Pair, quantised: bool) -> float:
    """Quantisation rightly wipes out the smallest parts of a tensor, so their scale does not count there."""
    return min(own.measures.unmasked if quantised else own.error, 1.0)


def _lasting_errors(sides: Sides, pairs: Pairs, wanted: tuple[int, ...]) -> dict[int, float]:
    """For each tensor, the largest error that every tensor on some path from it to an end still has.

    An approximate GELU is far off in its tiny results, but the next product hardly shows that.
    """
    lasting: dict[int, float] = {}
    for tensor in reversed(list(sides.actual.values)):
        pair = pairs.get(tensor)
        here = pair.error if pair and pair.verdict is not Verdict.REWRITTEN else math.inf
        onward = [lasting[each] for each in sides.actual.children.get(tensor, ()) if each in lasting]
        if tensor in wanted or (pair and not onward):
            lasting[tensor] = here
        elif onward:
            lasting[tensor] = min(here, max(onward))
    return lasting


def _drift(sides: Sides, pairs: Pairs, isolator: Isolator, harmful: set[int]) -> Judgement:
    """No op is grossly wrong by itself. One is still the cause if it adds far more error than any other."""
    upstream = [tensor for tensor, pair in pairs.items() if tensor in harmful and pair.verdict is not Verdict.REWRITTEN]
    own = {tensor: found for tensor in upstream if (found := isolator.own(tensor))}
    errors = {tensor: _size(pair, sides.is_quantised) for tensor, pair in own.items()}
    errors |= {tensor: pairs[tensor].error for tensor in sides.carried & pairs.keys()}
    ranked = sorted(errors, key=lambda tensor: -errors[tensor])
    floor = max([sides.tolerance / DOMINANCE, *(DOMINANCE * errors[tensor] for tensor in ranked[1:2])])
    if ranked and ranked[0] in own and errors[ranked[0]] > floor:
        wrong = replace(pairs[ranked[0]], verdict=Verdict.DIFFERS)
        return Judgement(_marked_as_rounding(sides, pairs, before=wrong) | {wrong.tensor: wrong}, wrong)
    # A difference before all the ops that add much is one that has faded again.
    sources = [tensor for tensor in ranked if DOMINANCE * errors[tensor] >= errors[ranked[0]]]
    affected = {*sources, *sides.actual.descendants(sources)}
    differing = [pairs[each] for each in upstream if pairs[each].differs and not is_cancellation(sides, pairs[each])]
    wrong = next((pair for pair in differing if pair.tensor in affected), differing[0])
    return Judgement(_marked_as_rounding(sides, pairs, before=wrong), wrong, own)


def _marked_as_rounding(sides: Sides, pairs: Pairs, before: Pair | None = None) -> Pairs:
    """The pairs, with those that differ before the first wrong one marked as rounding."""
    position = sides.actual.position
    end = position[before.tensor] if before else len(position)
    return {
        tensor: replace(pair, verdict=Verdict.ROUNDING) if pair.differs and position[tensor] < end else pair
        for tensor, pair in pairs.items()
    }


def _is_within_steps(sides: Sides, output: Pair, by_engine: bool) -> bool:
    if by_engine and output.measures.unmasked <= MAX_ENGINE_DRIFT:
        return True
    steps = steps_apart(sides, output)
    return (
        output.measures.unmasked <= MAX_OUTPUT_DRIFT if steps is None else bool(np.abs(steps).max() <= MAX_OUTPUT_STEPS)
    )
