"""Files that hold arrays with their shapes: .npy, .npz, .safetensors and dump folders."""

import io
import lzma
import math
import re
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from inspector.tensor_files import manifest
from inspector.tensor_files.reading import inside, reading, unreadable
from inspector.tensor_files.safetensors_file import safetensors_readers
from inspector.tensor_files.text import read_numbers
from runtime.files_read import FileVersion
from runtime.layout import unpacked
from runtime.limits import MAX_ELEMENTS, is_possible
from runtime.text import plural
from runtime.value import Array, DType, Shape, show_shape

SUFFIXES = (".npz", ".safetensors")
SEVERAL_RUNS = b"opscope-dump 2"  # the comment of an .npz whose keys are RUN/NAME

_BAD_NPY = (ValueError, EOFError, SyntaxError, TypeError, OverflowError, tokenize.TokenError)
_BAD_ZIP = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, RuntimeError)
_LONGEST_HEADER = 1 << 14  # bytes; NumPy refuses over 10,000
_WIDEST = 16  # bytes in a number
_NUMBER_TYPE = re.compile(r"bool|(u?int|b?float|complex)\w+")


class LazyArrays(Mapping[str, Array]):
    """Each array is read when it is asked for, and is not kept."""

    def __init__(self, readers: Mapping[str, Callable[[], Array]]) -> None:
        self._readers = readers

    def __getitem__(self, name: str) -> Array:
        return self._readers[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._readers

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)


def holds_arrays(path: Path) -> bool:
    """Whether the path is one for `read_arrays`."""
    return manifest.is_dump(path) if path.is_dir() else path.suffix.lower() in SUFFIXES


def read_arrays(path: Path, run: int | None = None) -> Mapping[str, Array]:
    """The arrays of an .npz, a .safetensors file or a dump folder, by name, in the order written.

    In a dump of several runs, `run` chooses one.
    """
    if (runs := _runs(path)) is not None:
        if run is None or run not in runs:
            held = f"it is a dump of {plural(len(runs), 'run')}"
            raise unreadable(path, f"{held}, and one is needed" if run is None else f"{held}, without run {run}")
        return read_arrays(chosen) if isinstance(chosen := runs[run], Path) else chosen
    if path.is_dir():
        return _dump_folder(path)
    return LazyArrays(safetensors_readers(path) if path.suffix.lower() == ".safetensors" else _npz_readers(path))


def dumped_runs(path: Path) -> list[int] | None:
    """The numbers of the runs in a dump of several; None for any other file or folder."""
    return None if (runs := _runs(path)) is None else list(runs)


def _runs(path: Path) -> Mapping[int, Path | LazyArrays] | None:
    if path.is_dir():
        return manifest.run_paths(path)
    with reading(path, *_BAD_ZIP, ValueError):
        return _npz_runs(path, FileVersion.of(path)) if path.suffix.lower() == ".npz" else None


@lru_cache(maxsize=2)  # Each run asks for the index of the whole archive.
def _npz_runs(path: Path, version: FileVersion | None) -> Mapping[int, LazyArrays] | None:
    with zipfile.ZipFile(path) as archive:
        if archive.comment != SEVERAL_RUNS:
            return None
    runs: dict[int, dict[str, Callable[[], Array]]] = {}
    for key, reader in _npz_readers(path).items():
        number, _, name = key.partition("/")
        runs.setdefault(int(number), {})[name] = reader
    return {number: LazyArrays(readers) for number, readers in runs.items()}


def read_npy(path: Path) -> Array:
    with reading(path, *_BAD_NPY), path.open("rb") as file:
        return _npy(file)


def _npy(file: IO[bytes]) -> Array:
    """Check the header first, since NumPy allocates whatever it claims, and a small archive can hold a huge array."""
    head = io.BytesIO(file.read(_LONGEST_HEADER))
    first = np.lib.format.read_magic(head) == (1, 0)
    shape, _, dtype = (np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0)(head)
    if not is_possible(shape) or dtype.itemsize * math.prod(shape) > _WIDEST * MAX_ELEMENTS:
        raise ValueError(f"it claims to hold {show_shape(shape)} of {dtype}, which is more than a tensor can")
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def _npz_readers(path: Path) -> dict[str, Callable[[], Array]]:
    with reading(path, *_BAD_ZIP, ValueError):
        archive = zipfile.ZipFile(path)

    def read(member: zipfile.ZipInfo) -> Array:
        with reading(path, *_BAD_ZIP, *_BAD_NPY), archive.open(member) as file:
            return _npy(file)

    members = (member for member in archive.infolist() if member.filename.endswith(".npy"))
    return {member.filename.removesuffix(".npy"): partial(read, member) for member in members}


def _dump_folder(folder: Path) -> LazyArrays:
    entries = manifest.read_manifest(folder)["tensors"]
    return LazyArrays({entry["name"]: partial(_dumped, folder, entry) for entry in entries})


def _dumped(folder: Path, entry: Mapping[str, Any]) -> Array:
    path, shape = inside(folder, entry["file"]), tuple(entry["shape"])
    if path.suffix == ".npy":
        return read_npy(path)
    if path.suffix not in (".txt", ".bin"):
        raise unreadable(path, "only dumps of .npy, raw and text files can be read back")
    if not _NUMBER_TYPE.fullmatch(entry["dtype"]):
        raise unreadable(path, f"{manifest.NAME} says that it holds {entry['dtype']!r}, which is no type of number")
    with reading(path, ValueError, TypeError):
        if path.suffix == ".txt":
            return _shaped(_converted(read_numbers(path), np.dtype(entry["dtype"])), shape)
        memory = np.fromfile(path, entry["dtype"])
        return unpacked(memory, shape, entry["pack"]) if "pack" in entry else _shaped(memory, shape)


def _shaped(numbers: Array, shape: Shape) -> Array:
    if numbers.size != math.prod(shape):
        raise ValueError(f"{manifest.NAME} says that it is {show_shape(shape)}, but its size is {numbers.size:,}")
    return numbers.reshape(shape)


def _converted(numbers: Array, dtype: DType) -> Array:
    with np.errstate(all="ignore"):
        array = numbers.astype(dtype)
    if dtype.kind in "biu" and (array != numbers).any():
        raise ValueError(f"it has numbers that are no {dtype.name}")
    return array
