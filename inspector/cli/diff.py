import math
import sys
from pathlib import Path

import click

from inspector.cli.options import FILE, json_option, show, takes_job, tell, tell_assumptions
from inspector.compare.bug_report import issue_text
from inspector.compare.diff import compare
from inspector.export.atomic_write import check_target, write_text
from inspector.job import Job
from inspector.report import Report

ROWS = 24


@click.command()
@takes_job
@click.argument("reference", type=FILE)
@click.option(
    "--isolate", is_flag=True, help="Run each op on the reference's inputs, and rank the ops by their own error."
)
@click.option(
    "--tolerance", default=1e-3, type=click.FloatRange(0), show_default=True, help="Of max|a - b| / max|reference|."
)
@click.option(
    "--app-input", metavar="[NAME=]PATH", help="The buffer that your app feeds the model, to hold against -i."
)
@click.option("--all", "everything", is_flag=True, help="List every pair.")
@click.option(
    "--report", "report_path", type=FILE, metavar="FILE.md", help="Write a bug report, with no weights in it."
)
@click.option("--tui", is_flag=True, help="Open the debugger at the first difference.")
@json_option
def diff(
    job: Job,
    reference: Path,
    isolate: bool,
    tolerance: float,
    app_input: str | None,
    everything: bool,
    report_path: Path | None,
    tui: bool,
    as_json: bool,
) -> None:
    """Find the first tensor of MODEL that differs from REFERENCE.

    REFERENCE is a model in any format, an .npz, a dump of opscope's, or the folder that MNN's tools, MindSpore Lite's
    benchmark or MegEngine's binary dump wrote on a device.

    \b
    Examples:
      opscope diff net.mnn net.onnx -i cat.jpg --mean 0.5 --std 0.5   where the conversion went wrong
      opscope diff net.mnn net.onnx -i cat.jpg --app-input app.bin    what the app feeds it wrongly
      opscope diff int8.tflite float.tflite -i cat.jpg --isolate      the op that int8 hurts most
      opscope diff net.mnn output/ -i test_folder/                    where the device goes wrong

    Exit status: 0 they agree, 1 they differ, 2 bad usage or a file that cannot be read or run.
    """
    if not math.isfinite(tolerance):
        raise click.BadParameter("it must be a finite number.", param_hint="--tolerance")
    if tui and as_json:
        raise click.UsageError("--tui and --json do not go together.")
    if report_path:
        check_target(
            report_path,
            job.model,
            [str(reference), *(origin.text for origin in job.feed.origins.values()), *filter(None, [app_input])],
        )
    buffer = None
    if app_input:
        from inspector.inputs.app_input import diagnose

        buffer = diagnose(job, app_input, tolerance)
    comparison = compare(job, reference, isolate=isolate, tolerance=tolerance)
    tell_assumptions(comparison.job)
    tell(*comparison.notes)
    if report_path:
        write_text(report_path, issue_text(comparison, buffer))
    if tui:
        from inspector.app import launch

        launch(comparison.job, comparison=comparison)
    else:
        report = comparison.report(None if everything else ROWS)
        if buffer:
            report = Report([*report.blocks, "", *buffer.blocks], report.data | {"app_input": buffer.data})
        show(report, as_json)
        if not buffer and not as_json and comparison.first is None and comparison.sides.theirs.model:
            tell("If an app gets other results, save the buffer that it feeds the model and pass it as --app-input.")
    sys.exit(int(comparison.first is not None or (buffer is not None and not buffer.data["matches"])))
