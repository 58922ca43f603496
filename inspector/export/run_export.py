"""Running a job and exporting its tensors, for one run or for a whole sequence."""

from __future__ import annotations

import csv
import shutil
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inspector.export.atomic_write import check_file_target, check_folder_target, staged, unwritable
from inspector.export.kinds import export, single_file_suffixes, size_of
from inspector.export.request import Tensors
from inspector.job import Job, Run
from inspector.parallel import map_runs
from inspector.report import Report
from inspector.tensor_files import arrays, manifest
from runtime.errors import RunError
from runtime.text import Line, plural, show_bytes
from runtime.value import Value

if TYPE_CHECKING:
    from concurrent.futures import Executor

_ARCHIVES = ("npz", "safetensors", "csv")  # A run of these kinds is one file, and of the others a folder.


@dataclass(frozen=True, slots=True)
class ExportChoice:
    kind: str
    pack: int = 4
    tensors: frozenset[int] | None = None  # None for the inputs and all that the ops compute
    source: Callable[[Job, Run | None], Tensors] | None = None  # in place of opscope's own run


def export_run(path: Path, job: Job, choice: ExportChoice, run: Run | None = None) -> Report:
    """If a later run needs the state of this one, `run` is handed it."""
    return export(
        path,
        job.model,
        choice.source(job, run) if choice.source else _computed(job, choice.tensors, run),
        kind=choice.kind,
        pack=choice.pack,
        origins=job.feed.origins,
        precision=job.precision,
        chosen=choice.tensors,
    )


def export_sequence(path: Path, job: Job, choice: ExportChoice, executor: Executor | None = None) -> Report:
    """A folder with a dump for each run, or one .npz or .csv file. `data["runs"]` names the inputs that failed."""
    is_file = path.suffix.lower() in single_file_suffixes(choice.kind)
    if is_file and choice.kind not in _MERGERS:
        cure = f"Name a folder and give --as {choice.kind}, or give --runs 1"
        raise unwritable(path, f"there are {len(job.sequence):,} runs, and a {path.suffix} file holds one. {cure}")
    if is_file:
        check_file_target(path, single_file_suffixes(choice.kind))
    else:
        check_folder_target(path)
    runs, names, notes = list[dict[str, Any]](), dict[str, None](), dict[str, None]()
    with staged(path) as new:
        folder = new.with_name("runs") if is_file else new
        folder.mkdir()
        for entry, written in map_runs(job, partial(_export_into, folder, choice), executor, label="Dumping"):
            runs.append(entry)
            names |= dict.fromkeys(written.get("tensors", ()))
            notes |= dict.fromkeys(written.get("notes", ()))
        done = [entry for entry in runs if "path" in entry]
        if not done:
            raise unwritable(path, f"none of the inputs can be used. {runs[0]['error'].rstrip('.')}")
        if is_file:
            _MERGERS[choice.kind](new, folder, done)
        else:
            precision = job.precision.name if job.precision else None
            about = {"kind": choice.kind, "model": job.model.path.name, "simulated_precision": precision}
            manifest.write_runs_manifest(new, about, runs)
        size = size_of(new)

    what = f"{plural(len(names), 'tensor')} for each of {plural(len(done), 'run')}"
    failures = (f"Run {entry['number']} is left out. {entry['error']}" for entry in runs if "error" in entry)
    lines = [*(Line(each, "note") for each in notes), *(Line(each, "warning") for each in failures)]
    listed = [{key: each for key, each in entry.items() if not (is_file and key == "path")} for entry in runs]
    return Report(
        [f"Wrote {what} to {path} ({choice.kind}, {show_bytes(size)}).", *lines],
        {"path": str(path), "kind": choice.kind, "bytes": size, "tensors": [*names], "notes": [*notes], "runs": listed},
    )


def is_constant(job: Job, index: int) -> bool:
    tensor = job.model.tensors[index]
    return tensor.data is not None and not tensor.variable and index not in job.model.inputs


def _export_into(folder: Path, choice: ExportChoice, run: Run) -> tuple[dict[str, Any], dict[str, Any]]:
    """The run's entry in the manifest, and what was written."""
    entry: dict[str, Any] = {"number": run.number, "name": run.name}
    if run.job is None:
        return entry | {"error": str(run.error)}, {}
    name = f"run_{run.number:04}" + (f".{choice.kind}" if choice.kind in _ARCHIVES else "")
    try:
        report = export_run(folder / name, run.job, choice, None if run.job.sequence.independent else run)
    except RunError as error:
        raise RunError(error.op, f"{error} This was run {run.number}: {run.name}.") from error
    return entry | {"path": name}, report.data


def _computed(job: Job, chosen: frozenset[int] | None, run: Run | None) -> Iterator[tuple[int, Value]]:
    """Each tensor as the run computes it.

    Unless a later run needs this one's state, it ends once the chosen tensors are final, so a later op that fails does
    not stop the export.
    """
    model, stepper = job.model, job.stepper()
    yield from stepper.inputs.items()
    if run:
        outputs, variables = dict(stepper.inputs), stepper.variables
        for step in stepper.steps():
            yield from step.written.items()
            outputs |= {index: value for index, value in step.written.items() if index in job.sequence.outputs}
            variables = step.state.variables
        run.finish(outputs, variables)
        return
    once = {index for op in model.ops_of(model.entry) for index in op.writes if not model.tensors[index].variable}
    awaited = {index for index in chosen or () if not is_constant(job, index)} - set(stepper.inputs)
    if chosen is None or awaited:
        for step in stepper.steps():
            yield from step.written.items()
            awaited.difference_update(once.intersection(step.written))
            if chosen is not None and not awaited:
                return


def _merge_npz(path: Path, folder: Path, runs: list[dict[str, Any]]) -> None:
    with zipfile.ZipFile(path, "w") as merged:
        merged.comment = arrays.SEVERAL_RUNS
        for run in runs:
            with zipfile.ZipFile(folder / run["path"]) as archive:
                for member in archive.infolist():
                    entry = zipfile.ZipInfo()
                    entry.filename, entry.file_size = f"{run['number']}/{member.orig_filename}", member.file_size
                    with archive.open(member) as source, merged.open(entry, "w") as target:
                        shutil.copyfileobj(source, target)
            (folder / run["path"]).unlink()


def _merge_csv(path: Path, folder: Path, runs: list[dict[str, Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as merged:
        writer = csv.writer(merged)
        for run in runs:
            with (folder / run["path"]).open(encoding="utf-8", newline="") as file:
                header, *rows = csv.reader(file)
            if run is runs[0]:
                writer.writerow([*header, "run"])
            writer.writerows([*row, run["number"]] for row in rows)


_MERGERS = {"npz": _merge_npz, "csv": _merge_csv}
