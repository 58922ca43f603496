import sys
from collections.abc import Iterator
from concurrent.futures import Executor
from pathlib import Path

import click

from inspector.cli.debug import labels_option
from inspector.cli.driver_options import DRIVER_OPTIONS, driver_options
from inspector.cli.memory_option import memory_option
from inspector.cli.next_command import given_options, typed
from inspector.cli.options import (
    FEED_OPTIONS,
    FILE,
    JOB_OPTIONS,
    jobs_option,
    json_option,
    show,
    size_advice,
    takes_job,
    tell,
    tell_assumptions,
    with_tokenizer_of,
)
from inspector.cli.tolerance_option import tolerance_option
from inspector.compare.bug_report import bug_report
from inspector.compare.caveats import Outcome, RemarkKind
from inspector.compare.comparison import Comparison
from inspector.compare.diff import compare
from inspector.compare.input_buffer import diagnose
from inspector.export.atomic_write import check_file_target, write_text
from inspector.job import Job
from inspector.references.base import ReferenceFailure
from inspector.references.driver_process import DriverOptions
from inspector.references.engine_reference import ENGINES, EngineReference
from inspector.references.failure import failure_as_markdown, failure_report
from inspector.references.kinds import open_reference
from inspector.report import Report
from runtime.display.scores import ClassNames
from runtime.errors import UsageError

ROWS = 24


@click.command()
@takes_job
@click.argument("reference", type=FILE, required=False)
@click.option(
    "--isolate", is_flag=True, help="Run each op on the reference's inputs, and rank the ops by their own error."
)
@tolerance_option
@click.option(
    "--app-input", metavar="[NAME=]PATH", help="The buffer that your app feeds the model, to compare with -i."
)
@click.option("--all", "everything", is_flag=True, help="List every pair.")
@click.option(
    "--report", "report_path", type=FILE, metavar="FILE.md", help="Write a bug report, with no weights in it."
)
@click.option("--tui", is_flag=True, help="Open the debugger at the first difference.")
@driver_options
@labels_option
@memory_option
@jobs_option
@json_option
def diff(
    job: Job,
    reference: Path | None,
    isolate: bool,
    tolerance: float,
    app_input: str | None,
    everything: bool,
    report_path: Path | None,
    tui: bool,
    driver: DriverOptions,
    class_names: ClassNames | None,
    memory: int,
    executor: Executor | None,
    as_json: bool,
) -> None:
    """Find the first op of MODEL whose result differs from REFERENCE.

    REFERENCE is a model in any format, `engine` for the real engine, FILE.py:FUNCTION for the PyTorch module that the
    function returns, an .npz, a dump of opscope's, or the folder that MNN's tools, MindSpore Lite's benchmark or
    MegEngine's binary dump wrote on a device.

    \b
    Examples:
      opscope diff net.mnn net.onnx -i cat.jpg --mean 0.5 --std 0.5   where the conversion went wrong
      opscope diff net.mnn model.py:build -i cat.jpg                  the wrong module and line
      opscope diff net.mnn engine -i cat.jpg -E threads=4             the op that MNN gets wrong
      opscope diff net.mnn net.onnx -i photos/                        the same over a data set
      opscope diff net.mnn -i cat.jpg --app-input app.bin             what the app feeds it wrongly
      opscope diff int8.tflite float.tflite -i cat.jpg --isolate      the op that int8 hurts most
      opscope diff net.mnn output/ -i test_folder/                    where the device goes wrong

    Exit status: 0 they agree, 1 they differ, 2 no answer.
    """
    if tui and as_json:
        raise click.UsageError("--tui and --json do not go together.")
    job = with_tokenizer_of(job, reference) if reference else job
    buffer = diagnose(job, app_input, tolerance) if app_input else None
    if reference is None:
        if buffer is None or tui or report_path or isolate:
            raise UsageError("Name the REFERENCE to compare with. Only --app-input works without one.")
        tell_assumptions(job)
        show(Report(buffer.blocks, {"app_input": buffer.data}), as_json)
        sys.exit(_buffer_status(buffer))
    other = open_reference(job, reference, driver)
    if report_path:
        check_file_target(report_path)
    try:
        comparison = compare(
            job, other, isolate=isolate, tolerance=tolerance, memory=memory, executor=executor, progress=True
        )
    except ReferenceFailure as failure:
        tell_assumptions(job)
        report = failure_report(job, failure, memory)
        if report_path:
            write_text(report_path, failure_as_markdown(job, report))
        own_failure = report.data["failure"]["opscope_fails_at"]
        step = _reduce_step(job) if own_failure is None else _debug_step(job, own_failure)
        show(Report([*report.blocks, "", step], report.data), as_json)
        sys.exit(1)
    tell_assumptions(comparison.run.job)
    tell(*comparison.notes)
    if report_path:
        write_text(report_path, bug_report(comparison, buffer))
    if tui:
        from inspector.app import launch

        launch(comparison.job, comparison=comparison, memory=memory, class_names=class_names)
    else:
        report = comparison.report(None if everything else ROWS)
        after = ["", *buffer.blocks] if buffer else ["", *_next_step(comparison, reference)]
        data = report.data | {"app_input": buffer.data} if buffer else report.data
        show(Report([*report.blocks, *after] if after[1:] else report.blocks, data), as_json)
    if buffer and comparison.outcome is not Outcome.DIFFER and (status := _buffer_status(buffer)):
        sys.exit(status)
    if comparison.outcome is Outcome.NO_ANSWER and (as_json or tui or not sys.stdout.isatty()):
        tell(f"No answer: {comparison.remarks[0].message}")
    sys.exit(comparison.exit_status)


