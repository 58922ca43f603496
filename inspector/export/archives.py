"""Exports that put every tensor into one file. Each gives the tensors that it wrote."""

import csv
import json
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from inspector.export.request import Request, Tensors, has_real_type, portable, write_elements, write_npy
from inspector.tensor_files import manifest
from runtime.stats import stats
from runtime.text import printable

_LONGEST_KEY = 16_000  # characters: a zip entry's name has at most 65,535 bytes
_SAFETENSORS_TYPES = {"bool": "BOOL", "bfloat16": "BF16"}
_STATISTICS = ("count", "min", "max", "mean", "std", "zeros", "nans", "infs")


def write_npz(path: Path, request: Request, tensors: Tensors) -> list[int]:
    entries: dict[int, zipfile.ZipInfo] = {}
    with zipfile.ZipFile(path, "w") as archive:
        for index, value in tensors:
            if stale := entries.get(index):  # its bytes stay, but nothing leads to them
                del archive.NameToInfo[stale.filename]
            key, array = request.model.labels[index], portable(value.array)
            if "\0" in key or len(key) > _LONGEST_KEY:
                key = f"{printable(key)[:_LONGEST_KEY]}%{index}"
            entry = entries[index] = zipfile.ZipInfo(f"{key}.npy")
            entry.filename, entry.file_size = f"{key}.npy", array.nbytes  # exact on Windows too; the size picks Zip64
            with archive.open(entry, "w") as file:
                write_npy(file, array)
        archive.filelist[:] = entries.values()
    return list(entries)


def write_safetensors(path: Path, request: Request, tensors: Tensors) -> list[int]:
    """The format's library needs every tensor in memory at once. Here they wait on disk for the header."""
    entries: dict[int, dict[str, Any]] = {}
    places: dict[int, tuple[int, int, int]] = {}
    with path.with_name("elements").open("w+b") as waiting, path.open("wb") as file:
        for index, value in tensors:
            if not has_real_type(value):
                request.note(f"{request.model.labels[index]!r} is left out: it holds {value.dtype.name}.")
                continue
            array = value.array if value.dtype.name in _SAFETENSORS_TYPES else portable(value.array)
            dtype = _SAFETENSORS_TYPES.get(array.dtype.name, f"{array.dtype.kind.upper()}{8 * array.itemsize}")
            entries[index] = {"dtype": dtype, "shape": array.shape}
            places[index] = array.itemsize, waiting.tell(), array.nbytes
            write_elements(waiting, array)

        order = sorted(entries, key=lambda index: -places[index][0])  # widest first keeps every tensor aligned
        about = {key: str(each) for key, each in request.about.items() if each}
        header: dict[str, Any] = {"__metadata__": {"written_as": manifest.FORMAT, **about}}
        end = 0
        for index in order:
            key, start, end = request.model.labels[index], end, end + places[index][2]
            header[f"{key}%{index}" if key in header else key] = {**entries[index], "data_offsets": [start, end]}
        text = json.dumps(header).encode()
        text += b" " * (-len(text) % 8)
        file.write(len(text).to_bytes(8, "little") + text)
        for _, start, size in map(places.__getitem__, order):
            waiting.seek(start)
            file.write(waiting.read(size))
    return list(entries)


def write_statistics(path: Path, request: Request, tensors: Tensors) -> list[int]:
    """Write a CSV row for each tensor. A quantised tensor's statistics are those of its real values."""
    rows = {}
    for index, value in tensors:
        row = request.describe(index, value) | {"shape": "x".join(map(str, value.shape)) or "scalar"}
        row |= {key: _as_text(row[key] or "") for key in ("name", "op", "type")}
        rows[index] = row | (asdict(stats(portable(value.real))) if has_real_type(value) else {})
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, ["index", "name", "op", "type", "shape", "dtype", "layout", *_STATISTICS])
        writer.writeheader()
        writer.writerows(rows.values())
    return list(rows)


def _as_text(name: str) -> str:
    """A spreadsheet would run a name that begins like a formula."""
    name = printable(name)
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
