"""Which files this process has read, so that none is overwritten, and whether one has changed since."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

_read: set[Path] = set()


def mark_as_read(path: Path) -> None:
    """Protect a file, or a folder with all that it holds, from every export."""
    _read.add(Path(os.path.realpath(path)))


def paths_read() -> frozenset[Path]:
    return frozenset(_read)


def forget_paths_read() -> None:
    _read.clear()


@dataclass(frozen=True, slots=True)
class FileVersion:
    """What tells one version of a file from the next."""

    size: int
    modified: int
    changed: int  # A program can set the time of modification back, but not this one.

    @staticmethod
    def of(path: Path) -> FileVersion | None:
        """None if the file is not there."""
        try:
            status = path.stat()
        except OSError:
            return None
        return FileVersion(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class WatchedFiles:
    """The files of a model, each with the version that was opened."""

    def __init__(self) -> None:
        self.versions: dict[Path, FileVersion | None] = {}

    def add(self, path: Path) -> None:
        self.versions.setdefault(path.absolute(), FileVersion.of(path))

    def changed(self) -> list[Path]:
        return [path for path, version in list(self.versions.items()) if FileVersion.of(path) != version]


_watched: ContextVar[WatchedFiles | None] = ContextVar("watched", default=None)


@contextmanager
def watching() -> Iterator[WatchedFiles]:
    """Collect the files of the models that are loaded inside the block."""
    token = _watched.set(files := WatchedFiles())
    try:
        yield files
    finally:
        _watched.reset(token)


def watched_files() -> WatchedFiles:
    return _watched.get() or WatchedFiles()
