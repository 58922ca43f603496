"""The folder that a driver wrote, here or on another machine: an ordinary dump whose manifest says more."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from inspector.references.base import Claim, Producer, ReferenceRun, Trust
from inspector.references.dumps import pytorch
from inspector.references.dumps.entry import DumpEntry, as_run, in_slot, ops_by_file_name
from inspector.references.dumps.mnn import CommandNames
from inspector.tensor_files import manifest
from inspector.tensor_files.arrays import read_npy
from inspector.tensor_files.reading import inside, unreadable
from runtime.graph.shapes import infer
from runtime.metrics import measure, numbers
from runtime.model import Model, Trait
from runtime.record import DEFAULT_MEMORY
from runtime.spill import Spill
from runtime.text import show_number
from runtime.value import Quantization, Value, is_float

Entry = Mapping[str, Any]

_TOKEN = re.compile(r"(_token_\d+)+$")  # onnxruntime puts this behind the name of an op that it replaces.
_MAX_FUSED = 4
_ROUNDING = 1e-4  # Up to this, a watched run counts as the same as a plain one.


def is_driver_dump(path: Path) -> bool:
    is_one_run = path.is_dir() and manifest.is_dump(path) and manifest.run_paths(path) is None
    return is_one_run and "driver" in manifest.read_manifest(path)


def read(
    folder: Path, model: Model, memory: int = DEFAULT_MEMORY, weights: dict[str, Value] | None = None
) -> ReferenceRun:
    """A live module writes each weight only once, so `weights` collects them for its later runs."""
    document, spill = manifest.read_manifest(folder), Spill(memory)
    entries, weights, is_module = document["tensors"], {} if weights is None else weights, "calls" in document
    values = []
    for entry in entries:
        value = Value.of(read_npy(inside(folder, entry["file"])))
        values.append(spill.hold(pytorch.typed(entry, value) if is_module else value))
    with _checking(folder / manifest.NAME):
        about = document["driver"]
        settings = {str(key): str(value) for key, value in about["settings"].items()}
        producer = Producer(str(about["name"]), str(about["version"]), str(about["backend"]), settings)
        if is_module:
            named = {entry["name"]: value for entry, value in zip(entries, values, strict=True)}
            run = pytorch.as_run(document, weights | named, model)
            weights |= {entry["name"]: named[entry["name"]] for entry in entries if entry.get("role") == "weight"}
        else:
            run = _EngineDump(model, entries, values).run()
        notes, hints = ([*map(str, about.get(key, ()))] for key in ("notes", "hints"))
        return replace(run, producer=producer, notes=[*notes, *run.notes], hints=hints)


@contextmanager
def _checking(path: Path) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise unreadable(path, f"it lacks {error}, which a driver writes") from error
    except (TypeError, ValueError, IndexError, AttributeError, OverflowError) as error:
        raise unreadable(path, f"one of its values is not as a driver writes it: {error}") from error


class _EngineDump:
    def __init__(self, model: Model, entries: Sequence[Entry], values: Sequence[Value]) -> None:
        self.model, self.tensors = model, list(zip(entries, values, strict=True))
        self.commands, self.ops = CommandNames(model), ops_by_file_name(model, str)

    def run(self) -> ReferenceRun:
        """The dump as a run.

        A driver runs the model twice: a plain run, and a watched run that reads the inner tensors. The outputs come
        from the plain run, unless the model has random ops, whose samples are known only for the watched one.
        """
        watched, plain = self._with_role("watched output"), self._with_role("output")
        is_random = any(Trait.RANDOM in op.traits for op in self.model.ops)
        found = [self._entry(entry, value) for entry, value in self.tensors if entry.get("role") != "watched output"]
        if is_random:
            found = [replace(each, value=watched.get(each.claim.tensor, each.value)) for each in found]
        run = as_run(found, by_engine=True)
        errors = {tensor: _error(value, plain[tensor]) for tensor, value in watched.items() if tensor is not None}
        worst = max(errors, key=errors.__getitem__, default=None)
        if is_random or worst is None or errors[worst] <= _ROUNDING:
            return run
        note = (
            f"The engine's {self.model.labels[worst]!r} changed by {show_number(errors[worst], 2)} in the second run, "
            "in which the inner tensors were read. The outputs here are those of the plain run, so the inner tensors "
            "may not show where a difference begins."
        )
        return replace(run, notes=[*run.notes, note])

    def _with_role(self, role: str) -> dict[int | None, Value]:
        return {self._tensor(entry): value for entry, value in self.tensors if entry.get("role") == role}

    def _tensor(self, entry: Entry) -> int | None:
        index, tensors = entry.get("index", -1), self.model.tensors
        if 0 <= index < len(tensors) and entry["name"].removesuffix(" (watched)") == tensors[index].name:
            return index
        return self.model.tensor_by_label.get(entry.get("tensor", entry["name"]))

    def _entry(self, entry: Entry, value: Value) -> DumpEntry:
        if "command" in entry:  # MNN may give a command's result another shape than the tensor has in the file.
            claim = self.commands.result(entry["command"], str(entry["slot"]))
            return DumpEntry(entry["name"], Value.of(value.array.ravel()), claim)
        tensor = self._tensor(entry)
        is_optimised = "op" in entry  # The optimiser may have given the name to another value.
        if tensor is None and is_optimised and (op := self.ops.get(_TOKEN.sub("", entry["op"]))):
            tensor = in_slot(op.outputs, str(entry["slot"]))
        inferred = self._shapes.get(tensor) if entry.get("padded_channels") and tensor is not None else None
        if inferred and inferred.rank == 4:
            value = Value.of(value.array[:, : inferred.shape[1]])
        if is_optimised and tensor is not None and value.dtype.kind in "iu" and value.dtype.itemsize <= 2:
            tensor = self._quantised(tensor)
        if grid := entry.get("quantization"):
            limits, scale = np.iinfo(value.dtype), np.array(grid["scale"], np.float32).reshape(1)
            zero_point = np.array(grid["zero_point"], np.int64).reshape(1)
            value = value.with_quant(Quantization(scale, zero_point, int(limits.min), int(limits.max)))
        trust = Trust.GUESS if tensor is None else Trust.NAMED if is_optimised else Trust.CERTAIN
        label = entry["name"] if tensor is None or is_optimised else self.model.labels[tensor]
        return DumpEntry(label, value, Claim(tensor, trust))

    def _quantised(self, tensor: int) -> int | None:
        """A fused op of integers has the name of its float op, but gives what is quantised a few ops later."""
        for _ in range(_MAX_FUSED):
            if (inferred := self._shapes.get(tensor)) is None or not is_float(inferred.dtype):
                return tensor
            if len(readers := self.model.readers.get(tensor, ())) != 1:
                break
            tensor = self.model.ops[min(readers)].writes[0]
        return None

    @cached_property
    def _shapes(self) -> Mapping[int, Value]:
        inputs = {tensor: value for tensor, value in self._with_role("input").items() if tensor is not None}
        inference = infer(self.model, {tensor: value.without_data() for tensor, value in inputs.items()})
        return inference.known_values()


def _error(got: Value, want: Value) -> float:
    with np.errstate(all="ignore"):
        return measure(numbers(got), numbers(want)).error if got.shape == want.shape else float("inf")
