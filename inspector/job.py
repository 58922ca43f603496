"""A model with everything that decides a run of it: inputs, chosen outputs and precision."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import NoReturn

import numpy as np

from inspector.inputs.assignment import slots_for
from inspector.inputs.feed import Feed, InputOptions, OriginKind
from inspector.inputs.feed_builder import feed
from inspector.inputs.random_inputs import Distribution
from inspector.inputs.sequence import CarriedState, FeedSequence, OneItemOf, state_outputs
from runtime.errors import FileError, OpscopeError, RunError, UsageError
from runtime.execute import Edits, Stepper
from runtime.files_read import FileVersion, WatchedFiles, watching
from runtime.graph.shapes import Inference, infer
from runtime.graph.view import ops_needed
from runtime.load import load
from runtime.model import Model
from runtime.precision import NAMES, Precision
from runtime.primitives.core import SMALL
from runtime.value import Value, is_float


@dataclass(frozen=True, eq=False)
class Job:
    model: Model
    options: InputOptions = field(default_factory=InputOptions)
    only: tuple[int, ...] = ()
    precision: Precision | None = None
    chosen_feed: Feed | None = None  # makes this the job of one run of the sequence
    files: WatchedFiles = field(default_factory=WatchedFiles)  # the model and its side files, as they were opened

    @staticmethod
    def open(
        path: str | Path,
        options: InputOptions | None = None,
        *,
        only: Sequence[str] = (),
        precision: str | None = None,
        keep: Sequence[str] = (),
        signature: str | None = None,
    ) -> Job:
        if precision and precision not in NAMES:
            raise UsageError(f"The precision to simulate is {' or '.join(NAMES)}, not {precision!r}.")
        if keep and not precision:
            raise UsageError("--keep names the ops that stay in float32, so it needs --precision.")
        with watching() as files:
            model = load(path)
        model = model.with_signature(signature) if signature else model
        kept = frozenset(op.index for name in keep for op in model.find_ops(name))
        simulated = Precision(precision, kept) if precision else None
        names = [only] if isinstance(only, str) else only
        wanted = tuple(dict.fromkeys(index for name in names for index in model.find_tensors(name)))
        return Job(model, options or InputOptions(), wanted, simulated, files=files)

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        """A job goes to another process as its path and options. That process opens the file once for all its runs."""
        if self.chosen_feed or not (self.files.versions or self.model.path.is_file()):
            raise TypeError("Only the job of a whole sequence, on a model from a file, can go to another process.")
        path = self.model.path.absolute()
        versions = tuple(({path: FileVersion.of(path)} | self.files.versions).items())
        return _received, (self._key, path, versions, self.model.entry, self.options, self.only, self.precision)

    @cached_property
    def _key(self) -> bytes:
        return os.urandom(16)

    @cached_property
    def needed(self) -> frozenset[int] | None:
        """The ops that run; None for all of them."""
        return ops_needed(self.model, (*self.only, *state_outputs(self.model, self.options))) if self.only else None

    @cached_property
    def needed_inputs(self) -> tuple[int, ...]:
        if self.needed is None:
            return self.model.inputs
        read = {*self.only, *(tensor for index in self.needed for tensor in self.model.ops[index].reads)}
        return tuple(index for index in self.model.inputs if index in read)

    @cached_property
    def feed(self) -> Feed:
        """The inputs of this job's run, which is the first unless another was chosen."""
        return self.chosen_feed or feed(self.model, self.options, self.needed_inputs)

    @cached_property
    def sequence(self) -> FeedSequence:
        return FeedSequence(self.model, self.options, self.needed_inputs)

    def with_feed(self, chosen: Feed) -> Job:
        job = replace(self, chosen_feed=chosen)
        vars(job).update(needed=self.needed, needed_inputs=self.needed_inputs, sequence=self.sequence)
        return job

    def run(self, number: int, state: CarriedState | None = None, tokens_from: CarriedState | None = None) -> Run:
        """One run of the sequence. The arguments are those of `FeedSequence.feed`."""
        sequence = self.sequence
        try:
            made = sequence.feed(number, state, tokens_from)
        except OpscopeError as error:
            if len(sequence) == 1 or self.options.generate or not 0 <= number < len(sequence):
                raise
            return Run(number, sequence.name(number), None, error)
        return Run(number, made.name, self.with_feed(made))

    def for_run(self, number: int) -> Job:
        """A job that can make this run, and is cheap to send: of a data set in memory, it holds only that item."""
        if not (dataset := self.options.dataset):
            return self
        return replace(self, options=replace(self.options, dataset=OneItemOf(len(dataset), dataset[number])))

    def runs(self) -> Iterator[Run]:
        """Every run in order. If a run's file cannot be used, the next run gets the state of the one before it."""
        state = None
        for number in range(len(self.sequence)):
            run = self.run(number, state)
            yield run
            if run.job and not self.sequence.independent and number + 1 < len(self.sequence):
                state = run.state or run.job.final_state()

    def final_state(self, edits: Edits | None = None, tick: Callable[[], None] = lambda: None) -> CarriedState:
        """Run the model, and return what this run leaves for the next."""
        stepper, wanted = self.stepper(edits), set(self.sequence.outputs)
        outputs, variables = {index: each for index in wanted if (each := stepper.given(index))}, stepper.variables
        for step in stepper.steps():
            tick()
            outputs |= {index: value for index, value in step.written.items() if index in wanted}
            variables = step.state.variables
        return self.sequence.state_after(self.feed, outputs, variables)

    def random_variants(self) -> Iterator[Job]:
        """This job with each kind of random input that applies to it; nothing if no input is random.

        The name of each job's feed says which kind it is.
        """
        plain = self.feed
        random = [index for index, origin in plain.origins.items() if origin.kind is OriginKind.RANDOM]
        for distribution in Distribution if random else ():
            job = replace(self, options=replace(self.options, distribution=distribution), chosen_feed=None)
            same = distribution is self.options.distribution
            made = plain if same else job.feed
            if same or not all(np.array_equal(made.values[i].array, plain.values[i].array) for i in random):
                has_floats = any(is_float(made.values[index].dtype) for index in random)
                name = "random values" if distribution is Distribution.UNIT and not has_floats else str(distribution)
                yield job.with_feed(replace(made, name=name))

    def stated_inputs(self, *, all_sized: bool = False) -> dict[int, Value]:
        """The shapes of the inputs that the user gave or sized; with `all_sized`, of all whose rank is known."""
        model, options = self.model, self.options
        ranked = [index for index in self.needed_inputs if model.tensors[index].shape is not None]
        if not options.gives_inputs:
            free = [index for index in ranked if all_sized and None in (model.tensors[index].shape or ())]
            return {index: value.without_data() for index, value in feed(model, options, free).values.items()}
        slots, origins = slots_for(model, options.shapes, self.needed_inputs), self.feed.origins
        return {
            index: value.without_data()
            for index, value in self.feed.values.items()
            if all_sized or slots[index].shape != model.tensors[index].shape or not origins[index].is_generated
        }

    def stepper(self, edits: Edits | None = None) -> Stepper:
        values, variables = self.feed.values, self.feed.variables
        return Stepper(
            self.model, values, needed=self.needed, edits=edits, precision=self.precision, variables=variables
        )

    @cached_property
    def inference(self) -> Inference:
        """Shapes for these inputs, whatever their contents."""
        return infer(self.model, {index: value.without_data() for index, value in self.feed.values.items()})

    def inference_with(self, edits: Edits | None) -> Inference:
        if not edits:
            return self.inference
        given = {index: value.without_data() for index, value in self.feed.values.items()}
        return infer(self.model, given | {index: when[None] for index, when in edits.items() if None in when})

    def shapes(
        self,
        edits: Edits | None = None,
        tick: Callable[[], None] = lambda: None,
        inference: Inference | None = None,
        max_steps: int | None = None,
    ) -> Mapping[int, Value]:
        """A shape for every tensor that can have one. Where shapes depend on data, this runs the model."""
        inference = inference or self.inference_with(edits)
        values = inference.known_values()
        stepper = self.stepper(edits)
        ops = (op for graph in self._reachable_graphs() for op in stepper.schedule(graph).ops)
        if all(index in values for op in ops for index in op.writes):
            return values
        values |= {index: _without_large_data(value) for index, value in stepper.inputs.items()}
        with suppress(RunError):  # what lies past an op that cannot run stays unknown
            for step in islice(stepper.steps(), max_steps):
                tick()
                values |= {index: _without_large_data(value) for index, value in step.written.items()}
        return values

    def _reachable_graphs(self) -> set[int]:
        return {self.model.entry, *(graph for op in self.model.ops for graph in op.subgraphs)}


