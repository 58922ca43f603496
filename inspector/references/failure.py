"""The answer of `diff` when the engine refuses a model, aborts or hangs."""

import os
import textwrap

from inspector.job import Job
from inspector.references.base import ReferenceFailure
from inspector.references.model_reference import model_details
from inspector.report import Block, Report
from runtime.formats.registry import FORMATS
from runtime.record import record_run
from runtime.text import Line, printable

MAX_BUGS = 3


def failure_report(job: Job, failure: ReferenceFailure, memory: int) -> Report:
    """The answer when the engine fails, with the same JSON keys as any other.

    opscope's own run shows whether the model or the engine is at fault.
    """
    job = (job.sequence.independent and failure.run and job.run(failure.run).job) or job
    model, own = job.model, record_run(job.stepper(), memory=memory)
    headline, *words = str(failure).splitlines()
    blocks: list[Block] = [Line(headline, "heading"), *words]
    if len(job.sequence) > 1:
        blocks.append(f"This was on {job.sequence.name(failure.run)}.")
    remarks = [{"kind": f"engine {failure.kind}", "verdict": "differ", "message": str(failure), "op": None}]
    if own.failure:
        blocks.append(Line(f"opscope cannot run it on this input either. {own.failure}", "warning", own.failure.op))
    elif job.feed.number == failure.run:
        blocks.append(f"opscope runs {model.path.name} to its end on the same input.")
    bugs = FORMATS[model.format].harmful_bugs(model, own.values)
    for bug in bugs[:MAX_BUGS]:
        op = model.ops[bug.op]
        blocks.append(Line(f"Known engine bug at op {op.title}: {bug.message}", "warning", bug.op))
        remarks.append({"kind": "engine bug", "verdict": "differ", "message": bug.message, "op": op.name})
    about = {"kind": failure.kind, "last_words": list(failure.last_words), "run": failure.run}
    about["opscope_fails_at"] = own.failure and own.failure.op
    data = {"verdict": "differ", "first": None, "worst": None, "failure": about, "remarks": remarks}
    return Report(blocks, data | {key: [] for key in ("suspects", "pairs", "unpaired", "runs", "totals")})


def failure_as_markdown(job: Job, report: Report) -> str:
    """For --report. The engine's words may hold the model's folder, which is left out."""
    text = report.text().replace(f"{job.model.path.absolute().parent}{os.sep}", "")
    about = f"Model: {job.model.path.name}, {', '.join(model_details(job.model))}"
    return "## opscope diff\n\n" + textwrap.indent(f"{printable(about)}\n\n{text}\n", "    ")
