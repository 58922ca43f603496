"""One tensor from whatever the user named: a file in any of its forms, or a typed list."""

import json
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from inspector.inputs import audio, images
from inspector.inputs.conversion import Note, Slot, cast, check_shape, shape_for
from inspector.inputs.text_tables import read_table
from inspector.tensor_files import arrays, mnn_folder
from inspector.tensor_files.reading import read_json, reading, typed_path, unreadable
from inspector.tensor_files.text import parse_numbers
from runtime.errors import UsageError
from runtime.layout import padded_size, unpacked
from runtime.text import listed
from runtime.value import Array, Layout, is_float, show_shape

FILLS = ("zeros", "ones", "random")
RAW = (".bin", ".raw", ".dat")
TEXT = (".txt", ".csv", ".tsv", "")  # MNN's dumps have no extension
SUFFIXES = (".npy", ".json", *arrays.SUFFIXES, *images.SUFFIXES, *audio.SUFFIXES, *RAW, *TEXT)

_TYPED = re.compile(r"\[[-+.\d\s,\[\]a-zA-Z]*\]|[-+.\d][-+.\d\s,eE]*")
_RAW_TYPES = {1: "uint8", 2: "float16", 4: "float32 or int32", 8: "float64 or int64"}


def is_typed(source: str) -> bool:
    return bool(_TYPED.fullmatch(source.strip())) and not exists(source)


def exists(source: str) -> bool:
    return os.path.exists(path_of(source))  # noqa: PTH110  (Path.exists raises for a list too long to be a name)


def path_of(source: str) -> Path:
    """A shell leaves the ~ in NAME=~/file alone."""
    return Path(source).expanduser() if source.startswith(("~/", "~\\")) else Path(source)


def is_named_folder(folder: Path) -> bool:
    return mnn_folder.is_test_folder(folder) or arrays.holds_arrays(folder)


def named_arrays(path: Path) -> Mapping[str, Array] | None:
    """The contents of a file or folder that names its tensors; None for any other."""
    if mnn_folder.is_test_folder(path):
        return mnn_folder.read_inputs(path)
    if arrays.holds_arrays(path):
        return arrays.read_arrays(path)
    if path.suffix.lower() == ".json" and isinstance(document := read_json(path), dict):
        return {name: _nested(entry, f"{name!r} in {path}") for name, entry in document.items()}
    return None


def read_source(source: str, slot: Slot, how: images.Preparation, note: Note) -> Array:
    if is_typed(source):
        return _typed(source.strip(), slot, note)
    path = typed_path(str(path_of(source)))
    suffix = path.suffix.lower()
    with reading(path):
        path.stat()
    if (named := named_arrays(path)) is not None:
        name = next(iter(named)) if len(named) == 1 else slot.name
        if name not in named:
            raise UsageError(f"{path} has no array named {name!r}; it has {listed(list(named))}.")
        return read_member(path, named, name, slot, note)
    if path.is_dir():
        raise unreadable(path, "it is a folder, but neither a dump nor an MNN test folder")
    if suffix == ".npy":
        return fitted(arrays.read_npy(path), slot, str(path), note)
    if suffix in images.SUFFIXES:
        return images.read_image(path, slot, how, note)
    if suffix in RAW:
        return _raw(path, slot, note)
    if suffix == ".json":
        return fitted(_nested(read_json(path), str(path)), slot, str(path), note, loose=True)
    if suffix in TEXT:
        return fitted(read_table(path, slot, note), slot, str(path), note, loose=True)
    if suffix in audio.SUFFIXES:
        raise unreadable(path, "a recording is cut into frames, so only -i can take it")
    kinds = f".npy, .npz, .safetensors, .json, an image, a recording (.wav), text (.txt) or raw bytes {RAW}"
    raise unreadable(path, f"an input is {kinds}")


def read_member(path: Path, named: Mapping[str, Array], name: str, slot: Slot, note: Note) -> Array:
    array, source = named[name], f"{name!r} in {path}"
    if not mnn_folder.is_test_folder(path):
        return fitted(array, slot, source, note, loose=path.suffix.lower() == ".json")
    if array.ndim == 0 and slot.fixed:  # a "value" with no "shape"
        array = np.full(slot.fixed, array)
    if slot.folder_may_be_nhwc and array.ndim > 2 and mnn_folder.has_channels_last(path, name, array.shape, slot.shape):
        array = np.moveaxis(array, -1, 1)
    return fitted(array, slot, source, note, loose=True)


