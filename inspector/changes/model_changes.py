"""Everything that differs between two models, as plain data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from inspector.analysis.costs import parameter_count
from inspector.changes.interface import InterfaceChange, interface_changes, renamed
from inspector.changes.marks import Mark
from inspector.changes.match import OpMatching, paired_inputs
from inspector.changes.op_changes import Change, ChangeKind, op_changes
from inspector.changes.op_graph import OpGraph
from inspector.job import Job
from runtime.graph.shapes import infer
from runtime.model import Model
from runtime.plan.counts import Counts
from runtime.planning import make_plan
from runtime.value import Value


@dataclass(frozen=True, slots=True)
class ModelSize:
    ops: int  # without those that only name an input or a constant
    parameters: int
    weight_bytes: int  # as they are stored
    flops: int
    peak_bytes: int
    unsized_ops: int  # They are missing from the FLOPs and the peak.


@dataclass(frozen=True, slots=True, eq=False)
class ModelChanges:
    matching: OpMatching
    ops: Sequence[Change]
    interface: Sequence[InterfaceChange]
    renamed: Sequence[InterfaceChange]
    sizes: tuple[ModelSize, ModelSize]

    @property
    def any(self) -> bool:
        return bool(self.ops or self.interface)

    def marks(self) -> dict[int, Mark]:
        """By op of the new model. Where an op was removed, the first op that remains after it is marked."""
        old, partner = self.matching.old, self.matching.partner
        removed = {index for change in self.ops if change.kind is ChangeKind.REMOVED for index in change.old}
        readers = (reader for index in removed if index in old.main for reader in old.main.successors(index))
        marks = {partner[each]: Mark.REMOVED for each in readers if each >= 0 and each in partner}
        return marks | {index: Mark[change.kind.name] for change in self.ops for index in change.new}


def find_changes(old: Model, job: Job) -> ModelChanges:
    """`job` has the new model, and the sizes that were given for its inputs."""
    new, inputs = job.model, paired_inputs(old, job.model)
    stated = job.stated_inputs()
    new_inputs = _sized_like(
        new, job.stated_inputs(all_sized=True), {b: old.tensors[a].shape for a, b in inputs.items() if b not in stated}
    )
    old_inputs = _sized_like(
        old,
        Job(old).stated_inputs(all_sized=True),
        {a: new_inputs[b].shape if b in new_inputs else new.tensors[b].shape for a, b in inputs.items()},
    )
    graphs = _graph(old, old_inputs), _graph(new, new_inputs)
    matching = OpMatching(*graphs, inputs)
    sizes = _size(graphs[0]), _size(graphs[1])
    return ModelChanges(matching, op_changes(matching), [*interface_changes(matching)], [*renamed(matching)], sizes)


def _sized_like(
    model: Model, inputs: Mapping[int, Value], shapes: Mapping[int, Sequence[int | None] | None]
) -> dict[int, Value]:
    """Free dimensions take the other model's sizes, so that the two are measured on the same input."""
    sized = dict(inputs)
    for index, value in inputs.items():
        declared, other = model.tensors[index].shape, shapes.get(index)
        if declared and other and len(declared) == len(other):
            axes = list(zip(declared, other, value.shape, strict=True))
            if all(own == wanted or None in (own, wanted) for own, wanted, _ in axes):
                sized[index] = replace(value, shape=tuple(wanted or size for _, wanted, size in axes))
    return sized


def _graph(model: Model, inputs: Mapping[int, Value]) -> OpGraph:
    return OpGraph(model, infer(model, inputs).known_values())


def _size(graph: OpGraph) -> ModelSize:
    model = graph.model
    works = [graph.work(index) for index in graph.ops if not model.ops[index].subgraphs]
    return ModelSize(
        len(graph.ops),
        parameter_count(model, graph.ops),
        sum(tensor.data.stored_bytes for tensor in model.tensors if tensor.data and not tensor.variable),
        sum(work.flops for work in works if work),
        Counts(make_plan(model, graph.shapes)).peak,
        works.count(None),
    )
