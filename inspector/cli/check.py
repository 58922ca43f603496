from __future__ import annotations

import sys
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from inspector.check.check import check_inputs, keep_advice
from inspector.check.report import debugger_commands, findings_report
from inspector.cli.next_command import given_options, typed
from inspector.cli.options import JOB_OPTIONS, jobs_option, json_option, show, takes_job, tell_assumptions
from inspector.job import Job
from inspector.progress import status_line
from inspector.report import Report

if TYPE_CHECKING:
    from concurrent.futures import Executor

ROWS = 20


@click.command()
@click.option("--all", "everything", is_flag=True, help="List every fault and warning.")
@json_option
@jobs_option
@takes_job
def check(job: Job, everything: bool, as_json: bool, executor: Executor | None) -> None:
    """Find the first NaN or Inf and its cause, and other faults that need no reference.

    These are NaN or Inf in the weights, ops in training mode, and known bugs of the engine. Dead, constant and
    saturated tensors are warnings. With --precision, outputs that half precision makes wrong are a fault too, and
    the answer names the modules or ops to keep in float32.

    \b
    Examples:
      opscope check net.mnn -i cat.jpg
      opscope check net.mnn -i photos/ --jobs 4          every input in a folder; names those that fail
      opscope check net.mnn -i cat.jpg --precision fp16  NaN only on the phone

    Exit status: 0 nothing but warnings, 1 a fault, 2 bad usage or a file that cannot be read or run.
    """
    if first := next((run.job for run in job.runs() if run.job), None):
        tell_assumptions(first)
    summary = check_inputs(job, executor=executor, label="Checking")
    findings = findings_report(summary, None if everything else ROWS)
    if not as_json:
        show(findings)  # The search for a --keep list can take a while.
    with status_line() as status:
        advice = keep_advice(summary, progress=status)
    if as_json:
        show(replace(findings, data=findings.data | {"precision": advice.data}) if advice else findings, as_json)
    elif advice:
        show(Report(["", *advice.blocks]))
    elif commands := debugger_commands(summary):
        script = "".join(f" -ex {typed(each)}" for each in commands)
        show(Report(["", f"To look at it: opscope {typed(job.model.path)}{given_options(JOB_OPTIONS)}{script}"]))
    sys.exit(1 if summary.faults else 2 if summary.unchecked else 0)
