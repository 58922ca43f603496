from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from inspector.check.check import check_inputs
from inspector.check.report import first_fault_lines
from inspector.cli.options import FILE, jobs_option, json_option, show, takes_job, tell_assumptions, with_tokenizer_of
from inspector.job import Job
from inspector.progress import status_line
from inspector.report import Report
from inspector.sensitivity.half_precision import half_precision_sensitivity
from inspector.sensitivity.passes import DataSet
from inspector.sensitivity.quantised import quantised_sensitivity
from inspector.sensitivity.report import half_precision_report, quantised_report
from runtime.errors import UsageError

if TYPE_CHECKING:
    from concurrent.futures import Executor

TOP_LAYERS = 16
TOP_GROUPS = 6


@click.command()
@click.option(
    "--top",
    type=click.IntRange(1),
    metavar="N",
    help=f"How many to rank, and the longest list to try: {TOP_LAYERS} layers, or {TOP_GROUPS} with --precision.",
)
@json_option
@jobs_option
@takes_job
@click.argument("reference", type=FILE, required=False)
def sensitivity(job: Job, reference: Path | None, top: int | None, as_json: bool, executor: Executor | None) -> None:
    """Rank layers by the harm that their quantisation does to the outputs, and find a few to keep in float.

    REFERENCE is the float model that MODEL was quantised from. The list is tested, and is printed in the form that
    the quantiser takes. With --precision in place of a reference, the same is done for half precision.

    \b
    Examples:
      opscope sensitivity int8.onnx float.onnx -i photos/ --jobs 4
      opscope sensitivity net.mnn -i photos/ --precision fp16

    Exit status: 0 nothing needs to stay in float, 1 there is a list, 2 bad usage or a file that cannot be read or run.
    """
    if reference is None and job.precision is None:
        raise UsageError("Name the float model that this one was quantised from, or give --precision fp16 or bf16.")
    job = with_tokenizer_of(job, reference) if reference else job
    with status_line() as status:
        data = DataSet(job, executor, status)
        tell_assumptions(data.first_job())
        if reference:
            top = top or TOP_LAYERS
            found = quantised_sensitivity(data, Job.open(reference), top)
            report, has_list = quantised_report(found, data.skipped, top), found.kept > 0
        else:
            assert job.precision is not None
            precision = job.precision if executor else job.precision.for_many_runs()
            if not as_json:
                summary = check_inputs(replace(job, precision=precision), executor=executor, label="Checking")
                show(Report([*lines, ""] if (lines := first_fault_lines(summary)) else []))
            data = replace(data, job=replace(job, precision=None))
            half = half_precision_sensitivity(data, precision, top or TOP_GROUPS)
            report, has_list = half_precision_report(job.model, half, data.skipped), bool(half.keep)
    show(report, as_json)
    sys.exit(1 if has_list else 2 if data.skipped else 0)
