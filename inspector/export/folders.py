"""Exports with a file for each tensor: a folder with its manifest, one file alone, or MNN's test folder."""

import json
import re
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np

from inspector.export.feature_maps import write_feature_maps
from inspector.export.request import Request, Tensors, has_real_type, portable, write_elements, write_npy
from inspector.tensor_files import mnn_folder
from inspector.tensor_files.manifest import write_manifest
from inspector.tensor_files.reading import inside
from inspector.tensor_files.text import write_numbers
from runtime.errors import UsageError
from runtime.layout import packed
from runtime.value import Layout, Value, show_shape

SUFFIXES = {"npy": ".npy", "raw": ".bin", "packed": ".bin", "text": ".txt", "png": ".png"}

_LONGEST_NAME = 80  # Windows allows 260 characters for the whole path
_NOT_ON_WINDOWS = re.compile(r'[<>:"|?*\\\x00-\x1f]|[. ]/|(^|/)(con|prn|aux|nul|com\d|lpt\d)[./]', re.IGNORECASE)
_FIRST_INPUT = "input_0.txt"  # where MNNV2Basic looks


def file_name(index: int, name: str, suffix: str) -> str:
    """The index in front makes it unique whatever the letter case, and never a device name such as CON."""
    return f"{index:04}_{re.sub(r'[^A-Za-z0-9_.-]', '_', name)[-_LONGEST_NAME:]}{suffix}"


def write_folder(folder: Path, request: Request, tensors: Tensors) -> list[int]:
    folder.mkdir()
    entries = {}
    for index, value in tensors:
        if _can_hold(request, index, value):
            name = file_name(index, request.model.labels[index], SUFFIXES[request.kind])
            entries[index] = _entry(request, index, value, name) | _write(folder / name, request, value)
    write_manifest(folder, request.about, list(entries.values()))
    return list(entries)


def write_single(path: Path, request: Request, tensors: Tensors) -> list[int]:
    written: dict[int, str] = {}
    for index, value in tensors:
        if written.keys() - {index}:
            raise UsageError(
                f"A {SUFFIXES[request.kind]} file holds one tensor, and more are chosen. "
                f"Choose one, or name a folder and give --as {request.kind}."
            )
        if _can_hold(request, index, value):
            stored = _write(path, request, value)
            packing = f", packed by {stored['pack']}" if "pack" in stored else ""
            written[index] = f"{stored['dtype']} {show_shape(value.shape)}{packing}"
    for index, words in written.items():  # there is no manifest to say it
        request.note(f"{request.model.labels[index]!r} is {words}.")
    return list(written)


def write_test_folder(folder: Path, request: Request, tensors: Tensors) -> list[int]:
    """The inputs, and as expected values the chosen tensors or else the model's outputs."""
    model = request.model
    wanted = model.outputs if request.chosen is None else sorted(request.chosen)
    outputs = [index for index in dict.fromkeys(wanted) if index not in model.inputs]
    kept = {*model.inputs, *outputs}
    entries: dict[int, dict[str, Any]] = {}
    folder.mkdir()
    for index, value in tensors:
        if index in kept and _can_hold(request, index, value):
            turned = mnn_folder.turned_to_nhwc(model, value.layout) and value.rank > 2
            turned = turned and (index not in model.inputs or request.kind == "mnnconvert")
            array = portable(np.moveaxis(value.array, 1, -1) if turned else value.array)
            if not np.isfinite(array).all():
                request.note(f"{model.labels[index]!r} holds NaN or Inf, which MNN's tools cannot read from text.")
            with folder.with_name(f"{index}.txt").open("wb") as file:
                write_numbers(file, array)
            entries[index] = _entry(request, index, value, "") | {"shape": array.shape, "dtype": array.dtype.name}
            entries[index] |= {"layout": Layout.NHWC} if turned else {}
    inputs, outputs = ([index for index in each if index in entries] for each in (model.inputs, outputs))
    if model.inputs and not inputs:
        raise UsageError("An MNN test folder needs the model's inputs, and none is among the tensors.")
    for index, name in _test_files(request, inputs, outputs).items():
        path = inside(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        folder.with_name(f"{index}.txt").rename(path)
        entries[index]["file"] = name
    listing = {
        "inputs": [{"name": model.tensors[index].name, "shape": entries[index]["shape"]} for index in inputs],
        "outputs": [model.tensors[index].name for index in outputs],
    }
    (folder / mnn_folder.INDEX).write_text(json.dumps(listing, indent=1) + "\n", encoding="utf-8")
    others = [mnn_folder.INDEX]
    if inputs and not (folder / _FIRST_INPUT).exists():
        others.append(shutil.copyfile(inside(folder, entries[inputs[0]]["file"]), folder / _FIRST_INPUT).name)
    write_manifest(folder, request.about | {"other_files": others}, list(entries.values()))
    return list(entries)


def _test_files(request: Request, inputs: list[int], outputs: list[int]) -> dict[int, str]:
    """The tools find an input only under its exact name, and an output under its name or else its position."""
    names = {index: f"{request.model.tensors[index].name}.txt" for index in (*inputs, *outputs)}
    for name in filter(_NOT_ON_WINDOWS.search, map(names.__getitem__, inputs)):
        if sys.platform == "win32":
            raise UsageError(f"MNN's tools need an input's file to be named {name!r}, which Windows does not allow.")
        request.note(f"MNN's tools need the file name {name!r}, so this folder cannot be copied to Windows.")
    files = {index: names[index] for index in inputs}
    taken = {name.casefold() for name in files.values()}
    for position, index in enumerate(outputs):
        name = names[index]
        plain = len(name) <= _LONGEST_NAME and "/" not in name and not _NOT_ON_WINDOWS.search(name)
        files[index] = name if plain and name.casefold() not in taken else f"{position}.txt"
        taken.add(files[index].casefold())
    if len(taken) < len(files):
        raise UsageError("Two tensors would need the same file in an MNN test folder. Choose other tensors.")
    return files


def _can_hold(request: Request, index: int, value: Value) -> bool:
    if request.kind == "npy" or (has_real_type(value) and (value.size or request.kind != "png")):
        return True
    request.note(f"{request.model.labels[index]!r} is left out: it holds no real numbers.")
    return False


def _entry(request: Request, index: int, value: Value, file: str) -> dict[str, Any]:
    entry = request.describe(index, value) | {"file": file}
    if quant := value.quant:
        entry["quantization"] = {"scale": quant.scale, "zero_point": quant.zero_point, "axis": quant.axis}
    return entry | ({"origin": request.origins[index].text} if index in request.origins else {})


def _write(path: Path, request: Request, value: Value) -> dict[str, Any]:
    """Write one tensor, and return the manifest's keys that say how it was stored."""
    array = portable(value.array)
    stored: dict[str, Any] = {"dtype": array.dtype.name}
    with path.open("wb") as file:
        if request.kind == "npy":
            write_npy(file, array)
        elif request.kind == "text":
            write_numbers(file, array)
        elif request.kind == "png":
            write_feature_maps(file, value)
        elif request.kind == "packed" and value.layout is Layout.NC4HW4 and value.rank > 1:
            write_elements(file, packed(array, request.pack))
            stored["pack"] = request.pack
        else:
            write_elements(file, array)
    return stored
