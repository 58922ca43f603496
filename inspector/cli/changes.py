"""opscope changes: what differs between two model files."""

import sys
from pathlib import Path

import click

from inspector.changes.model_changes import find_changes
from inspector.changes.report import changes_report
from inspector.cli.options import FILE, json_option, show
from inspector.inputs.feed import InputOptions
from inspector.job import Job


@click.command()
@click.argument("old", type=FILE)
@click.argument("new", type=FILE)
@click.option(
    "--shape",
    "shapes",
    multiple=True,
    metavar="[NAME=]1x3x224x224",
    help="The shape of an input of NEW, for FLOPs and memory. OLD gets the same where it can.",
)
@click.option("--all", "everything", is_flag=True, help="List every change, under its module.")
@click.option("--tui", is_flag=True, help="Open NEW in the debugger, with the changes marked.")
@json_option
def changes(old: Path, new: Path, shapes: tuple[str, ...], everything: bool, tui: bool, as_json: bool) -> None:
    """List the ops that were added, removed, fused or changed between two files, without running them.

    Ops are matched by structure and weights, so the files may have other names and other formats.

    \b
    Examples:
      opscope changes net.onnx simplified.onnx
      opscope changes float.tflite int8.tflite
      opscope changes net.onnx net.mnn --all

    Exit status: 0 no changes, 1 there are changes, 2 bad usage or a file that cannot be read.
    """
    if tui and as_json:
        raise click.UsageError("--tui and --json do not go together.")
    before, job = Job.open(old).model, Job.open(new, InputOptions(shapes=shapes))
    if tui:
        from inspector.app import launch

        launch(job, commands=[f'changes "{old}"'])
        return
    found = find_changes(before, job)
    show(changes_report(found, everything), as_json)
    sys.exit(1 if found.any else 0)
