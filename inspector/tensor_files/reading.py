"""What every reader of a user's file shares: one sentence for whatever goes wrong, and JSON."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import Any

from runtime.errors import FileError, UsageError
from runtime.files_read import mark_as_read
from runtime.limits import MAX_NESTING


@contextmanager
def reading(path: Path, *faults: type[Exception]) -> Iterator[None]:
    """Every reader opens its file in this block, which also protects the file from exports."""
    mark_as_read(path)
    with explaining(path, *faults):
        yield


@contextmanager
def explaining(path: Path, *faults: type[Exception]) -> Iterator[None]:
    """`faults` are what the library in use raises for a damaged file."""
    try:
        yield
    except UnicodeError as error:
        raise unreadable(path, "it is not UTF-8 text") from error
    except json.JSONDecodeError as error:
        raise unreadable(path, f"it is not JSON at line {error.lineno}, column {error.colno}: {error.msg}") from error
    except MemoryError as error:
        raise unreadable(path, "there is not enough memory") from error
    except OSError as error:
        raise unreadable(path, (error.strerror or str(error)).lower()) from error
    except faults as error:
        raise unreadable(path, str(error) or "it is damaged") from error


def typed_path(text: str) -> Path:
    """A path as the user typed it."""
    if "\0" in text:
        raise UsageError(f"{text!r} is not a path.")
    return _usable(Path(os.path.expanduser(text)))  # noqa: PTH111  (Path.expanduser raises for ~nobody)


def unreadable(path: Path, cause: str) -> FileError:
    return FileError(f"Cannot read {path}: {cause.rstrip('.')}.")


def read_json(path: Path) -> Any:
    mark_as_read(path)
    return inspect_json(path)


def inspect_json(path: Path) -> Any:
    """For a look at a file that may be about to be replaced."""
    with explaining(path, ValueError):
        return parse_json(path.read_bytes())


def parse_json(contents: bytes) -> Any:
    """A repeated key is a ValueError, and so is nesting too deep for code that recurses over the document."""
    with suppress(RecursionError):
        document = json.loads(contents, object_pairs_hook=_without_repeats)
        level: list[Any] = [[document]]
        for _ in range(MAX_NESTING + 1):
            inner = chain.from_iterable(each.values() if type(each) is dict else each for each in level)
            level = [each for each in inner if type(each) in (list, dict)]
        if not level:
            return document
    raise ValueError(f"its lists and objects are nested more than {MAX_NESTING} deep")


def inside(folder: Path, name: str) -> Path:
    """A file that a manifest names, which must not lead out of its folder."""
    if "\0" in name or PureWindowsPath(name.lstrip("/")).root or ".." in PureWindowsPath(name).parts:
        raise FileError(f"The file {name!r} would lie outside the folder {folder}.")
    return _usable(folder / f"./{name}")


def _usable(path: Path) -> Path:
    """Nothing need be at the path yet, but it must be one that the system can be asked about."""
    try:
        with suppress(FileNotFoundError, NotADirectoryError):
            path.stat()
    except UnicodeError as error:
        raise FileError(f"{str(path)!r} is not a path.") from error
    except OSError as error:
        raise FileError(f"Cannot use {path}: {(error.strerror or str(error)).lower()}.") from error
    return path


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for key, entry in pairs:
        if key in entries:
            raise ValueError(f"it gives {key!r} twice")
        entries[key] = entry
    return entries
