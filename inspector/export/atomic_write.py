"""Writing a file or a folder whole or not at all, and never over something that matters."""

import atexit
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from inspector.signals import exiting_on_signals
from inspector.tensor_files import manifest
from runtime.errors import FileError
from runtime.files_read import paths_read

REPORT_SUFFIXES = (".md", ".markdown", ".txt")

_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")  # what file managers leave in any folder that they show


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Where to build a file or folder that then takes the place of `path`. Its parent is free for scratch files.

    It never replaces what this process has read, and it keeps the permissions of what it does replace.
    """
    with writing(path), exiting_on_signals():
        _check_not_read(path)
        target = path.resolve()
        stage = Path(tempfile.mkdtemp(prefix=".opscope-", suffix=".partial", dir=target.parent))
        new, old = stage / "new", stage / "old"
        # When the process is told to end, only the main thread unwinds.
        remove_stage = atexit.register(partial(shutil.rmtree, stage, ignore_errors=True))
        try:
            yield new
            _check_not_read(path)  # The run that filled it may have read more files.
            if target.exists():
                shutil.copymode(target, new)
            if target.is_dir() and new.is_dir():  # no system renames one folder over another that has files
                target.rename(old)
            new.replace(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
            remove_stage()
            if not stage.exists():  # Other processes may still be writing into it, and they end before this one.
                atexit.unregister(remove_stage)


def write_text(path: Path, text: str, suffixes: Collection[str] = REPORT_SUFFIXES) -> None:
    check_file_target(path, suffixes)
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


def check_file_target(path: Path, suffixes: Collection[str] = REPORT_SUFFIXES) -> None:
    """Refuse to replace anything but an unread file with one of the `suffixes`, which fit what is to be written."""
    with writing(path):
        _check_not_read(path)
        if path.exists() and (cause := _file_objection(path.resolve(), suffixes)):
            raise unwritable(path, cause)


def check_folder_target(path: Path) -> None:
    """Refuse to replace anything but an empty folder, or an unread one that holds just an earlier dump."""
    with writing(path):
        _check_not_read(path)
        if path.exists() and (cause := _folder_objection(path.resolve())):
            raise unwritable(path, cause)


def _check_not_read(path: Path) -> None:
    """Files are told apart by identity, since two spellings of a name can be one file."""
    if not path.exists():
        return
    target = path.resolve()
    containers = {_identity(each) for each in (target, *target.parents)}
    for source in filter(Path.exists, paths_read()):
        if _identity(source) in containers:
            place = "it" if source.samefile(target) else f"the folder {source}"
            raise unwritable(path, f"this run has read {place}, and what was read is never overwritten")
        if target.is_dir() and any(map(target.samefile, source.parents)):
            raise unwritable(path, f"this run has read {source}, and what was read is never overwritten")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _file_objection(path: Path, suffixes: Collection[str]) -> str | None:
    if not path.is_file():
        return "it is a folder" if path.is_dir() else "it is not a regular file"
    if path.suffix.lower() not in suffixes:
        return f"it exists, and is not a {' or '.join(suffixes)} file; delete it first, or choose another name"
    if path.suffix.lower() == ".safetensors":  # Those that opscope writes begin by saying so.
        with path.open("rb") as file:
            if manifest.FORMAT.encode() not in file.read(256):
                return "it may be a model's weights, since opscope did not write it"
    return None


def _folder_objection(folder: Path) -> str | None:
    if not folder.is_dir():
        return "it is a file, and this export is a folder" if folder.is_file() else "it is not a regular file"
    if Path.cwd().resolve().is_relative_to(folder):
        return "it holds the working folder; name a new folder"
    found = (each.relative_to(folder) for each in folder.rglob("*") if each.name not in _LITTER)
    if not manifest.is_dump(folder):
        return "the folder is not empty, and is not an opscope dump" if any(found) else None
    written = manifest.files_of(folder)
    written |= {parent for each in written for parent in each.parents}
    other = next((each for each in found if each not in written), None)
    return f"the dump there also holds {other}, which would be lost" if other else None
