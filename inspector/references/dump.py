"""Tensors that something else computed and left in a file or a folder."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from pathlib import Path

from inspector.inputs.conversion import Slot, shape_for
from inspector.inputs.feed import Feed
from inspector.job import Job
from inspector.references.base import Reference, ReferenceRun, Trust
from inspector.references.dumps import read_dump
from runtime.errors import UsageError
from runtime.record import Tick
from runtime.value import Array


class DumpReference(Reference):
    takes_any_input = False

    def __init__(self, job: Job, path: Path) -> None:
        self._job, self._path, self._run = job, path, read_dump(path, job.model)
        self.name, self.details = path.resolve().name, ("a dump",)

    def runs(self, feeds: Iterator[Feed], tick: Tick, memory: int) -> Generator[ReferenceRun]:
        if (count := len(self._job.sequence)) > 1:
            raise UsageError(f"{self._path} holds one run, but there are {count:,} inputs. Give -i the one it is from.")
        for _ in feeds:
            yield self._run

    def own_inputs(self) -> Sequence[Mapping[str, Array]]:
        model, values = self._job.model, self._run.record.values
        dumped = {claim.tensor: values[i] for i, claim in self._run.claims.items() if claim.trust is not Trust.GUESS}
        if not self._job.needed_inputs or not dumped.keys() >= set(self._job.needed_inputs):
            return ()
        arrays = {}
        for index in self._job.needed_inputs:
            array = dumped[index].array
            shape = shape_for(array.size, Slot("", model.tensors[index].shape)) if array.ndim == 1 else None
            arrays[model.labels[index]] = array if shape is None else array.reshape(shape)
        return [arrays]
