"""Reading .safetensors files. The format's library gives NumPy no float8, and dies if its mapped file is cut short."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from inspector.tensor_files.reading import parse_json, reading
from runtime.files_read import FileVersion
from runtime.limits import is_possible
from runtime.value import Array

_LONGEST_HEADER = 100_000_000  # bytes, as the format sets it
_TYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"{kind[0].upper()}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
}


def safetensors_readers(path: Path) -> dict[str, Callable[[], Array]]:
    """A function that reads each tensor, in the order of the file."""
    version = FileVersion.of(path)
    with reading(path, ValueError), path.open("rb") as file:
        length, size = int.from_bytes(file.read(8), "little"), path.stat().st_size
        if not 0 < length <= min(_LONGEST_HEADER, size - 8):
            raise ValueError("it does not begin with a safetensors header")
        header = parse_json(file.read(length))
        if not isinstance(header, dict):
            raise ValueError("its header is not a JSON object")
        header.pop("__metadata__", None)
        if damaged := [name for name, entry in header.items() if not _is_entry(entry, size - 8 - length)]:
            raise ValueError(f"it is cut short, or its header is damaged at {damaged[0]!r}")
        names = sorted(header, key=lambda name: header[name]["data_offsets"])
        for before, after in pairwise(names):
            if header[before]["data_offsets"][1] > header[after]["data_offsets"][0]:
                raise ValueError(f"its header is damaged: {before!r} and {after!r} overlap")
    return {name: partial(_read, path, version, name, header[name], 8 + length) for name in names}


def _is_entry(entry: Any, size: int) -> bool:
    if not isinstance(entry, dict) or not isinstance(entry.get("dtype"), str):
        return False
    shape, offsets = entry.get("shape"), entry.get("data_offsets")
    if not (isinstance(shape, list) and isinstance(offsets, list) and all(type(n) is int for n in shape + offsets)):
        return False
    return is_possible(shape) and len(offsets) == 2 and 0 <= offsets[0] <= offsets[1] <= size


def _read(path: Path, version: FileVersion | None, name: str, entry: dict[str, Any], data_start: int) -> Array:
    import ml_dtypes  # noqa: F401  (it teaches NumPy bfloat16 and float8)

    start, end = entry["data_offsets"]
    with reading(path, ValueError):
        if entry["dtype"] not in _TYPES:
            raise ValueError(f"{name!r} has the type {entry['dtype']!r}, which opscope cannot read")
        dtype, count = np.dtype(_TYPES[entry["dtype"]]), math.prod(entry["shape"])
        if count * dtype.itemsize != end - start:
            raise ValueError(f"{name!r} has {end - start:,} bytes, which do not fit its shape and type")
        memory = np.fromfile(path, np.uint8, end - start, offset=data_start + start)
        if FileVersion.of(path) != version:
            raise ValueError("it has changed since it was opened")
        return memory.view(dtype).reshape(entry["shape"])