@dataclass(eq=False)
class Run:
    """One run of a job's sequence. It has either a job or an error."""

    number: int
    name: str
    job: Job | None
    error: OpscopeError | None = None  # why its input cannot be used
    state: CarriedState | None = None

    def finish(self, outputs: Mapping[int, Value], variables: Mapping[int, Value]) -> None:
        """Hand over what the run computed, so that `Job.runs` need not run the model again to make the next feed."""
        assert self.job is not None
        self.state = self.job.sequence.state_after(self.job.feed, outputs, variables)


_Versions = tuple[tuple[Path, FileVersion | None], ...]
_last_received: dict[bytes, Job] = {}  # Its sequence has listed a folder, which need not be done for each run.


@dataclass(frozen=True, slots=True)
class _UnopenedJob:
    """An error while a task arrives would kill the worker. This raises it in the task, which passes it back."""

    error: OpscopeError

    def __getattr__(self, name: str) -> NoReturn:
        raise self.error


def _received(
    key: bytes,
    path: Path,
    versions: _Versions,
    entry: int,
    options: InputOptions,
    only: tuple[int, ...],
    precision: Precision | None,
) -> Job | _UnopenedJob:
    if (job := _last_received.get(key)) is None:
        try:
            job = Job(_reopened(path, versions, entry), options, only, precision)
        except OpscopeError as error:
            return _UnopenedJob(error)
        _last_received.clear()
        _last_received[key] = job
    return job


@lru_cache(maxsize=4)
def _reopened(path: Path, versions: _Versions, entry: int) -> Model:
    model = load(path)
    if changed := [file for file, version in versions if FileVersion.of(file) != version]:
        raise FileError(f"{changed[0]} has changed since it was opened.")
    return model if entry == model.entry else replace(model, entry=entry, outputs=model.graphs[entry].outputs)


def _without_large_data(value: Value) -> Value:
    """Small contents stay, since an op's lowering can depend on them."""
    return value if value.size <= SMALL else value.without_data()
