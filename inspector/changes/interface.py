"""How the inputs and outputs differ, which is what an app notices first."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from inspector.changes.details import describe_grid, reads_another
from inspector.changes.match import OpMatching
from inspector.changes.op_graph import OpGraph, grid_key
from runtime.value import show_shape


@dataclass(frozen=True, slots=True)
class InterfaceChange:
    role: str  # input or output
    name: str
    text: str


def interface_changes(matching: OpMatching) -> Iterator[InterfaceChange]:
    old, new = matching.old, matching.new
    for role, tensors, others, pairs in _roles(matching):
        for tensor in tensors:
            texts = list(_differences(matching, role, tensor, pairs[tensor])) if tensor in pairs else ["removed"]
            if texts:
                yield InterfaceChange(role, old.model.labels[tensor], "; ".join(texts))
        kept = {other: place for place, other in enumerate(pairs[each] for each in tensors if each in pairs)}
        for other in (each for each in others if each not in kept):
            yield InterfaceChange(role, new.model.labels[other], f"added, {_shape(new, other, role)}")
        moved = [other for place, other in enumerate(each for each in others if each in kept) if kept[other] != place]
        for other in moved[:1]:
            yield InterfaceChange(role, new.model.labels[other], f"now comes at position {others.index(other)}")


def renamed(matching: OpMatching) -> Iterator[InterfaceChange]:
    """The inputs and outputs that have new names. The model computes the same, but an app may need to change."""
    old, new = matching.old.model.labels, matching.new.model.labels
    for role, _, _, pairs in _roles(matching):
        yield from (InterfaceChange(role, old[a], new[b]) for a, b in pairs.items() if old[a] != new[b])


def _roles(matching: OpMatching) -> list[tuple[str, Sequence[int], Sequence[int], Mapping[int, int]]]:
    old, new = matching.old.model, matching.new.model
    return [("input", old.inputs, new.inputs, matching.inputs), ("output", old.outputs, new.outputs, matching.outputs)]


def _differences(matching: OpMatching, role: str, tensor: int, other: int) -> Iterator[str]:
    old, new = matching.old, matching.new
    if (shape := _shape(old, tensor, role)) != (new_shape := _shape(new, other, role)):
        yield f"{shape} → {new_shape}"
    before, after = old.shape_of(tensor), new.shape_of(other)
    if before and after:
        if before.dtype != after.dtype:
            yield f"{before.dtype.name} → {after.dtype.name}"
        if before.rank == after.rank == 4 and before.layout and after.layout and before.layout != after.layout:
            yield f"{before.layout} → {after.layout}"
        if grid_key(before.quant) != grid_key(after.quant):
            yield f"{describe_grid(before)} → {describe_grid(after)}"
    if role == "output" and reads_another(matching, tensor, other):
        yield "comes from another op"
    elif (
        role == "output" and old.source(tensor) is new.source(other) is None and old.digest(tensor) != new.digest(other)
    ):
        yield "is another constant"


def _shape(side: OpGraph, tensor: int, role: str) -> str:
    """An input's declared shape, with its free dimensions, or an output's inferred shape."""
    inferred = side.shape_of(tensor) if role == "output" else None
    return show_shape(inferred.shape if inferred else side.model.tensors[tensor].shape)
