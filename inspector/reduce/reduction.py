"""From a model that the engine gets wrong to a folder that shows it."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from inspector.compare.run_comparison import Settings
from inspector.cut.case import checked_case
from inspector.cut.folder import case_folder, write_arrays
from inspector.job import Job
from inspector.reduce import report
from inspector.reduce.privacy import anonymised, disclosure
from inspector.reduce.script import write_script
from inspector.reduce.search import PartSearch
from inspector.reduce.symptom import Symptom, WrongResults, observe
from inspector.reduce.trial import TrialCut, Trials
from inspector.references.engine_reference import EngineProcess
from inspector.report import Report
from runtime.errors import OpscopeError
from runtime.metrics import numbers
from runtime.record import RunRecord, record_run
from runtime.text import plural

Status = Callable[[str], None]


def find_fault(job: Job, engine: EngineProcess, settings: Settings, status: Status) -> tuple[Job, Symptom]:
    """The first run that goes wrong in the engine."""
    tried: list[Job] = []
    for each in _runs(job):
        status(f"Running the whole model on {each.feed.name or 'its input'}")
        symptom = observe(engine, each, settings)
        if symptom and not (tried and _is_out_of_domain(each, symptom)):
            return each, symptom
        tried.append(each)
    if tried and (failure := record_run(tried[-1].stepper(), memory=settings.memory).failure):
        raise failure
    inputs = "this input" if len(tried) == 1 else f"these {len(tried):,} inputs"
    raise OpscopeError(
        f"There is nothing to reduce: on {inputs}, no op makes {engine.script.title} give a wrong output or fail. "
        "`opscope diff MODEL engine` shows the errors, and -i and -E choose the input and the engine's settings."
    )


def _runs(job: Job) -> Iterator[Job]:
    """A cut cannot hold what earlier runs have left in a model's variables, so the runs end there."""
    if len(job.sequence) == 1:
        yield from list(job.random_variants()) or [job]
        return
    for run in job.runs():
        if run.job is None:
            raise run.error or OpscopeError()
        if run.job.feed.variables:
            return
        yield run.job


def _is_out_of_domain(job: Job, symptom: Symptom) -> bool:
    """Whether random inputs make the model itself give NaN, which shows nothing about the engine."""
    if job.options.gives_inputs or not isinstance(symptom, WrongResults):
        return False
    return any(np.isnan(numbers(symptom.run.sides.actual.values[each])).any() for each in symptom.errors)


def reduce_fault(
    job: Job,
    symptom: Symptom,
    engine: EngineProcess,
    settings: Settings,
    status: Status,
    path: Path,
    *,
    anonymise: bool,
) -> Report:
    model = job.model
    own = (
        symptom.run.sides.actual
        if isinstance(symptom, WrongResults)
        else record_run(job.stepper(), memory=settings.memory)
    )
    trials = Trials(model, own.values, symptom, engine, settings, status)
    search = PartSearch(trials)
    if (part := search.smallest()) is None:
        raise _not_reproduced(trials, own, len(search.ops))
    candidate = anonymised(trials, TrialCut(part), job.options.seed) if anonymise else TrialCut(part)
    status("Checking the reproducer")
    with case_folder(path) as folder:
        inputs = trials.inputs(candidate)
        case = checked_case(model, part, inputs, folder, constants=candidate.constants, anonymous=candidate.anonymous)
        write_arrays(case, folder)
        script = write_script(case, trials.symptom, engine.options, engine.python, settings.tolerance)
        found = report.Reproducer(
            model, part, case, trials.symptom, disclosure(trials, candidate), script, trials.count
        )
        (folder / report.NAME).write_text(report.bug_report(found, engine.script.title), encoding="utf-8")
    return report.summary(found, engine.script.title, path)


def _not_reproduced(trials: Trials, own: RunRecord, count: int) -> OpscopeError:
    original = trials.original
    fault = "The engine's results are wrong." if isinstance(original, WrongResults) else original.summary
    if own.failure:
        why = f"opscope cannot run the model either, so the fault may be the model's. {own.failure}"
    elif trials.refusal:
        why = f"Some parts could not be written: {trials.refusal.rstrip('.')}."
    elif any(op.subgraphs for op in trials.model.ops):
        why = "It may lie in a subgraph, which a cut cannot hold."
    else:
        why = "It may come from what a cut leaves out, such as free dimensions, metadata or unused tensors."
    return OpscopeError(f"{fault} But no cut shows that, not even one of {plural(count, 'op')}. {why}")
