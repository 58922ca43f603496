"""manifest.json, which says what each file of a dump folder holds. docs/dumps.md describes it."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from inspector.report import strict_json
from inspector.tensor_files.reading import explaining, inside, inspect_json, unreadable
from runtime.files_read import FileVersion, mark_as_read
from runtime.limits import is_possible

NAME = "manifest.json"
FORMAT = "opscope-dump"
# A version is added when a key changes its meaning, not when a key is added.
ONE_RUN, SEVERAL_RUNS = 1, 2


def is_dump(folder: Path) -> bool:
    path = folder / NAME
    with explaining(path):
        return path.is_file() and FORMAT.encode() in path.read_bytes()


def write_manifest(folder: Path, about: dict[str, Any], tensors: Sequence[dict[str, Any]]) -> None:
    _write(folder, {"version": ONE_RUN, **about, "tensors": tensors})


def write_runs_manifest(folder: Path, about: dict[str, Any], runs: Sequence[dict[str, Any]]) -> None:
    _write(folder, {"version": SEVERAL_RUNS, **about, "runs": runs})


def read_manifest(folder: Path) -> dict[str, Any]:
    """The manifest of a dump of one run."""
    mark_as_read(folder)
    document = _checked_manifest(folder)
    if document["version"] == SEVERAL_RUNS:
        raise unreadable(folder, "it is a dump of several runs, and one is needed; name one of its entries")
    if document.get("kind") == "cut":
        raise unreadable(folder, "it holds a cut; name its inputs.npz or its expected.npz")
    return document


def run_paths(folder: Path) -> Mapping[int, Path] | None:
    """Where each run of a dump of several lies, as a dump of its own; None for any other folder."""
    if not is_dump(folder) or (paths := _run_paths(folder, FileVersion.of(folder / NAME))) is None:
        return None
    mark_as_read(folder)
    return paths


@lru_cache(maxsize=4)  # Each run asks for the list of all runs.
def _run_paths(folder: Path, version: FileVersion | None) -> Mapping[int, Path] | None:
    if (document := _checked_manifest(folder))["version"] != SEVERAL_RUNS:
        return None
    return {run["number"]: inside(folder, run["path"]) for run in document["runs"] if "path" in run}


def files_of(folder: Path, *, nested: bool = False) -> set[Path]:
    """Every file that a dump wrote, from its folder."""
    document = _checked_manifest(folder)
    if document["version"] == SEVERAL_RUNS:
        runs = [] if nested else [Path(run["path"]) for run in document["runs"] if "path" in run]
        inner = (run / file for run in runs if is_dump(folder / run) for file in files_of(folder / run, nested=True))
        return {Path(NAME), *runs, *inner}
    others = document.get("other_files")
    names = [NAME, *(entry["file"] for entry in document["tensors"]), *(others if isinstance(others, list) else ())]
    return {Path(f"./{name}") for name in names}


def _write(folder: Path, document: dict[str, Any]) -> None:
    (folder / NAME).write_text(strict_json({"format": FORMAT, **document}, indent=1) + "\n", encoding="utf-8")


def _checked_manifest(folder: Path) -> dict[str, Any]:
    path = folder / NAME
    document = inspect_json(path)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise unreadable(path, "it is not the manifest of an opscope dump")
    if (version := document.get("version")) not in (ONE_RUN, SEVERAL_RUNS):
        raise unreadable(path, f"it has version {version!r}, and this opscope reads versions 1 and 2")
    if version == SEVERAL_RUNS:
        runs = document.get("runs")
        if not isinstance(runs, list) or not all(map(_is_run, runs)) or not any("path" in run for run in runs):
            raise unreadable(path, "it has version 2, so it needs runs, each with a number and the name of an entry")
        if len({run["number"] for run in runs}) < len(runs):
            raise unreadable(path, "two of its runs have the same number")
    elif not isinstance(tensors := document.get("tensors"), list) or not all(map(_is_entry, tensors)):
        raise unreadable(path, "each of its tensors needs a name, a file, a dtype and a shape; a pack is 4, 8 or 16")
    return document


def _is_run(run: Any) -> bool:
    path = run.get("path", "none") if isinstance(run, dict) else None
    return isinstance(path, str) and bool(re.fullmatch(r"\w[\w.-]*", path)) and type(run.get("number")) is int


def _is_entry(entry: Any) -> bool:
    return (
        isinstance(entry, dict)
        and all(isinstance(entry.get(key), str) for key in ("name", "file", "dtype"))
        and isinstance(entry.get("shape"), list)
        and all(type(size) is int for size in entry["shape"])
        and is_possible(entry["shape"])
        and entry.get("pack", 4) in (4, 8, 16)
    )
