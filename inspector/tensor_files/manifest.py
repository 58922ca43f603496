"""manifest.json, which says what each file of a dump folder holds. docs/dumps.md describes it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from inspector.report import strict_json
from inspector.tensor_files.reading import inspect_json, unreadable
from runtime.files_read import mark_as_read
from runtime.limits import is_possible

NAME = "manifest.json"
FORMAT = "opscope-dump"
VERSION = 1  # raised when a key changes its meaning, not when one is added


def is_dump(folder: Path) -> bool:
    path = folder / NAME
    return path.is_file() and FORMAT.encode() in path.read_bytes()


def write_manifest(folder: Path, about: dict[str, Any], tensors: Sequence[dict[str, Any]]) -> None:
    document = {"format": FORMAT, "version": VERSION, **about, "tensors": tensors}
    (folder / NAME).write_text(strict_json(document, indent=1) + "\n", encoding="utf-8")


def read_manifest(folder: Path) -> dict[str, Any]:
    mark_as_read(folder)
    return _checked_manifest(folder)


def _checked_manifest(folder: Path) -> dict[str, Any]:
    path = folder / NAME
    document = inspect_json(path)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise unreadable(path, "it is not the manifest of an opscope dump")
    if document.get("version") != VERSION:
        raise unreadable(path, f"it has version {document.get('version')!r}, and this opscope reads version {VERSION}")
    tensors = document.get("tensors")
    if not isinstance(tensors, list) or not all(map(_is_entry, tensors)):
        raise unreadable(path, "each of its tensors needs a name, a file, a dtype and a shape; a pack is 4, 8 or 16")
    return document


def files_of(folder: Path) -> set[Path]:
    """Every file that a dump wrote, from its folder."""
    document = _checked_manifest(folder)
    others = document.get("other_files")
    names = [NAME, *(entry["file"] for entry in document["tensors"]), *(others if isinstance(others, list) else ())]
    return {Path(f"./{name}") for name in names}


def _is_entry(entry: Any) -> bool:
    return (
        isinstance(entry, dict)
        and all(isinstance(entry.get(key), str) for key in ("name", "file", "dtype"))
        and isinstance(entry.get("shape"), list)
        and all(type(size) is int for size in entry["shape"])
        and is_possible(entry["shape"])
        and entry.get("pack", 4) in (4, 8, 16)
    )
