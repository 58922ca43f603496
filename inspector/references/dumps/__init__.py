"""Readers of dumps: a file of arrays, or the folder that an engine's tool wrote on a device."""

from pathlib import Path

from inspector.references.base import ReferenceRun
from inspector.references.dumps import arrays, driver_folder, mge, mnn, ms
from inspector.references.dumps.entry import as_run
from inspector.tensor_files import manifest
from inspector.tensor_files.arrays import holds_arrays, read_arrays, read_npy
from inspector.tensor_files.reading import reading, unreadable
from runtime.model import Model


def is_dump(path: Path) -> bool:
    return path.is_dir() or holds_arrays(path) or path.suffix.lower() == ".npy"


def read_dump(path: Path, model: Model, run: int | None = None) -> ReferenceRun:
    """Each tensor there, with the tensor of the model that its name points to."""
    folder = (manifest.run_paths(path) or {}).get(run, path) if run is not None and path.is_dir() else path
    if driver_folder.is_driver_dump(folder):
        return driver_folder.read(folder, model)
    if holds_arrays(path):
        return as_run(arrays.read(read_arrays(path, run=run), model))
    if not path.is_dir():
        return as_run(arrays.read({path.name: read_npy(path)}, model))
    for folder in _folders(path):
        with reading(folder):
            files = sorted(each for each in folder.iterdir() if each.is_file())
        for engine in (ms, mge, mnn):
            if entries := engine.read(files, model):
                return as_run(entries, by_engine=True)
    raise unreadable(
        path, f"none of its files is a tensor of {model.path.name} as MNN, MindSpore Lite or MegEngine dump it"
    )


def _folders(path: Path) -> list[Path]:
    """MNN's tools write into output/, and MindSpore Lite's into a folder named after the network."""
    with reading(path):
        inner = [each for each in path.iterdir() if each.is_dir()]
    return [*(each for each in inner if each.name == "output"), path, *(inner if len(inner) == 1 else ())]
