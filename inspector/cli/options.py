"""The options that every subcommand takes, and how an answer is printed."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any

import click

from inspector.cli.next_command import imply_option
from inspector.inputs.audio import MAX_RATE
from inspector.inputs.feed import InputOptions
from inspector.inputs.images import FITS
from inspector.inputs.tokenizer import tokenizer_path
from inspector.job import Job
from inspector.parallel import process_pool
from inspector.progress import progress_line
from inspector.report import Report
from inspector.tensor_files.reading import typed_path
from runtime import precision
from runtime.errors import RunError, ShapeError
from runtime.text import printable
from samples import located

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class _Source(click.Path):
    """A path or a sample, as text. It is not checked here, since the readers say better what is wrong with a file."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return located(str(value))


class _File(_Source):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return typed_path(super().convert(value, param, ctx))


FILE = _File()

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")

_INPUT_OPTIONS = (
    *("sources", "shapes", "seed", "mean", "std", "normal", "channels", "fit", "pad"),
    *("rate", "hop", "prompt", "tokenizer", "carry", "generate", "runs"),
)
FEED_OPTIONS = (*_INPUT_OPTIONS, "only", "signature")
JOB_OPTIONS = (*FEED_OPTIONS, "precision", "keep")
_RUN_OPTIONS: list[Decorator] = [
    click.option(
        "-i",
        "--input",
        "sources",
        multiple=True,
        metavar="[NAME=]PATH",
        type=_Source(),
        help="An input: .npy, .npz, .safetensors, raw binary, text, an image, a .wav, a folder of them, "
        "an MNN test folder, a list such as [101,2023,102], zeros or ones. Without one, inputs are random.",
    ),
    click.option(
        "--shape",
        "shapes",
        multiple=True,
        metavar="[NAME=]1x3x224x224",
        help="An input's shape, or a size as in batch=4.",
    ),
    click.option(
        "--only", multiple=True, metavar="TENSOR", help="Compute just what this tensor, module or glob needs."
    ),
    click.option("--seed", default=0, type=click.IntRange(0), metavar="N", help="For random inputs."),
    click.option("--mean", metavar="R,G,B", help="For images: subtracted first. Goes with --std or --normal."),
    click.option("--std", metavar="R,G,B", help="For images: (pixel/255 - mean) / std."),
    click.option("--normal", metavar="R,G,B", help="For images, as in MNN: (pixel - mean) * normal."),
    click.option("--channels", type=click.Choice(["rgb", "bgr", "gray"], case_sensitive=False), help="For images."),
    click.option("--fit", type=click.Choice(FITS, case_sensitive=False), help="For images of other proportions."),
    click.option("--pad", type=click.IntRange(0, 255), metavar="GREY", help="For --fit letterbox. [default: 114]"),
    click.option(
        "--rate", type=click.IntRange(1, MAX_RATE), metavar="HZ", help="For recordings: the model's sample rate."
    ),
    click.option("--hop", type=click.IntRange(1, 1 << 30), metavar="N", help="For recordings: samples between frames."),
    click.option("--prompt", metavar="TEXT", help="For language models: the text to start from."),
    click.option("--tokenizer", metavar="PATH", help="For --prompt, if no tokenizer.json lies beside the model."),
    click.option(
        "--carry",
        multiple=True,
        metavar="OUTPUT=INPUT",
        help="Feed an output into the next run, starting from zeros. It takes globs, and `auto` pairs the usual names.",
    ),
    click.option(
        "--generate",
        default=0,
        type=click.IntRange(0, 100_000),
        metavar="N",
        help="Run N greedy steps after the prompt.",
    ),
    click.option(
        "--runs", type=click.IntRange(1, 10**9), metavar="N", help="Use the first N inputs, or N random ones."
    ),
    click.option("--signature", metavar="NAME", help="The entry to run, in a model that has several."),
    click.option(
        "--precision",
        type=click.Choice(precision.NAMES, case_sensitive=False),
        help="Simulate a device that keeps weights and results in half precision.",
    ),
    click.option(
        "--keep", multiple=True, metavar="OP", help="With --precision, an op, module or glob that stays in float32."
    ),
]


def run_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the shared options. The command gets `open_job`, which opens a model with them."""

    @wraps(command)
    def with_opener(**given: Any) -> Any:
        options = InputOptions(**{name: given.pop(name) for name in _INPUT_OPTIONS})
        rest = {name: given.pop(name) for name in JOB_OPTIONS if name in given}
        return command(open_job=lambda path: Job.open(path, options, **rest), **given)

    for option in reversed(_RUN_OPTIONS):
        with_opener = option(with_opener)  # type: ignore[assignment]
    return with_opener


def jobs_option(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add --jobs. The command gets `executor`, to pass to `map_runs`; it is None for one process."""

    @click.option(
        "-j", "--jobs", default=1, type=click.IntRange(1, 61), metavar="N", help="Run separate inputs in N processes."
    )
    @wraps(command)
    def with_executor(*arguments: Any, jobs: int, **given: Any) -> Any:
        with process_pool(jobs) as executor:
            return command(*arguments, executor=executor, **given)

    return with_executor


def takes_job(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add MODEL and the shared options. The command gets the opened `Job` first."""

    @click.argument("model", type=FILE)
    @run_options
    @wraps(command)
    def with_job(model: Path, open_job: Callable[[Path], Job], **given: Any) -> Any:
        job = open_job(model)
        try:
            return command(job, **given)
        except RunError as failure:
            if advice := size_advice(job, failure):
                raise RunError(failure.op, " ".join([str(failure), *advice])) from failure
            raise

    return with_job


def size_advice(job: Job, failure: RunError) -> list[str]:
    """If an op failed because of its operands' shapes, the input sizes that would work."""
    from inspector.analysis.fixed_shapes import size_warnings

    return [line.text for line in size_warnings(job)] if isinstance(failure.__cause__, ShapeError) else []


def with_tokenizer_of(job: Job, reference: Path) -> Job:
    """A converter writes just the model, so the tokenizer often lies only beside the reference."""
    options = job.options
    if options.prompt is None or tokenizer_path(job.model.path, options.tokenizer):
        return job
    if (path := tokenizer_path(reference, None)) is None:
        return job
    imply_option("tokenizer", path)
    return replace(job, options=replace(options, tokenizer=str(path)))


def show(report: Report, as_json: bool = False) -> None:
    if text := report.json() if as_json else report.text():
        with progress_line.hidden():
            click.echo(text)


def tell(*sentences: str) -> None:
    """Remarks go to standard error, so that standard output holds only the answer."""
    for sentence in sentences:
        with progress_line.hidden():
            click.echo(printable(sentence), err=True)


def tell_assumptions(job: Job) -> None:
    """For a command that runs the whole sequence, pass the job of its first run that has one."""
    tell(*job.model.notes, *(job.sequence.notes if job.chosen_feed else ()), *job.feed.notes)
    if job.precision:
        tell(f"Precision {job.precision.name} is simulated: weights and results are rounded, sums stay float32.")
