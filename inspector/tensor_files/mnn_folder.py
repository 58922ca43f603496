"""The test folder of MNN's tools: input.json, and a text file for each input and expected output."""

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from inspector.tensor_files import manifest
from inspector.tensor_files.arrays import LazyArrays
from inspector.tensor_files.reading import inside, read_json, unreadable
from inspector.tensor_files.text import read_numbers
from runtime.limits import is_possible
from runtime.model import Model
from runtime.value import Array, Layout, PartialShape, Shape, show_shape

INDEX = "input.json"


def is_test_folder(path: Path) -> bool:
    """The folder, or its input.json. A file of that name may also be a plain list."""
    if path.is_dir():
        return (path / INDEX).is_file()
    document = read_json(path) if path.suffix.lower() == ".json" and path.is_file() else None
    inputs = document.get("inputs") if isinstance(document, dict) else None
    return isinstance(inputs, list) and any(isinstance(entry, dict) for entry in inputs)


def turned_to_nhwc(model: Model, layout: Layout | None) -> bool:
    """Whether MNN's tools keep a packed tensor channels-last in their files, as they do for a model from TensorFlow.

    That holds for the expected and the computed outputs of ModuleBasic and MNNConvert, and for MNNConvert's inputs.
    The inputs of ModuleBasic and MNNV2Basic are always channels-first.
    """
    return layout is Layout.NC4HW4 and model.metadata.get("converted from") in ("TENSORFLOW", "TFLITE")


def has_channels_last(path: Path, name: str, shape: Shape, declared: PartialShape | None) -> bool:
    """Whether a packed input was written for MNNConvert. A manifest says so, and otherwise the shape shows it."""
    folder = path if path.is_dir() else path.parent
    if manifest.is_dump(folder):
        entries = manifest.read_manifest(folder)["tensors"]
        return any(entry["name"] == name and entry.get("layout") == Layout.NHWC for entry in entries)
    channels = declared[1] if declared and len(declared) == len(shape) else None
    fits_only_turned = declared == (shape[0], shape[-1], *shape[1:-1]) != shape
    return fits_only_turned or shape[1] != channels == shape[-1]


def read_inputs(path: Path) -> Mapping[str, Array]:
    """An input whose entry has no shape comes flat."""
    index = path / INDEX if path.is_dir() else path
    document = read_json(index)
    entries = document.get("inputs") if isinstance(document, dict) else None
    if not isinstance(entries, list) or not all(isinstance(each, dict) for each in entries):
        raise unreadable(index, 'it needs a list such as "inputs": [{"name": "x", "shape": [1, 3, 8, 8]}]')
    readers = {}
    for entry in entries:
        _check(index, entry)
        if entry["name"] in readers:
            raise unreadable(index, f"it lists {entry['name']!r} twice")
        readers[entry["name"]] = partial(_read, index.parent, entry)
    return LazyArrays(readers)


def _check(index: Path, entry: dict[str, Any]) -> None:
    name, shape = entry.get("name"), entry.get("shape", [])
    if not isinstance(name, str):
        raise unreadable(index, 'each input needs a "name"')
    if misspelt := [key for key in entry if key != key.strip().lower() in ("shape", "value")]:
        raise unreadable(index, f"{misspelt[0]!r} must be written {misspelt[0].strip().lower()!r}")
    if not (isinstance(shape, list) and all(type(size) is int for size in shape) and is_possible(shape)):
        raise unreadable(index, f"the shape of {name!r} must be a list of sizes such as [1, 3, 8, 8], not {shape!r}")
    if type(entry.get("value", 0)) not in (int, float):
        raise unreadable(index, f"the value of {name!r} must be a number, not {entry['value']!r}")


def _read(folder: Path, entry: dict[str, Any]) -> Array:
    shape = entry.get("shape")
    if "value" in entry:
        return np.full(shape or (), entry["value"])
    path = inside(folder, f"{entry['name']}.txt")
    numbers = read_numbers(path)
    if shape is not None and numbers.size != math.prod(shape):
        wanted = f"{show_shape(shape)}, which is {math.prod(shape):,}"
        raise unreadable(path, f"it has {numbers.size:,} numbers, but {INDEX} says {wanted}")
    return numbers if shape is None else numbers.reshape(shape)
