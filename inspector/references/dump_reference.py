"""A reference that replays a dump. The readers of each dump format are in dumps/."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from pathlib import Path

from inspector.inputs.conversion import Slot, shape_for
from inspector.inputs.feed import Feed
from inspector.job import Job
from inspector.references.base import Reference, ReferenceRun, Trust
from inspector.references.dumps import read_dump
from inspector.references.dumps.mnn import with_channels_first
from inspector.tensor_files.arrays import dumped_runs, holds_arrays
from runtime.errors import UsageError
from runtime.record import Tick
from runtime.text import plural
from runtime.value import Array


class DumpReference(Reference):
    takes_any_input = False

    def __init__(self, job: Job, path: Path) -> None:
        self._job, self._path = job, path
        self._numbers = dumped_runs(path) if holds_arrays(path) else None  # of its runs, if it holds several
        self._only_run = None if self._numbers else read_dump(path, job.model)
        self.name, self.details = path.resolve().name, ("a dump",)

    def runs(self, feeds: Iterator[Feed], tick: Tick, memory: int) -> Generator[ReferenceRun]:
        count, held = len(self._job.sequence), len(self._numbers or [0])
        if count > held:
            raise UsageError(f"{self._path} holds {plural(held, 'run')}, but there are {count:,} inputs.")
        yield from (with_channels_first(self._run(feed.number), self._job.with_feed(feed)) for feed in feeds)

    def own_inputs(self) -> Sequence[Mapping[str, Array]]:
        inputs = []
        for number in self._numbers or [0]:
            if not (arrays := self._inputs_in(self._run(number))):
                return ()
            inputs.append(arrays)
        return inputs

    def _run(self, number: int) -> ReferenceRun:
        return self._only_run or read_dump(self._path, self._job.model, number)

    def _inputs_in(self, run: ReferenceRun) -> dict[str, Array]:
        model, values = self._job.model, run.record.values
        dumped = {claim.tensor: values[i] for i, claim in run.claims.items() if claim.trust is not Trust.GUESS}
        arrays = {}
        for index in self._job.needed_inputs if dumped.keys() >= set(self._job.needed_inputs) else ():
            array = dumped[index].array
            shape = shape_for(array.size, Slot("", model.tensors[index].shape)) if array.ndim == 1 else None
            arrays[model.labels[index]] = array if shape is None else array.reshape(shape)
        return arrays
