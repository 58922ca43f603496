"""Model files and their side files, read through private copies.

Users convert a model again while it is open. A memory map of the file itself would then show the new bytes, or kill
the process with SIGBUS if the file became shorter. A mapped copy cannot change, and still costs no resident memory.
"""

import mmap
import os
import stat
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from runtime.errors import FileError
from runtime.files_read import FileVersion, WatchedFiles, mark_as_read, watched_files
from runtime.temporary import temporary_folder

IN_MEMORY_BYTES = 16 << 20  # The copy of a larger file is a temporary file.
BLOCK_BYTES = 1 << 20


def map_file(path: Path) -> memoryview:
    copy = PrivateCopy(path, watched_files())
    return copy.read(0, copy.size)


class PrivateCopy:
    """A file as it was when it was opened. Each block is copied when it is first asked for."""

    def __init__(self, path: Path, watched: WatchedFiles) -> None:
        mark_as_read(path)
        watched.add(path)
        self._path, self._version = path.absolute(), FileVersion.of(path)
        self._copied: set[int] = set()
        self._lock = threading.Lock()
        try:
            status = path.stat()
        except OSError as error:
            raise FileError(_cause(error)) from error
        if not stat.S_ISREG(status.st_mode):
            raise FileError("it is a folder" if stat.S_ISDIR(status.st_mode) else "it is not a regular file")
        if status.st_size == 0:
            raise FileError("the file is empty")
        self.size = status.st_size
        self._store: IO[bytes] | mmap.mmap
        if self.size <= IN_MEMORY_BYTES:
            self._store = mmap.mmap(-1, self.size)
            self._view = memoryview(self._store).toreadonly()
            return
        try:
            self._store = tempfile.TemporaryFile(dir=temporary_folder())  # noqa: SIM115
            weakref.finalize(self, self._store.close)  # The map outlives the descriptor.
            self._store.truncate(self.size)
            self._view = memoryview(mmap.mmap(self._store.fileno(), self.size, access=mmap.ACCESS_READ))
        except OSError as error:
            raise _no_room(error) from error

    def read(self, start: int, end: int) -> memoryview:
        with self._lock:
            blocks = range(start // BLOCK_BYTES, -(-end // BLOCK_BYTES))
            if missing := [block for block in blocks if block not in self._copied]:
                self._copy(missing)
                self._copied.update(missing)
        return self._view[start:end]

    def _copy(self, blocks: list[int]) -> None:
        try:
            with self._path.open("rb") as file:
                for start in (block * BLOCK_BYTES for block in blocks):
                    file.seek(start)
                    self._write(start, file.read(min(BLOCK_BYTES, self.size - start)))
        except OSError as error:
            self._check_unchanged()
            raise FileError(_cause(error)) from error
        self._check_unchanged()

    def _write(self, start: int, contents: bytes) -> None:
        try:
            self._store.seek(start)
            self._store.write(contents)
            self._store.flush()
        except OSError as error:
            raise _no_room(error) from error

    def _check_unchanged(self) -> None:
        if FileVersion.of(self._path) != self._version:
            raise FileError(
                "it has changed since it was opened; open the model again, or give `reload` in the debugger"
            )


class SideFiles:
    """The files that a model names. The names are untrusted, so each must lie inside the model's folder."""

    def __init__(self, model: Path) -> None:
        self._folder = model.absolute().parent
        # A download cache links each file of a folder into one store, so where the model itself lies counts too.
        self._allowed = (self._folder.resolve(), model.resolve().parent)
        self._watched = watched_files()
        self._model, self._model_version = model.absolute(), FileVersion.of(model)
        self._copies: dict[str, PrivateCopy] = {}
        self._bytes = 0

    def read(self, name: str, offset: int, size: int | None = None) -> memoryview:
        """A reader that reads lazily must ask for 0 bytes while it loads, which fixes the version of the file."""
        copy = self._copy(name)
        end = copy.size if size is None else offset + size
        if not 0 <= offset <= end <= copy.size:
            raise FileError(f"the side file {name!r} has {copy.size:,} bytes, but {offset:,} to {end:,} are needed")
        with _naming(name):
            return copy.read(offset, end)

    def size(self, name: str) -> int:
        return self._copy(name).size

    def _copy(self, name: str) -> PrivateCopy:
        if name not in self._copies:
            path = self._path(name)
            with _naming(name):
                copy = PrivateCopy(path, self._watched)
                self._bytes += copy.size
                if self._bytes <= IN_MEMORY_BYTES:  # A small model then goes on working after its files change.
                    copy.read(0, copy.size)
            self._copies[name] = copy
        return self._copies[name]

    def _path(self, name: str) -> Path:
        if "\0" in name or Path(name).anchor or ".." in Path(name).parts:
            raise FileError(f"the side file {name!r} lies outside the model's folder")
        path = Path(os.path.realpath(self._folder / name))  # Path.resolve raises for a loop of links
        if not (path.is_relative_to(self._allowed[0]) or path.parent == self._allowed[1]):
            raise FileError(f"the side file {name!r} is a link out of the model's folder")
        if FileVersion.of(self._model) != self._model_version:  # The side file may then belong to a newer model.
            raise FileError(f"the side file {name!r} was not read before the model changed; open the model again")
        return path


@contextmanager
def _naming(side_file: str) -> Iterator[None]:
    try:
        yield
    except FileError as error:
        raise FileError(f"the side file {side_file!r} cannot be read: {error}") from error


def _no_room(error: OSError) -> FileError:
    place = f"its working copy cannot be written in {temporary_folder()}"
    return FileError(f"{place}: {_cause(error)}. The variable TMPDIR can name another folder")


def _cause(error: OSError) -> str:
    return (error.strerror or str(error)).lower()
