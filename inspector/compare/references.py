"""The two kinds of reference: a model, which is run, and a dump, which is read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from inspector.compare.anchors import anchors
from inspector.compare.ends import output_pairs, reference_inputs
from inspector.compare.follow import followed
from inspector.compare.pair import Pair, Sides
from inspector.compare.recorded import recorded_pairs, recorded_side
from inspector.inputs.conversion import Slot, shape_for
from inspector.job import Job
from inspector.references.dumps import is_dump, read_dump
from inspector.references.dumps.entry import Entry, Trust
from runtime.execute import Stepper
from runtime.load import load
from runtime.model import Model
from runtime.record import RunRecord, Tick, record_run
from runtime.value import Value


class ModelReference:
    def __init__(self, job: Job, model: Model, tick: Tick) -> None:
        entry = next((name for name, graph in job.model.signatures.items() if graph == job.model.entry), None)
        model = model.with_signature(entry) if entry and entry in model.signatures else model
        inputs, self.notes = reference_inputs(job, model)
        self.job, self.path = job, model.path
        self.stepper: Stepper | None = Stepper(model, inputs, needed=_within_reach(model, inputs))
        self.side = record_run(self.stepper, tick)

    def paired(self, ours: RunRecord, tolerance: float) -> tuple[Sides, dict[int, Pair], Sequence[int]]:
        sides = Sides(ours, self.side, tolerance)
        pairs = dict(output_pairs(sides))
        pairs |= {pair.tensor: pair for pair in anchors(sides, pairs)}
        pairs |= {pair.tensor: pair for pair in followed(sides, pairs)}
        return sides, pairs, [*self.job.only, *filter(pairs.__contains__, self.job.model.outputs)]

    def spare(self, sides: Sides, pairs: Iterable[Pair]) -> list[int]:
        used = {self.side.origin[pair.reference] for pair in pairs}
        return [each for each in self.side.copies if self.side.varies(each) and each not in used]


class DumpReference:
    stepper = None

    def __init__(self, job: Job, path: Path) -> None:
        self.path, self.entries = path, read_dump(path, job.model)
        self.job, self.notes = _with_dumped_inputs(job, self.entries, path)
        self.repeats: set[int] = set()

    def paired(self, ours: RunRecord, tolerance: float) -> tuple[Sides, dict[int, Pair], Sequence[int]]:
        sides = Sides(ours, recorded_side(self.entries, ours), tolerance)
        pairs, self.repeats = recorded_pairs(sides, self.entries)
        return sides, pairs, self.job.only or self.job.model.outputs

    def spare(self, sides: Sides, pairs: Iterable[Pair]) -> list[int]:
        used = self.repeats | {pair.reference for pair in pairs}
        return [each for each in sides.theirs.values if each not in used]


Reference = ModelReference | DumpReference


def open_reference(job: Job, reference: str | Path | Model, tick: Tick) -> Reference:
    if isinstance(reference, Model):
        return ModelReference(job, reference, tick)
    path = Path(reference)
    return DumpReference(job, path) if is_dump(path) else ModelReference(job, load(path), tick)


def _with_dumped_inputs(job: Job, entries: Sequence[Entry], path: Path) -> tuple[Job, list[str]]:
    """Random inputs can agree with no dump, so a dump's own inputs are used if the user gave none."""
    model, options = job.model, job.options
    if options.sources or options.arrays or not job.needed_inputs:
        return job, []
    dumped = {entry.tensor: entry.value.array for entry in entries if entry.trust is not Trust.GUESS}
    if not dumped.keys() >= set(job.needed_inputs):
        return job, []
    arrays = {}
    for index in job.needed_inputs:
        array = dumped[index]
        shape = shape_for(array.size, Slot("", model.tensors[index].shape)) if array.ndim == 1 else None
        arrays[model.labels[index]] = array if shape is None else array.reshape(shape)
    return replace(job, options=replace(options, arrays=arrays)), [f"The inputs are those in {path}."]


def _within_reach(model: Model, inputs: Mapping[int, Value]) -> frozenset[int] | None:
    """The ops that these inputs suffice for; None for all of them."""
    lacking = set(model.inputs) - inputs.keys()
    if not lacking:
        return None
    skipped = set()
    for op in model.ops_of(model.entry):
        if lacking.intersection(op.reads):
            skipped.add(op.index)
            lacking.update(op.writes)
    return frozenset(range(len(model.ops))) - skipped