def fitted(array: Array, slot: Slot, source: str, note: Note, *, loose: bool = False) -> Array:
    """The array in the slot's shape and type.

    A `loose` array comes from text, where a flat list has no shape of its own and 3.0 is an integer.
    """
    if loose and array.ndim <= 1:
        array = _shaped(array.ravel(), slot, source, note)
    check_shape(array.shape, slot, source)
    if loose and slot.quant and is_float(array.dtype) and (abs(array) < 2**31).all() and (array % 1 == 0).all():
        array = array.astype(np.int64)
    return cast(array, slot, source, note)


def _typed(text: str, slot: Slot, note: Note) -> Array:
    source = f"The list {text if len(text) < 40 else text[:36] + '…'}"
    try:
        array = _nested(json.loads(text), source) if text.count("[") > 1 else parse_numbers(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{source} cannot be read: {str(error).replace('line 1 has', 'it has')}.") from error
    if array.ndim == 1 and slot.fixed and not slot.chosen and math.prod(slot.fixed) == slot.fixed[-1] > 1:
        array = array.reshape(*slot.fixed[:-1], array.size)  # one sequence, of whatever length
    return fitted(array, slot, source, note, loose=True)


def _nested(entry: Any, source: str) -> Array:
    try:
        array = np.array(entry)
    except ValueError as error:
        raise UsageError(f"{source} has rows of different lengths.") from error
    if array.dtype.kind not in "biuf":
        raise UsageError(f"{source} must hold only numbers, in lists.")
    return array


def _shaped(flat: Array, slot: Slot, source: str, note: Note) -> Array:
    shape = shape_for(flat.size, slot)
    if shape is None:
        raise UsageError(f"{source} has {flat.size:,} numbers, but {slot.wants}{_room(slot, 1, 'numbers')}")
    if slot.fixed is None:
        note(f"{source} is read as {show_shape(shape)} for {slot.name!r}.")
    return flat.reshape(shape)


def _raw(path: Path, slot: Slot, note: Note) -> Array:
    dtype = np.dtype(np.float32) if slot.dtype is None else slot.dtype
    if dtype.kind in "OSU":
        raise UsageError(f"{path} is raw bytes, but {slot.name!r} takes text.")
    with reading(path):
        data = path.read_bytes()
    if data.startswith(np.lib.format.MAGIC_PREFIX):
        raise unreadable(path, "it is not raw bytes but a NumPy file; name it .npy")
    count, spare = divmod(len(data), dtype.itemsize)
    if not spare and (shape := shape_for(count, slot)) is not None:
        note(f"{path} is read as {dtype.name} {show_shape(shape)}, little-endian, for {slot.name!r}.")
        return np.frombuffer(data, dtype).reshape(shape)
    fixed, hint = slot.fixed, ""
    if fixed and not spare and slot.layout is Layout.NC4HW4 and count == padded_size(fixed, slot.layout, 4):
        note(f"{path} is read as {dtype.name} {show_shape(fixed)}, packed as NC4HW4, for {slot.name!r}.")
        return unpacked(np.frombuffer(data, dtype), fixed, 4)
    if fixed and (other := next((size for size in _RAW_TYPES if size * math.prod(fixed) == len(data)), None)):
        hint = f" The size would be right for {_RAW_TYPES[other]}: convert it, or save it as .npy."
    room = _room(slot, dtype.itemsize, "bytes")
    raise UsageError(f"{path} has {len(data):,} bytes, but {slot.wants} of {dtype.name}{room}{hint}")


def _room(slot: Slot, each: int, unit: str) -> str:
    """The end of a sentence on how much would fit."""
    known = each * math.prod(size for size in slot.shape or () if size is not None)
    amount = f"{known:,}" if slot.fixed is not None else f"a multiple of {known:,}"
    return f", which is {amount} {unit}." + ("" if slot.chosen else " --shape can give it another shape.")
