"""Compare a model with a reference: another model, a file of arrays, or an engine's dump."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import count
from pathlib import Path

import numpy as np

from inspector.compare.blame import earlier_fault
from inspector.compare.comparison import Comparison
from inspector.compare.isolate import isolated, within_a_step
from inspector.compare.judge import inherited, judged
from inspector.compare.pair import Pair, Sides, Verdict
from inspector.compare.references import Reference, open_reference
from inspector.compare.ties import is_another_draw, is_tie
from inspector.inputs.feed import OriginKind
from inspector.job import Job
from runtime.errors import UsageError
from runtime.execute import Iterations, Stepper
from runtime.model import Model
from runtime.record import RunRecord, Tick, record_run
from runtime.replay import like
from runtime.value import Value

Pairs = dict[int, Pair]  # by tensor of the model
MOST_GROWTH = 30  # of an error in one op, by rounding or by the op's own steepness
MOST_TIES = 16  # each costs another run


def compare(
    job: Job,
    reference: str | Path | Model,
    *,
    isolate: bool = False,
    tolerance: float = 1e-3,
    tick: Tick = lambda: None,
) -> Comparison:
    """`tick` is called after each step of each run, and may raise to interrupt."""
    other = open_reference(job, reference, tick)
    with np.errstate(all="ignore"):
        sides, pairs, ties, stepper = _paired_past_ties(other, tolerance, tick)
        alone = partial(isolated, sides, ours=stepper, theirs=other.stepper, tick=tick)
        pairs, drift = _without_rounding(sides, pairs, cache(partial(alone, pairs)))
        first = _first(pairs)
        # Any exact tensor would seem to mend an error that is inherited.
        if not (first and _could_be_inherited(sides, pairs, first)) and (earlier := earlier_fault(sides, pairs, first)):
            merged = {**pairs, earlier.tensor: earlier}
            pairs = {tensor: merged[tensor] for tensor in sides.ours.values if tensor in merged}
        _check_conclusive(sides, pairs, other.path)
        _check_same_input(other.job, sides, pairs, other.path)
        own, spare = alone(pairs) if isolate else None, other.spare(sides, pairs.values())
    return Comparison(other.job, other.path, sides, pairs | ties, own, spare, other.notes, drift)


def _paired_past_ties(other: Reference, tolerance: float, tick: Tick) -> tuple[Sides, Pairs, Pairs, Stepper]:
    """At a tie or a draw the model runs again with the reference's choice, so that what follows is still checked."""
    ties: Pairs = {}
    edits: dict[int, dict[Iterations | None, Value]] = {}
    for runs in count():
        stepper = other.job.stepper(edits)
        ours = record_run(stepper, tick)
        sides, pairs, ends = other.paired(ours, tolerance)
        pairs = judged(sides, pairs, [*ends, *_read_by_what_never_ran(ours)])
        found = _partings(sides, pairs, {*ties, *ours.repeated})
        if not found or runs == MOST_TIES:
            break
        for pair in found:
            choice = sides.brought(pair)
            assert choice is not None
            ties[pair.tensor], edits[pair.tensor] = pair, {None: like(ours.values[pair.tensor], choice)}
    return sides, pairs, ties, stepper


def _partings(sides: Sides, pairs: Pairs, barred: set[int]) -> list[Pair]:
    """All the draws, or else the first difference if it is a tie."""
    if draws := [pair for tensor, pair in pairs.items() if tensor not in barred and is_another_draw(sides, pair)]:
        return [replace(pair, verdict=Verdict.RANDOM) for pair in draws]
    first = _first(pairs)
    return (
        [replace(first, verdict=Verdict.TIE)] if first and first.tensor not in barred and is_tie(sides, first) else []
    )


def _read_by_what_never_ran(side: RunRecord) -> list[int]:
    if side.failure is None or side.model is None:
        return []
    unrun = (op for op in side.model.ops if not any(each in side.work for each in op.writes))
    return [tensor for op in unrun for tensor in op.reads if tensor in side.values]


def _first(pairs: Mapping[int, Pair]) -> Pair | None:
    return next((pair for pair in pairs.values() if pair.verdict is Verdict.DIFFERS), None)


def _could_be_inherited(sides: Sides, pairs: Pairs, first: Pair) -> bool:
    """Whether the errors upstream, though within the tolerance, are of a size to account for this one."""
    return first.measures.error < MOST_GROWTH * inherited(sides, pairs)[first.tensor]


def _without_rounding(sides: Sides, pairs: Pairs, own: Callable[[], Pairs]) -> tuple[Pairs, Pairs]:
    """Small errors add up until one crosses the tolerance, at an op that is not at fault.

    If such drift is all there is, and yet reaches an output, each op's own error is given too.
    """
    first = _first(pairs)
    if first is None or first.arrangement is None or first.tensor not in sides.ours.ops:
        return pairs, {}
    if not sides.ours.values[first.tensor].quant and not _could_be_inherited(sides, pairs, first):
        return pairs, {}
    excused, stepped = Pairs(), False
    for tensor, pair in pairs.items():
        source = excused.get(sides.ours.origin[tensor])
        if source and not pair.agrees and pair.measures.absolute == source.measures.absolute:  # merely rearranged
            excused[tensor] = replace(pair, verdict=Verdict.ROUNDING)
        elif pair.verdict is Verdict.DIFFERS:
            alone = own().get(tensor) if pair.arrangement else None  # no rounding excuses a shape
            step = alone is not None and within_a_step(sides, pair, alone)
            if alone is None or not (step or (alone.agrees and alone.measures.unmasked <= sides.tolerance)):
                return pairs | excused, {}
            excused[tensor], stepped = replace(pair, verdict=Verdict.ROUNDING), stepped or step
    assert sides.ours.model is not None
    if not stepped and excused.keys() & set(sides.ours.model.outputs):
        return pairs, own()
    return pairs | excused, {}


def _check_conclusive(sides: Sides, pairs: Mapping[int, Pair], path: Path) -> None:
    """Having found no difference means nothing if a run broke off, or if nothing was compared."""
    if _first(pairs):
        return
    if failure := sides.ours.failure:
        raise failure
    if failure := sides.theirs.failure:
        raise UsageError(f"The reference {path} cannot be run to its end. {failure}")
    assert sides.ours.model is not None
    if not pairs.keys() & sides.ours.ops.keys() and not pairs.keys() & set(sides.ours.model.outputs):
        raise UsageError(f"No tensor of {path} could be paired with one that {sides.ours.model.path.name} computes.")


def _check_same_input(job: Job, sides: Sides, pairs: Mapping[int, Pair], path: Path) -> None:
    invented = any(origin.kind is OriginKind.RANDOM for origin in job.feed.origins.values())
    computed = (pair for pair in pairs.values() if pair.tensor in sides.ours.ops and sides.ours.varies(pair.tensor))
    if invented and sides.theirs.model is None and not any(pair.agrees for pair in computed):
        raise UsageError(
            f"Nothing in {path} agrees with a run on random inputs; give the input it was made from with -i."
        )
