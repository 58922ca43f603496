"""MegEngine's binary dump: a file for each var, with a header that gives its type, shape and name."""

import math
import re
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from inspector.references.base import Claim, Trust
from inspector.references.dumps.entry import DumpEntry
from inspector.tensor_files.reading import reading, unreadable
from runtime.model import Model
from runtime.value import Value, show_shape

_FILE = re.compile(r"[0-9a-f]{6,8}")
_HEADER = struct.Struct("<3I7I")  # the title's length, the type, the highest rank; the sizes
_TITLE = re.compile(r"var=\{.*?\{(?P<type>\w+)\}, name:(?P<name>.*?), slot:", re.DOTALL)
_CONSTANTS = ("ImmutableTensor", "SharedDeviceTensor", "MultipleDeviceTensor")
_TYPES = {
    0: "f4",
    1: "u1",
    2: "i1",
    3: "i2",
    4: "i4",
    9: "f2",
    12: "?",
    13: "u2",
    100000: "u1",
    100001: "i4",
    100002: "i1",
}


def read(files: Sequence[Path], model: Model) -> list[DumpEntry]:
    return [entry for path in files if _FILE.fullmatch(path.name) and (entry := _entry(path, model))]


def _entry(path: Path, model: Model) -> DumpEntry | None:
    with reading(path, struct.error):
        data = path.read_bytes()
        length, code, _, *sizes = _HEADER.unpack_from(data)
    start = _HEADER.size + length
    if not (title := _TITLE.match(data[_HEADER.size : start].decode(errors="replace"))):
        raise unreadable(path, "it does not begin as a var of MegEngine's binary dump does")
    if title["type"].startswith(_CONSTANTS) or not sizes[0]:
        return None
    label, claim = f"{title['name']} ({path.name})", Claim(model.tensor_by_label.get(title["name"]), Trust.NAMED)
    if code not in _TYPES:
        return DumpEntry(label, f"opscope does not know its data type, number {code}", claim)
    shape, dtype = tuple(filter(None, sizes)), np.dtype(_TYPES[code])
    if len(data) - start != math.prod(shape) * dtype.itemsize:
        raise unreadable(path, f"its data is not {show_shape(shape)} of {dtype.name}, as if it were cut short")
    return DumpEntry(label, Value.of(np.frombuffer(data[start:], dtype).reshape(shape)), claim)