def _buffer_status(buffer: Report) -> int:
    if buffer.data["undecided"]:
        tell("There is no answer without --fit.")
        return 2
    return int(not buffer.data["matches"])


def _next_step(comparison: Comparison, reference: Path) -> Iterator[str]:
    """The one command that follows from the finding."""
    job, run = comparison.run.job, comparison.run
    model, other, inputs = typed(job.model.path), typed(reference), given_options(JOB_OPTIONS)
    bug_only = run.fault is None and any(each.kind == RemarkKind.ENGINE_BUG for each in comparison.remarks[:1])
    has_engine = job.model.format in ENGINES and not run.reference_run.by_engine
    inputs_are_dumped = job.options.arrays or job.options.dataset  # Another command would run on random ones.
    if (comparison.agrees or bug_only) and has_engine and not inputs_are_dumped:
        yield f"To see what the engine computes: opscope diff {model} engine{given_options(FEED_OPTIONS)}"
    again = f"opscope diff {model} {other}{given_options((*JOB_OPTIONS, *DRIVER_OPTIONS, 'tolerance', 'isolate'))}"
    if comparison.agrees:
        yield "If your app gets other results, save the buffer that it feeds the model and pass it as --app-input."
    elif comparison.first is not None and comparison.focus is not None:
        is_quantised = any(value.quant for value in run.sides.actual.values.values())
        if comparison.own and is_quantised and run.sides.expected.stepper:
            yield f"To rank the ops by their harm to the outputs: opscope sensitivity {model} {other}{inputs}"
        elif not comparison.own and (is_quantised or run.drift is not None):
            yield f"To rank the ops by the error that each adds: {again} --isolate"
        elif isinstance(comparison.reference, EngineReference) and run.drift is None:
            yield _reduce_step(job)
        else:
            yield f"To look at it: {again} --tui"
    elif failure := run.sides.actual.failure:
        yield from size_advice(job, failure)
        yield _debug_step(job, failure.op)


def _debug_step(job: Job, op: int) -> str:
    return (
        f"To look at it: opscope {typed(job.model.path)}{given_options(JOB_OPTIONS)} -ex continue -ex 'info op #{op}'"
    )


def _reduce_step(job: Job) -> str:
    options = given_options((*FEED_OPTIONS, *DRIVER_OPTIONS))
    return f"To write a reproducer of a few ops: opscope reduce {typed(job.model.path)}{options} -o repro"
