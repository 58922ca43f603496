"""`inspector.diff` and `inspector.capture`, for notebooks and tests."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from inspector.compare.diff import compare
from inspector.export.atomic_write import check_folder_target, staged
from inspector.inputs.from_python import input_options
from inspector.job import Job
from inspector.name_matching import match_names, match_rest
from inspector.references.base import ReferenceFailure
from inspector.references.driver_process import DEFAULT_TIMEOUT, DriverOptions, parse_settings
from inspector.references.failure import failure_report
from inspector.references.kinds import open_reference
from inspector.references.pytorch_reference import in_this_process
from inspector.report import Report
from inspector.tensor_files import manifest
from runtime.errors import UsageError
from runtime.model import Model
from runtime.record import DEFAULT_MEMORY
from runtime.text import Line

if TYPE_CHECKING:
    from concurrent.futures import Executor

_ROWS = 24


@dataclass(frozen=True, eq=False, repr=False)
class DiffResult:
    """`assert result.agrees, result` shows the whole answer when it fails."""

    report: Report

    @property
    def verdict(self) -> str:
        """One of "agree", "differ" and "no answer"."""
        return str(self.report.data["verdict"])

    @property
    def agrees(self) -> bool:
        return self.verdict == "agree"

    @property
    def first(self) -> Mapping[str, Any] | None:
        """The first difference, with the keys that it has in JSON, such as `tensor`, `op`, `module` and `source`."""
        return self.report.data["first"]

    def text(self) -> str:
        return self.report.text()

    def json(self) -> str:
        return self.report.json()

    def __repr__(self) -> str:
        return self.text()

    def __bool__(self) -> NoReturn:
        """A result that is always true would make `assert diff(...)` a test that cannot fail."""
        raise TypeError("The result of diff is neither true nor false. Use its `agrees`.")


def diff(
    path: str | Path,
    reference: Callable[..., Any] | str | Path,
    inputs: Any = None,
    *,
    tolerance: float = 1e-3,
    isolate: bool = False,
    only: Sequence[str] = (),
    shapes: Mapping[str, Sequence[int]] | None = None,
    seed: int = 0,
    precision: str | None = None,
    signature: str | None = None,
    carry: Mapping[str, str] | str | None = None,
    prompt: str | None = None,
    generate: int = 0,
    python: str | Path | None = None,
    engine_options: Mapping[str, object] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    memory: int = DEFAULT_MEMORY,
    executor: Executor | None = None,
) -> DiffResult:
    """Compare a model file with a PyTorch module, or with anything that `opscope diff` takes as its REFERENCE.

    `inputs` is one array, a tuple of them in the order of the arguments, a dict by input name, a list of any of those
    with one for each run, or anything that -i takes. The other arguments mean what the options of those names do.
    """
    if not 0 <= tolerance < float("inf"):
        raise UsageError(f"The tolerance is a finite number from 0 up, and not {tolerance}.")
    job = Job.open(path, only=only, precision=precision, signature=signature)
    if isinstance(inputs, list):
        inputs = [_by_name(job.model, reference, each) for each in _not_empty(inputs)]
    elif inputs is not None and not isinstance(inputs, str | Path):
        inputs = _by_name(job.model, reference, inputs)
    options = input_options(inputs, shapes=shapes, seed=seed, carry=carry, prompt=prompt, generate=generate)
    job = replace(job, options=options)
    settings = parse_settings(f"{key}={value}" for key, value in (engine_options or {}).items())
    other = open_reference(job, reference, DriverOptions(str(python) if python else None, settings, timeout))
    try:
        comparison = compare(job, other, isolate=isolate, tolerance=tolerance, memory=memory, executor=executor)
    except ReferenceFailure as failure:
        return DiffResult(failure_report(job, failure, memory))
    report, notes = comparison.report(_ROWS), [*comparison.run.job.feed.notes, *comparison.notes]
    blocks = [*(Line(note, "note") for note in notes), *report.blocks]
    return DiffResult(Report(blocks, report.data | {"notes": notes}))


def capture(module: Callable[..., Any], inputs: Any, path: str | Path) -> Path:
    """Run a PyTorch module, and save its inputs, intermediates and weights in a folder that `diff` can compare with.

    `inputs` is one tensor, a tuple of arguments, a dict of keyword arguments, or a list of those with one for each run.
    """
    path = Path(path)
    check_folder_target(path)
    with in_this_process() as script, staged(path) as new:

        def write(given: Any, folder: Path) -> None:
            arguments = () if isinstance(given, Mapping) else given if isinstance(given, tuple) else (given,)
            script.Driver(module).capture(arguments, given if isinstance(given, Mapping) else {}, str(folder))

        if isinstance(inputs, list):
            runs = [{"number": n, "name": f"input {n}", "path": f"run_{n:04}"} for n in range(len(_not_empty(inputs)))]
            for run, given in zip(runs, inputs, strict=True):
                write(given, new / str(run["path"]))
            manifest.write_runs_manifest(new, {"kind": "npy", "model": type(module).__name__}, runs)
        else:
            write(inputs, new)
    return path


def _not_empty(runs: list[Any]) -> list[Any]:
    if not runs:
        raise UsageError("A list holds the inputs of each run, and this one is empty.")
    return runs


def _by_name(model: Model, reference: object, given: Any) -> Mapping[str, Any]:
    """Arguments go to the inputs that have the names of forward's parameters, and otherwise in order."""
    if isinstance(given, Mapping):
        return given
    arguments = given if isinstance(given, tuple) else (given,)
    if len(arguments) > len(model.inputs):
        names = ", ".join(model.labels[each] for each in model.inputs)
        raise UsageError(f"There are {len(arguments)} arguments, but the inputs of {model.path.name} are {names}.")
    found: dict[int, int] = {}
    if callable(reference):
        with in_this_process() as script:
            parameters = script.parameter_names(reference, len(arguments))
        inputs = {each: [model.labels[each], *model.tensors[each].aliases] for each in model.inputs}
        found = match_names({position: [name] for position, name in enumerate(parameters)}, inputs)
    match_rest(found, range(len(arguments)), model.inputs, lambda *_: True)
    return {model.labels[tensor]: arguments[position] for position, tensor in found.items()}
