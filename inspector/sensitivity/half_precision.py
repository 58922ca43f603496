"""The harm that half precision does in each family of modules, and a list to keep in float32 that suits every input."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from inspector.check.mixed_precision import FailsInFloat32, Group, KeepSearch, Progress
from inspector.check.one_input import stepper_in
from inspector.job import Job
from inspector.sensitivity.passes import DataSet
from inspector.sensitivity.quality import Quality, class_score_outputs, quality_of
from runtime.errors import RunError
from runtime.execute import State
from runtime.precision import Precision


@dataclass(frozen=True, slots=True, eq=False)
class HalfPrecisionSensitivity:
    ranking: Sequence[tuple[Group, Quality]]  # each group begins with the op whose own error is largest
    precision: Precision
    keep: Group  # in addition to the ops that the precision keeps
    curve: Sequence[tuple[Group, Quality]]  # with this group in float32 as well as those before it; the first is empty


def half_precision_sensitivity(data: DataSet, precision: Precision, top: int) -> HalfPrecisionSensitivity:
    """`data` has no precision, so that any state it carries is that of float32."""
    shared = precision.for_many_runs()
    search, found = _keep_list_for_all(data, shared)
    kept, families = set(found), search.families()
    kept_groups = [part for each in families if (part := tuple(index for index in each if index in kept))]
    others = [part for each in families if (part := tuple(index for index in each if index not in kept))]
    groups = [*kept_groups, *others[: max(top - len(kept_groups), 0)]]
    everything = frozenset(index for each in families for index in each)
    growing = [everything.difference(*kept_groups[:count]) for count in range(len(kept_groups) + 1)]
    class_scores = class_score_outputs(data.job.model, search.outputs)
    trials = partial(_trials, precision if data.executor else shared, [*map(frozenset, groups), *growing], class_scores)
    qualities = data.measure(trials)
    ranking = sorted(zip(groups, qualities, strict=False), key=lambda each: -each[1].harm)
    return HalfPrecisionSensitivity(
        ranking, precision, found, list(zip([(), *kept_groups], qualities[len(groups) :], strict=True))
    )


def _keep_list_for_all(data: DataSet, precision: Precision) -> tuple[KeepSearch, Group]:
    """Search on the first input, and then add to the list whatever each further input needs."""
    first: KeepSearch | None = None
    found: Group = ()
    for run in data.job.runs():
        if run.job is None:
            data.skipped[run.name] = str(run.error)
            continue
        progress = partial(_prefixed, data.progress, f"Input {run.number + 1:,} of {len(data.job.sequence):,}")
        progress("Checking the list so far")
        try:
            search = KeepSearch(run.job, replace(precision, kept=precision.kept.union(found)), lambda: None, progress)
        except (RunError, FailsInFloat32) as error:
            data.skipped[run.name] = str(error)
            continue
        first, found = first or search, (*found, *search.search().ops)
    if first is None:
        raise data.no_usable_input()
    return first, found


def _prefixed(progress: Progress, prefix: str, message: str) -> None:
    progress(f"{prefix}. {message}")


def _trials(
    precision: Precision,
    selections: Sequence[frozenset[int]],
    class_scores: frozenset[int],
    job: Job,
    progress: Progress,
) -> list[Quality]:
    """The quality with just the selected ops in half precision, each resumed from the checkpoint before the first."""
    model, stepper = job.model, stepper_in(job, None)
    wanted = set(job.only or model.outputs)
    state, outputs = stepper.start(), dict(stepper.inputs)
    starts: dict[int, State] = {}
    for step in stepper.steps():
        starts |= {at: state for at, ops in enumerate(selections) if at not in starts and step.op.index in ops}
        outputs.update((index, value) for index, value in step.written.items() if index in wanted)
        state = step.state
    exact, qualities = {index: outputs[index] for index in wanted & outputs.keys()}, []
    precision = precision.for_many_runs()
    for at, ops in enumerate(selections):
        progress(f"trial {at + 1:,} of {len(selections):,}")
        got = dict(exact)
        stepper = stepper_in(job, replace(precision, kept=frozenset(range(len(model.ops))) - ops))
        try:
            for step in stepper.steps(starts.get(at, state)):
                got.update((index, value) for index, value in step.written.items() if index in wanted)
        except RunError:
            got = {}
        qualities.append(quality_of(got, exact, class_scores))
    return qualities
