"""Run a model on each of its inputs, and say what is wrong."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from inspector.check.finding import Finding, Problem
from inspector.check.mixed_precision import FailsInFloat32, Progress, find_keep_list, keep_report
from inspector.check.one_input import InputChecker
from inspector.check.report import findings_report
from inspector.check.summary import CheckSummary
from inspector.check.weights import nonfinite_weights
from inspector.job import Job
from inspector.parallel import map_runs
from inspector.report import Report
from runtime.errors import UsageError
from runtime.model import Op, Trait
from runtime.record import Tick

if TYPE_CHECKING:
    from concurrent.futures import Executor


def check(job: Job, tick: Tick | None = None, executor: Executor | None = None) -> Report:
    """`data["first"]` is None if nothing is wrong. `tick` is called after each step, and may raise to interrupt."""
    summary = check_inputs(job, tick, executor)
    findings, advice = findings_report(summary), keep_advice(summary, tick)
    if advice is None:
        return findings
    return replace(
        findings, blocks=[*findings.blocks, "", *advice.blocks], data=findings.data | {"precision": advice.data}
    )


def check_inputs(
    job: Job, tick: Tick | None = None, executor: Executor | None = None, label: str | None = None
) -> CheckSummary:
    """With a `label`, a terminal shows the progress."""
    if not (job.only or job.model.outputs):
        raise UsageError(f"{job.model.path.name} has no outputs, so there is nothing to check.")
    if job.precision and executor is None:
        job = replace(job, precision=job.precision.for_many_runs())
    summary = CheckSummary(job)
    for result in map_runs(job, InputChecker(None if executor else tick), executor, label=label):
        summary.add(result)
    if not summary.checked:
        name, error = summary.unchecked[0]
        raise UsageError(f"None of the {len(summary.unchecked):,} inputs could be checked. {name}: {error}")
    ops = [op for op in job.model.ops if job.needed is None or op.index in job.needed]
    summary.model_faults += [*_in_training_mode(ops), *nonfinite_weights(job.model, ops, summary.intended_inf)]
    return summary


def keep_advice(summary: CheckSummary, tick: Tick | None = None, progress: Progress | None = None) -> Report | None:
    """The ops to keep in float32, for the first input that fails or else the worst. None if that cannot help."""
    shown, precision = summary.worst_in_half_precision, summary.job.precision
    if precision is None or shown is None:
        return None
    job = shown.job or summary.job.run(shown.number).job
    assert job is not None
    with suppress(FailsInFloat32):  # Earlier runs can leave a state that float32 fails on too.
        found = find_keep_list(job, tick or (lambda: None), progress)
        if found.needed or not shown.fault:
            return keep_report(job.model, found)
    advice = "The error builds up in the state over several runs. Keep the ops that update the state in float32."
    return Report([advice], {"name": precision.name, "simulated": True, "output_error": shown.output_error})


def _in_training_mode(ops: list[Op]) -> Iterator[Finding]:
    for op in ops:
        if Trait.TRAINING in op.traits:
            reason = (
                f"comes from a {op.type} in training mode, so it is not what the trained model gives. "
                "Call eval() on the model before you export it"
            )
            yield Finding(Problem.TRAINING, (*op.writes, None)[0], op.index, reason)
