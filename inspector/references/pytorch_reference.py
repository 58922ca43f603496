"""A PyTorch module: one that a function in the user's file builds, or one that is alive in this process."""

import tempfile
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from inspector.inputs import sources
from inspector.inputs.feed import Feed, OriginKind
from inspector.job import Job
from inspector.references.base import Reference, ReferenceFailure, ReferenceRun
from inspector.references.child_reference import ChildReference
from inspector.references.driver_process import DriverOptions, DriverProcess, DriverScript, write_npz
from inspector.references.dumps import driver_folder
from inspector.references.inputs import all_inputs
from inspector.tensor_files.reading import reading
from runtime.errors import UsageError
from runtime.record import Tick
from runtime.value import Array, Layout, Value, show_shape

PYTORCH = DriverScript("pytorch", "PyTorch", "torch")
MAX_IMAGE_CHANNELS = 4


class FunctionReference(ChildReference):
    """FILE.py:FUNCTION, which runs in a child process."""

    def __init__(self, job: Job, file: Path, function: str, options: DriverOptions | None = None) -> None:
        super().__init__()
        with reading(file):
            file.open("rb").close()
        self._job, self._text, self._options = job, f"{file.absolute()}:{function}", options or DriverOptions()
        self.name = f"{file.name}:{function}"

    def runs_in_child(self, feeds: Iterator[Feed], tick: Tick, memory: int) -> Generator[ReferenceRun]:
        weights: dict[str, Value] = {}
        try:
            with DriverProcess(PYTORCH, self._options, tick) as child:
                child.call("open", module=self._text)
                for feed in feeds:
                    arrays, spare, notes = module_inputs(self._job, feed)
                    with child.dump(arrays, spare=spare, repeat_weights=False) as folder:
                        run = driver_folder.read(folder, self._job.model, memory, weights)
                    self.details = [str(run.producer)]
                    yield replace(run, notes=[*notes, *run.notes])
        except ReferenceFailure as failure:  # Unlike an engine's failure, it says nothing about the model.
            raise UsageError(str(failure)) from failure


class ModuleReference(Reference):
    def __init__(self, job: Job, module: Callable[..., Any]) -> None:
        self._job, self._module = job, module
        self.name = getattr(module, "__name__", type(module).__name__)

    def runs(self, feeds: Iterator[Feed], tick: Tick, memory: int) -> Generator[ReferenceRun]:
        weights: dict[str, Value] = {}
        with in_this_process() as script:
            runner = script.Driver(self._module)
        for feed in feeds:
            arrays, spare, notes = module_inputs(self._job, feed)
            with tempfile.TemporaryDirectory(prefix="opscope-") as scratch, in_this_process():
                inputs, folder = Path(scratch, "inputs.npz"), Path(scratch, "dump")
                write_npz(inputs, arrays)
                runner.dump(str(inputs), str(folder), spare, repeat_weights=False)
                run = driver_folder.read(folder, self._job.model, memory, weights)
            self.details = [str(run.producer)]
            yield replace(run, notes=[*notes, *run.notes])


@contextmanager
def in_this_process() -> Iterator[Any]:
    """Import the PyTorch driver.

    Where the script would exit, this raises a UsageError, whose cause is the exception of the user's module.
    """
    try:
        from inspector.references.drivers import pytorch_driver
    except ImportError as error:
        raise UsageError(f"PyTorch cannot be imported ({error}). Install it with `pip install torch`.") from error
    try:
        yield pytorch_driver
    except SystemExit as error:
        raise UsageError(str(error)) from error.__cause__


def module_inputs(job: Job, feed: Feed) -> tuple[dict[str, Array], list[str], list[str]]:
    """The feed as PyTorch takes it, the names of further arrays that the user gave with it, and notes."""
    model, given, arrays, notes = job.model, _as_given(job, feed), {}, []
    for tensor, value in all_inputs(job, feed).items():
        name, array = model.labels[tensor], value.real
        if value.rank == 4 and (value.layout or model.tensors[tensor].layout or model.layout) is Layout.NHWC:
            first = array.transpose(0, 3, 1, 2)
            # TFLite calls every 4-D tensor NHWC, even an attention cache, so there must be another sign.
            was_given_so = name in given and given[name].shape == first.shape != array.shape
            if was_given_so or array.shape[3] <= MAX_IMAGE_CHANNELS < array.shape[1]:
                array = first
                notes.append(f"The module is given {name!r} with its channels first: {show_shape(array.shape)}.")
        if array.dtype == np.int32:  # Converters narrow int64, and MNN keeps a Boolean mask as int32 too.
            array = array.astype(bool if name in given and given[name].dtype == bool else np.int64)
        arrays[name] = array
    spare = {name: given[name] for name in given if name not in model.tensor_by_label and name.isidentifier()}
    return arrays | spare, list(spare), notes


def _as_given(job: Job, feed: Feed) -> Mapping[str, Array]:
    """The user's named arrays, before they were converted to the types of the model's inputs."""
    options = job.options
    if options.arrays or options.dataset:
        dataset = options.dataset[feed.number] if options.dataset else {}
        return {name: np.asarray(each) for name, each in {**(options.arrays or {}), **dataset}.items()}
    paths = dict.fromkeys(each.text for each in feed.origins.values() if each.kind is OriginKind.FILE)
    files = [sources.path_of(path) for path in paths if path.lower().endswith((".npz", ".safetensors"))]
    archives = [each for file in files if (each := sources.named_arrays(file))]
    return {
        name: archive[name]
        for archive in archives
        for name in archive
        if name.isidentifier() or name in job.model.tensor_by_label
    }
