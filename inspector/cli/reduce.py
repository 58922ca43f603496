"""opscope reduce: the smallest cut that the real engine still gets wrong."""

from pathlib import Path

import click

from inspector.cli.driver_options import driver_options
from inspector.cli.memory_option import memory_option
from inspector.cli.options import FILE, json_option, show, takes_job, tell_assumptions
from inspector.cli.tolerance_option import tolerance_option
from inspector.compare.run_comparison import Settings
from inspector.cut.folder import check_target
from inspector.job import Job
from inspector.progress import status_line
from inspector.reduce.reduction import find_fault, reduce_fault
from inspector.references.driver_process import DriverOptions
from inspector.references.engine_reference import EngineProcess, engine_for
from runtime.errors import UsageError


@click.command()
@click.option("-o", "--output", type=FILE, required=True, metavar="FOLDER", help="A new folder, or an earlier cut.")
@tolerance_option
@click.option("--real-data", is_flag=True, help="Keep the model's names, weights and inputs.")
@driver_options
@memory_option
@json_option
@takes_job
def reduce(
    job: Job, output: Path, tolerance: float, real_data: bool, driver: DriverOptions, memory: int, as_json: bool
) -> None:
    """Find the smallest part of a model that its engine gets wrong, refuses or crashes on.

    Names, weights and inputs are then replaced, wherever the fault still shows. The folder gets the cut, a script that
    shows the fault with the engine alone, and a report for a bug tracker.

    \b
    Examples:
      opscope reduce net.mnn -i cat.jpg -o case
      opscope reduce net.tflite -E precision=fp16 --python ~/litert/bin/python -o case

    Exit status: 0 it wrote a reproducer, 2 there is no fault, or no cut shows it.
    """
    if job.precision or job.only:
        raise UsageError("`reduce` takes neither --precision nor --only. For the engine's fp16, give -E precision=…")
    check_target(job, output)
    settings = Settings(tolerance, lambda: None, memory // 4)
    with status_line() as status, EngineProcess(engine_for(job.model), driver) as engine:
        job, symptom = find_fault(job, engine, settings, status)
        report = reduce_fault(job, symptom, engine, settings, status, output, anonymise=not real_data)
    tell_assumptions(job)
    show(report, as_json)
