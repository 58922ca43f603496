import sys
from pathlib import Path

import click

from inspector.cli.driver_options import driver_options
from inspector.cli.memory_option import memory_option
from inspector.cli.options import FILE, json_option, show, takes_job, tell, tell_assumptions
from inspector.job import Job
from inspector.references.base import ReferenceFailure
from inspector.references.driver_process import DriverOptions
from inspector.references.failure import failure_report
from runtime.errors import UsageError
from runtime.plan.plan import Plan
from runtime.planning import make_plan


@click.command()
@takes_job
@click.argument("file", type=FILE, required=False, metavar="[PROFILE]")
@click.option(
    "--repeats",
    type=click.IntRange(1, 10_000),
    metavar="N",
    help="How often to time the model. By default, from 5 to 50 times, as many as fit in 4 seconds.",
)
@click.option(
    "--optimized",
    type=FILE,
    metavar="FILE.onnx",
    help="With onnxruntime's PROFILE, the optimised graph that it saved on the same device.",
)
@click.option("--all", "everything", is_flag=True, help="List every row of each table.")
@click.option("--tui", is_flag=True, help="Open the debugger, with the times beside the ops.")
@driver_options
@memory_option
@json_option
def profile(
    job: Job,
    file: Path | None,
    repeats: int | None,
    optimized: Path | None,
    everything: bool,
    tui: bool,
    driver: DriverOptions,
    memory: int,
    as_json: bool,
) -> None:
    """Show measured time by op, type and module.

    Without PROFILE, MNN or onnxruntime times the model on this machine. PROFILE is a file from a device: onnxruntime's
    JSON, the output of MNN's timeProfile.out, or the op profile of TFLite's benchmark_model as text or CSV.

    \b
    Examples:
      opscope profile net.mnn --shape 1x3x640x640    where the time goes, and what causes each Raster
      opscope profile net.onnx -E threads=4 --tui    the times in the tree and on the map
      opscope profile net.tflite times.txt           what the phone measured

    Exit status: 0 there are times, 1 the engine refused the model, aborted or hung, 2 no answer.
    """
    from inspector.profile.measure import measure
    from inspector.profile.readers import read_profile
    from inspector.profile.report import SHOWN_ROWS, profile_report

    def plan() -> Plan:
        return make_plan(job.model, job.shapes())

    if tui and as_json:
        raise click.UsageError("--tui and --json do not go together.")
    if file and (repeats or driver.settings):
        raise UsageError(f"--repeats and -E are for timing on this machine, but the times come from {file.name}.")
    if optimized and not file:
        raise UsageError("--optimized goes with a PROFILE from a device.")
    if file:
        times = read_profile(file, job.model, plan, optimized)
        tell(*job.model.notes)
    else:
        try:
            times = measure(job, plan, driver, repeats)
        except ReferenceFailure as failure:
            tell_assumptions(job)
            show(failure_report(job, failure, memory), as_json)
            sys.exit(1)
        tell_assumptions(job)
    if tui:
        from inspector.app import launch

        launch(job, profile=times, commands=["profile"], memory=memory)
    else:
        show(profile_report(job.model, times, None if everything else SHOWN_ROWS), as_json)
