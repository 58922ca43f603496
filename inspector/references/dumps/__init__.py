"""Tensors that something else computed: a file of arrays, or the folder that an engine's tool wrote on a device."""

from dataclasses import replace
from pathlib import Path

from inspector.references.dumps import mge, mnn, ms
from inspector.references.dumps.entry import Entry, Trust
from inspector.tensor_files.arrays import holds_arrays, read_arrays, read_npy
from inspector.tensor_files.reading import reading, unreadable
from runtime.model import Model
from runtime.value import Value


def is_dump(path: Path) -> bool:
    return path.is_dir() or holds_arrays(path) or path.suffix.lower() == ".npy"


def read_dump(path: Path, model: Model) -> list[Entry]:
    """Each tensor there, with the tensor of the model that its name points to."""
    if holds_arrays(path):
        return _named_arrays(path, model)
    if not path.is_dir():
        return [Entry(path.name, Value.of(read_npy(path)), None, Trust.NAMED)]
    for folder in _folders(path):
        with reading(folder):
            files = sorted(each for each in folder.iterdir() if each.is_file())
        for engine in (ms, mge, mnn):
            if entries := engine.read(files, model):
                return entries
    raise unreadable(
        path, f"none of its files is a tensor of {model.path.name} as MNN, MindSpore Lite or MegEngine dump it"
    )


def _folders(path: Path) -> list[Path]:
    """MNN's tools write into output/, and MindSpore Lite's into a folder named after the network."""
    with reading(path):
        inner = [each for each in path.iterdir() if each.is_dir()]
    return [*(each for each in inner if each.name == "output"), path, *(inner if len(inner) == 1 else ())]


def _named_arrays(path: Path, model: Model) -> list[Entry]:
    by_op = {op.name: op.writes[0] for op in model.ops if op.writes}
    entries = [
        Entry(name, Value.of(array), model.tensor_by_label.get(name, by_op.get(name)), Trust.NAMED)
        for name, array in read_arrays(path).items()
    ]
    if all(entry.label in model.tensor_by_label for entry in entries):  # a dump of this very model
        return [replace(entry, trust=Trust.CERTAIN) for entry in entries]
    return entries
