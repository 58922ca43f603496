"""Writing a file or a folder whole or not at all, and never over something that matters."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from inspector.tensor_files import manifest
from runtime.errors import FileError
from runtime.formats.files import map_file
from runtime.formats.registry import FORMATS
from runtime.model import Model

_MODEL_SUFFIXES = (*(f".{name}" for name in FORMATS), ".weight", ".data", ".onnx_data", ".pb", ".pt", ".pth")
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")  # what file managers leave in any folder that they show


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Where to build a file or folder that then takes the place of `path`. Its parent is free for scratch files."""
    with writing(path):
        target = path.resolve()
        stage = Path(tempfile.mkdtemp(prefix=".opscope-", suffix=".partial", dir=target.parent))
        new, old = stage / "new", stage / "old"
        try:
            yield new
            if target.is_dir() and new.is_dir():  # no system renames one folder over another that has files
                target.rename(old)
            new.replace(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
            shutil.rmtree(stage, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with staged(path) as new:
        new.write_text(text, encoding="utf-8")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        missing = isinstance(error, FileNotFoundError) and not path.parent.exists()
        cause = f"there is no folder {path.parent}" if missing else (error.strerror or str(error)).lower()
        raise unwritable(path, cause) from error
    except MemoryError as error:
        raise unwritable(path, "there is not enough memory") from error


def unwritable(path: Path, cause: str) -> FileError:
    return FileError(f"Cannot write {path}: {cause}.")


def check_target(path: Path, model: Model, inputs: Iterable[str], *, folder: bool = False) -> None:
    """Refuse a path that holds a model, an input, or a folder with anything but one of our dumps."""
    with writing(path):
        if path.exists() and (cause := _objection(path.resolve(), model, inputs, folder)):
            raise unwritable(path, cause)


def _objection(path: Path, model: Model, inputs: Iterable[str], folder: bool) -> str | None:
    for source in (Path(each).resolve() for each in inputs if Path(each).exists()):
        if path.samefile(source) or path.is_relative_to(source) or source.is_relative_to(path):
            return "an input of this run is read from there"
    if path.is_dir():
        return _folder_objection(path) if folder else "it is a folder"
    if not path.is_file():
        return "it is not a regular file"
    if _is_part_of_a_model(path, model):
        return "it is a model or its weights, and those are never overwritten"
    return "it is a file, and this export is a folder" if folder else None


def _folder_objection(folder: Path) -> str | None:
    if Path.cwd().resolve().is_relative_to(folder):
        return "it holds the working folder; name a new folder"
    found = (each.relative_to(folder) for each in folder.rglob("*") if each.name not in _LITTER)
    if not manifest.is_dump(folder):
        return "the folder is not empty, and is not an opscope dump" if any(found) else None
    ours = manifest.files_of(manifest.read_manifest(folder))
    ours |= {parent for each in ours for parent in each.parents}
    stranger = next((each for each in found if each not in ours), None)
    return f"the dump there also holds {stranger}, which would be lost" if stranger else None


def _is_part_of_a_model(path: Path, model: Model) -> bool:
    suffix = path.suffix.lower()
    if suffix in _MODEL_SUFFIXES or (model.path.exists() and path.samefile(model.path)):
        return True
    if suffix == ".safetensors":  # ours begin by saying so
        with path.open("rb") as file:
            return manifest.FORMAT.encode() not in file.read(256)
    if suffix in (".npz", ".csv", ".png", ".dot", ".graphml") or not model.path.is_file():
        return False
    # A side file can have any name, but it lies by the model, which names it.
    if not path.is_relative_to(model.path.absolute().parent.resolve()):
        return False
    return map_file(model.path).obj.find(path.name.encode()) >= 0  # type: ignore[attr-defined]
