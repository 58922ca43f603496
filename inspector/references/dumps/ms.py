"""The dump of MindSpore Lite's benchmark: raw bytes, with the node, slot, shape and type in each file's name."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from inspector.references.base import Claim, Trust
from inspector.references.dumps.entry import DumpEntry, in_slot, ops_by_file_name
from inspector.tensor_files.reading import reading, unreadable
from runtime.limits import MAX_RANK
from runtime.model import Model
from runtime.value import Layout, Value, show_shape

_NAME = re.compile(
    r"(?P<node>.*)_(?P<side>input|output)_(?P<slot>\d{1,4})_shape(?P<shape>(_\d{1,9})*)_?"
    r"(_(?P<type>[A-Z]{1,2}[a-z][A-Za-z\d]*))?(_(?P<format>[A-Z][A-Z\d_]*))?\.bin",
    re.ASCII,
)
_TYPE = re.compile(r"Float(16|32|64)|U?Int(8|16|32|64)|Bool")


def read(files: Sequence[Path], model: Model) -> list[DumpEntry]:
    ops = ops_by_file_name(model, lambda name: name.replace("/", "."))
    entries = []
    for path in files:
        if not (name := _NAME.fullmatch(path.name)):
            continue
        op, is_output = ops.get(name["node"]), name["side"] == "output"
        tensor = in_slot(op.outputs if is_output else op.inputs, name["slot"]) if op else None
        if tensor is not None and model.tensors[tensor].data is not None:
            continue  # a weight, which the engine has repacked or freed by then
        trust = Trust.GUESS if tensor is None else Trust.CERTAIN if is_output else Trust.OPERAND
        entries.append(DumpEntry(path.name, _value(path, name), Claim(tensor, trust, None if is_output else op)))
    return entries


def _value(path: Path, name: re.Match[str]) -> Value | str:
    if name["format"] not in (None, "NCHW", "NHWC", "NC", "HW", "NWC", "NCW", "NCDHW", "DEFAULT_FORMAT"):
        return f"opscope does not read the layout {name['format']} in a MindSpore Lite dump"
    if name["type"] and not _TYPE.fullmatch(name["type"]):
        return f"opscope does not know the type {name['type']}"
    shape = tuple(map(int, name["shape"].split("_")[1:]))
    dtype = np.dtype((name["type"] or "int64").lower())
    with reading(path):
        data = path.read_bytes()
    if not name["type"] and len(data) != math.prod(shape) * dtype.itemsize:
        return "its name gives no type"  # The tool has no word for int64, nor for some rarer types.
    if len(shape) > MAX_RANK or len(data) != math.prod(shape) * dtype.itemsize:
        raise unreadable(path, f"it has {len(data):,} bytes, which is not {show_shape(shape)} of {dtype.name}")
    layout = Layout(name["format"]) if name["format"] in ("NCHW", "NHWC") else None
    return Value.of(np.frombuffer(data, dtype).reshape(shape)).with_layout(layout)
