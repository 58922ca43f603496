"""Compare a model with a reference over a sequence of inputs."""

from __future__ import annotations

import math
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from inspector.compare.caveats import Outcome, Remark, RemarkKind
from inspector.compare.clipping import needs_large_inputs, shows_wrong_limit
from inspector.compare.comparison import Comparison
from inspector.compare.isolate import ranked_by_own_error
from inspector.compare.run_comparison import RunComparison, Settings, compare_run
from inspector.compare.summary import RunResult, RunSummary, Totals, summarise
from inspector.inputs.feed import OriginKind
from inspector.inputs.random_inputs import Distribution
from inspector.inputs.sequence import CarriedState
from inspector.job import Job, Run
from inspector.parallel import map_runs, with_progress
from inspector.references.base import Lockstep, Reference, ReferenceRun
from inspector.references.kinds import open_reference
from runtime.errors import OpscopeError, UsageError
from runtime.execute import Edits
from runtime.metrics import numbers
from runtime.model import Model
from runtime.record import DEFAULT_MEMORY, Tick
from runtime.replay import like
from runtime.value import Value

if TYPE_CHECKING:
    from concurrent.futures import Executor

Compared = tuple[RunSummary, RunComparison | None]


def _no_tick() -> None:
    pass


def compare(
    job: Job,
    reference: Reference | Model | str | Path,
    *,
    isolate: bool = False,
    tolerance: float = 1e-3,
    tick: Tick = _no_tick,
    edits: Edits | None = None,
    memory: int = DEFAULT_MEMORY,
    executor: Executor | None = None,
    progress: bool = False,
) -> Comparison:
    """Compare every run of the job or, if it is the job of one run, that run alone.

    `memory` bounds the tensors that are kept; the rest wait on disk. Independent runs go to the `executor`.
    """
    other = open_reference(job, reference)
    if job.chosen_feed and job.chosen_feed.variables:  # The reference builds up its own variables from the first run.
        job = replace(job, chosen_feed=None)
    job, notes = _with_dumped_inputs(job, other)
    # Two runs are held at a time, the one that is shown and the current one, and each has two sides.
    settings, label = Settings(tolerance, tick, memory // 4, edits), "Comparing" if progress else None
    if len(job.sequence) > 1 and job.chosen_feed is None:
        parallel = executor is not None and job.sequence.independent and other.takes_any_input
        runs = (
            _in_parallel(job, other, settings, executor, label) if parallel else _in_order(job, other, settings, label)
        )
    else:
        runs = _single(job, other, settings, notes)
    totals, shown = Totals(), None
    with closing(runs):
        for summary, run in runs:
            if run and (shown is None or (summary.result.outcome is Outcome.DIFFER and not totals.wrong)):
                shown = run
            totals.add(summary)
    if shown is None:
        measured = [each for each in totals.results if not math.isnan(each.error)]
        number = (totals.wrong or measured or totals.results)[0].number
        if (chosen := job.run(number)).job is None:
            raise chosen.error or OpscopeError()
        shown = _compare_alone(chosen.job, other, settings)
    _refuse_other_inputs(shown, other)
    bugs = {
        remark.op for remark in totals.remarks if remark.kind == RemarkKind.ENGINE_BUG and shown.reference_run.by_engine
    }
    shown = shown.localized(tick, bugs)
    own, ranks = ranked_by_own_error(shown.sides, shown.pairs, tick) if isolate else (None, {})
    return Comparison(other, shown, totals, own, ranks, [*notes, *shown.reference_run.notes])


def _compare_alone(job: Job, reference: Reference, settings: Settings) -> RunComparison:
    with closing(Lockstep(reference.runs, settings.tick, settings.memory)) as other:
        return compare_run(job, other.run(job.feed), settings)


def _single(job: Job, reference: Reference, settings: Settings, notes: list[str]) -> Generator[Compared]:
    """One kind of random input can hide a fault, so several are tried until one shows a difference."""
    variants = list(job.random_variants()) if reference.takes_any_input and job.chosen_feed is None else []
    variants = [each.with_feed(reference.within_domain(each.feed)) for each in variants]
    large = variants.pop() if variants and variants[-1].options.distribution is Distribution.LARGE else None
    if len(variants) < 2:
        job = job.with_feed(replace(reference.within_domain(job.feed), name=job.feed.name or job.sequence.name(0)))
        run = _compare_alone(job, reference, settings)
        yield summarise(run, reference.name, with_bugs=True), run
        return
    used, skipped = list[str](), list[str]()
    with closing(Lockstep(reference.runs, settings.tick, settings.memory)) as other:
        for variant in variants:
            expected = other.run(variant.feed)
            if not _is_in_domain(expected) and (used or variant is not variants[-1]):
                skipped.append(variant.feed.name)
                continue
            run = compare_run(variant, expected, settings)
            summary = summarise(run, reference.name, with_bugs=True)
            used.append(variant.feed.name)
            yield summary, run
            if summary.result.outcome is not Outcome.AGREE:
                break
        else:
            if large and needs_large_inputs(run) and _is_in_domain(expected := other.run(large.feed)):
                run = compare_run(large, expected, settings)
                summary = summarise(run, reference.name, with_bugs=False)
                if summary.result.outcome is Outcome.AGREE or shows_wrong_limit(run):
                    used.append(large.feed.name)
                    yield summary, run
    if all(origin.kind is OriginKind.RANDOM for origin in job.feed.origins.values()):
        notes.append(f"No input was given, so these were tried: {'; '.join(used)}.")
    elif len(used) > 1:
        notes.append(f"For the inputs that were not given, these were tried: {'; '.join(used)}.")
    if skipped:
        notes.append(f"The reference itself fails or gives NaN on these, so they were skipped: {'; '.join(skipped)}.")


def _is_in_domain(run: ReferenceRun) -> bool:
    record = run.record
    outputs = (record.values[each] for each in record.outputs if each in record.values)
    return record.failure is None and not any(np.isnan(numbers(value)).any() for value in outputs)


def _in_order(job: Job, reference: Reference, settings: Settings, label: str | None) -> Generator[Compared]:
    """Each side carries its own state, so that drift builds up as it would. Both get the reference's tokens."""
    sequence = job.sequence
    state: CarriedState | None = None
    other_state: CarriedState | None = None
    with closing(Lockstep(reference.runs, settings.tick, settings.memory)) as other:
        for number in with_progress(range(len(sequence)), len(sequence), label):
            current = job.run(number, state, other_state)
            if current.job is None:
                yield _unreadable(current), None
                continue
            feed = sequence.feed(number, other_state) if other_state else current.job.feed
            run = compare_run(current.job, other.run(feed), settings)
            yield summarise(run, reference.name, with_bugs=number == 0), run
            if not sequence.independent and number + 1 < len(sequence):
                if (outputs := _reference_outputs(run)) is None:
                    return  # The run's own finding says why there is no state to go on from.
                state = sequence.state_after(current.job.feed, run.sides.actual.values, run.sides.actual.variables)
                other_state = sequence.state_after(feed, outputs)


def _reference_outputs(run: RunComparison) -> dict[int, Value] | None:
    """What the next feed is made from, in the model's terms."""
    outputs = {}
    for tensor in run.job.sequence.outputs:
        value, want = run.sides.actual.values.get(tensor), run.reference_of(tensor)
        if value is None or (want is None and tensor in run.wanted):
            return None
        outputs[tensor] = value if want is None else like(value, want)
    return outputs


def _in_parallel(
    job: Job, reference: Reference, settings: Settings, executor: Executor | None, label: str | None
) -> Generator[Compared]:
    summarise_run = partial(_summary_of, reference, replace(settings, tick=_no_tick))
    for summary in map_runs(job, summarise_run, executor, label=label):
        settings.tick()
        yield summary, None


def _summary_of(reference: Reference, settings: Settings, run: Run) -> RunSummary:
    if run.job is None:
        return _unreadable(run)
    return summarise(_compare_alone(run.job, reference, settings), reference.name, with_bugs=run.number == 0)


def _unreadable(run: Run) -> RunSummary:
    result = RunResult(run.number, run.name, Outcome.NO_ANSWER, math.nan)
    return RunSummary(
        result, [Remark(RemarkKind.UNREADABLE, Outcome.NO_ANSWER, f"{run.name} was not compared. {run.error}")]
    )


def _with_dumped_inputs(job: Job, reference: Reference) -> tuple[Job, list[str]]:
    """Random inputs can agree with no dump, so a dump's own inputs are used if the user gave none."""
    options = job.options
    if options.sources or options.arrays or options.dataset or options.prompt or not (inputs := reference.own_inputs()):
        return job, []
    options = replace(options, arrays=inputs[0]) if len(inputs) == 1 else replace(options, dataset=inputs)
    return replace(job, options=options, chosen_feed=None), [f"The inputs are those in {reference.name}."]


def _refuse_other_inputs(run: RunComparison, reference: Reference) -> None:
    actual = run.sides.actual
    is_random = any(origin.kind is OriginKind.RANDOM for origin in run.job.feed.origins.values())
    computed = (pair for pair in run.pairs.values() if pair.tensor in actual.ops and actual.varies(pair.tensor))
    if is_random and not reference.takes_any_input and not any(pair.agrees for pair in computed):
        raise UsageError(
            f"Nothing in {reference.name} agrees with a run on random inputs; give the input it was made from with -i."
        )
