"""The output/ folder of MNNV2Basic and ModuleBasic: text with no shapes, named after commands and not tensors."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from inspector.job import Job
from inspector.references.base import Claim, ReferenceRun, Trust
from inspector.references.dumps.entry import DumpEntry, in_slot, ops_by_file_name
from inspector.tensor_files.mnn_folder import turned_to_nhwc
from inspector.tensor_files.reading import reading, unreadable
from inspector.tensor_files.text import read_numbers
from runtime.model import Model
from runtime.value import Layout, Value

_SLOT = re.compile(r"(.*)_(\d{1,4})", re.ASCII)
_RASTER = re.compile(r"(.*)_raster_(\d{1,6})", re.ASCII)
_OUTPUT = re.compile(r"\d+_\d{1,4}\.txt|output\.txt", re.ASCII)
_MODULE_OUTPUT = re.compile(r"\d+_(\d{1,4})\.txt", re.ASCII)


def read(files: Sequence[Path], model: Model) -> list[DumpEntry]:
    names = CommandNames(model)
    found = {path: claim for path in files if (claim := names.claim(path.name))}
    if all(claim.tensor is None for claim in found.values()):
        return []
    return [DumpEntry(path.name, _value(path), claim) for path, claim in found.items()]


def with_channels_first(run: ReferenceRun, job: Job) -> ReferenceRun:
    """ModuleBasic writes the packed outputs of a model from TensorFlow channels-last, and all its other files NCHW."""
    record, model = run.record, job.model
    files = {entry: found for entry in record.values if (found := _MODULE_OUTPUT.fullmatch(record.labels[entry]))}
    if not files or run.producer or not run.by_engine or not turned_to_nhwc(model, Layout.NC4HW4):
        return run
    shapes, values = job.shapes(), dict(record.values)
    outputs = [shapes[tensor] for tensor in model.outputs if tensor in shapes]
    for entry, name in files.items():
        position = int(name[1])  # It follows input.json, which most often has the model's order.
        fitting = (each for each in (*outputs[position : position + 1], *outputs) if each.size == values[entry].size)
        if (output := next(fitting, None)) and output.rank > 2 and turned_to_nhwc(model, output.layout):
            batch, channels, *area = output.shape
            values[entry] = Value.of(np.moveaxis(values[entry].array.reshape(batch, *area, channels), -1, 1).ravel())
    return replace(run, record=replace(record, values=values))


def _value(path: Path) -> Value:
    numbers = read_numbers(path)
    if path.suffix != ".txt":  # a command's file has a line for each run of the last axis
        with reading(path), path.open("rb") as file:
            width = len(file.readline().split())
        if width and numbers.size % width:
            raise unreadable(path, "its lines are not all of one length, as if it were cut short")
    with np.errstate(over="ignore"):
        return Value.of(numbers, None if numbers.dtype.kind == "i" else np.float32)


def _to_file_name(name: str) -> str:
    return name.replace("/", "_")


class CommandNames:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.ops = ops_by_file_name(model, _to_file_name)
        self.ends = {f"{_to_file_name(model.labels[index])}.txt": index for index in (*model.inputs, *model.outputs)}

    def claim(self, name: str) -> Claim | None:
        """The tensor that a file holds; None for a file that is not a tensor."""
        if name in self.ends:
            return Claim(self.ends[name], Trust.NAMED)
        if _OUTPUT.fullmatch(name):  # numbered as the tool was told to, which may not be the model's order
            return Claim((self.model.outputs[0] if len(self.model.outputs) == 1 else None), Trust.NAMED)
        if not (parts := _SLOT.fullmatch(name)):
            return None
        return self.result(*parts.groups())

    def result(self, command: str, slot: str) -> Claim:
        command = _to_file_name(command)
        if op := self.ops.get(command):
            return Claim(in_slot(op.outputs, slot), Trust.CERTAIN)
        if op := self.ops.get(command.removeprefix("Input_")):
            return Claim(in_slot(op.inputs, slot), Trust.OPERAND, op)
        if (raster := _RASTER.fullmatch(command)) and (op := self.ops.get(raster[1])):
            return Claim(in_slot(op.outputs, slot), Trust.GUESS)
        return Claim(None, Trust.GUESS)
