"""Running a lowering, and adding what every plan has: tensors, use counts and releases."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from runtime.graph.view import ops_needed
from runtime.layout import padded_size
from runtime.model import Model, Usage
from runtime.plan.draft import Draft, Lower, Section, start
from runtime.plan.plan import Command, Plan, PlannedTensor
from runtime.value import Value


def assemble(
    model: Model, values: Mapping[int, Value], lower: Lower, pack: int, threads: int, only: Sequence[int] = ()
) -> Plan:
    draft = lowered(model, values, lower, only)
    tensors = planned_tensors(draft, pack)
    commands = tuple(_with_releases(draft, _use_counts(draft)))
    if draft.choose_paths:
        commands = tuple(draft.choose_paths(commands, tensors, pack, threads))
    constant_ops, approximate = tuple(draft.constant_ops), frozenset(draft.approximate)
    return Plan(pack, threads, tensors, constant_ops, commands, approximate, draft.engine, draft.choose_paths)


def lowered(model: Model, values: Mapping[int, Value], lower: Lower, only: Sequence[int] = ()) -> Draft:
    """The commands alone, without use counts or raster paths."""
    sections = list(_sections(model, only))
    draft = start(model, values, sections)
    lower(draft, sections)
    return draft


def planned_tensors(draft: Draft, pack: int) -> dict[int, PlannedTensor]:
    return {tensor.index: tensor for tensor in _tensors(draft, _use_counts(draft), pack)}


def _use_counts(draft: Draft) -> Counter[int]:
    return Counter(index for command in draft.commands for index in command.inputs)


def _sections(model: Model, only: Sequence[int]) -> Iterator[Section]:
    """The entry graph, and then each graph after one that leads to it."""
    needed = ops_needed(model, only) if only else None
    order, seen = [model.entry], {model.entry}
    for index in order:
        graph = model.graphs[index]
        ops = [op for op in model.ops_of(index) if not op.declares and (needed is None or op.index in needed)]
        outputs = () if graph.tail_calls else graph.outputs
        if index == model.entry:
            outputs = (*only,) or model.outputs
        yield Section(index, ops, outputs)
        for entered in (entered for op in ops for entered in op.subgraphs if entered not in seen):
            seen.add(entered)
            order.append(entered)


def _tensors(draft: Draft, counts: Mapping[int, int], pack: int) -> Iterator[PlannedTensor]:
    written = {index for command in draft.commands for index in command.outputs}
    for index in range(len(draft.model.tensors) + len(draft.added)):
        value, usage = draft.values.get(index), draft.usage.get(index, Usage.NORMAL)
        known = value or draft.model.tensors[index]
        yield PlannedTensor(
            index,
            draft.name(index),
            value.shape if value else None,
            known.dtype,
            known.layout,
            usage,
            use_count=(draft.constant_counts if usage is Usage.CONSTANT else counts).get(index, 0),
            nbytes=padded_size(value.shape, value.layout, pack) * value.dtype.itemsize if value else 0,
            in_file=index not in draft.added,
            mutable=index in draft.const_uses,
            const_uses=draft.const_uses.get(index, 0),
            own_regions=draft.own_regions.get(index),
            materialised=index in written or index not in draft.own_regions,
        )


def _with_releases(draft: Draft, counts: Mapping[int, int]) -> Iterator[Command]:
    """A NORMAL tensor is freed by the slot that takes its count to 0."""
    left = dict(counts)
    for command in draft.commands:
        emptied = []
        for index in command.inputs:
            left[index] -= 1
            if left[index] == 0:
                emptied.append(index)
        if not draft.engine:  # a lowering that models an engine decides for itself what is kept
            emptied += (index for index in command.outputs if index not in counts)
        released = tuple(index for index in emptied if index not in draft.usage)
        yield replace(command, released=released) if released else command
