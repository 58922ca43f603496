"""What must hold of any model before the rest of the program may trust its indices."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from runtime.errors import FileError, OpscopeError
from runtime.graph.view import dataflow
from runtime.limits import MAX_OPS, MAX_RANK, MAX_TENSORS
from runtime.model import Graph, Model, Tensor, Trait
from runtime.value import Array


def validated(model: Model) -> Model:
    """The model, with each graph's ops in an order that can run, and constants whose errors name the tensor."""
    if len(model.ops) > MAX_OPS or len(model.tensors) > MAX_TENSORS:
        raise FileError(f"it has more than {MAX_OPS:,} ops or {MAX_TENSORS:,} tensors")
    if not model.graphs:
        raise FileError("it holds no graph")
    _check_indices(model)
    # Also through an input or a constant that an op writes to: any walk up from a tensor must come to an end.
    if any(model.producer.get(tensor, -1) >= op.index for op in model.ops for tensor in op.reads):
        _in_order(model, None)
    for tensor in model.tensors:
        if tensor.shape is not None and len(tensor.shape) > MAX_RANK:
            raise FileError(f"tensor {tensor.name!r} has {len(tensor.shape)} axes; the limit is {MAX_RANK}")
    return replace(
        model,
        tensors=tuple(_with_named_errors(tensor, model.path) for tensor in model.tensors),
        graphs=tuple(_ordered(model, graph) for graph in model.graphs),
        notes=(*model.notes, *_missing_values(model), *_random_ops(model)),
    )


def _with_named_errors(tensor: Tensor, path: Path) -> Tensor:
    """A constant is decoded long after its file was read, by code that knows neither the file nor the tensor."""
    if (weight := tensor.data) is None:
        return tensor

    def decode() -> Array:
        try:
            with np.errstate(all="ignore"):  # a huge scale gives Inf, as it does in the engine
                return weight.decode()
        except OpscopeError as error:
            name = repr(tensor.name) if tensor.name else f"%{tensor.index}"
            raise type(error)(f"In {path}, tensor {name} cannot be read: {error}.") from error

    return replace(tensor, data=replace(weight, decode=decode))


def _missing_values(model: Model) -> Iterator[str]:
    given = {index for graph in model.graphs for index in graph.inputs}
    given.update(index for op in model.ops for index in op.writes)
    entered = {model.entry, *model.signatures.values(), *(graph for op in model.ops for graph in op.subgraphs)}
    wanted = {*model.outputs, *(index for graph in entered for op in model.ops_of(graph) for index in op.reads)}
    tensors = (model.tensors[index] for index in sorted(wanted - given))
    if missing := [tensor.index for tensor in tensors if tensor.data is None and not tensor.variable]:
        more = f", nor to {len(missing) - 1:,} more" if missing[1:] else ""
        name = model.labels[missing[0]]
        yield f"Nothing gives a value to tensor {name!r}{more}: it is not an input, a constant or an op's result."


def _random_ops(model: Model) -> Iterator[str]:
    if random := [op for op in model.ops if op.supported and Trait.RANDOM in op.traits]:
        more = f", as do {len(random) - 1:,} more" if random[1:] else ""
        yield (
            f"Op {random[0].title} draws random numbers{more}. opscope's are the same on every run, but they are "
            "not the engine's, and neither is anything computed from them."
        )


def _check_indices(model: Model) -> None:
    def check(owner: str, kind: str, indices: tuple[int, ...], count: int) -> None:
        for index in indices:
            if not 0 <= index < count:
                raise FileError(f"{owner} refers to {kind} {index}, but there are {count}")

    tensors = len(model.tensors)
    check("the list of outputs", "tensor", model.outputs, tensors)
    check("a signature", "subgraph", (model.entry, *model.signatures.values()), len(model.graphs))
    for graph in model.graphs:
        check(f"graph {graph.name!r}", "tensor", graph.inputs + graph.outputs, tensors)
        check(f"graph {graph.name!r}", "op", graph.ops, len(model.ops))
        if len(set(graph.ops)) < len(graph.ops):
            raise FileError(f"graph {graph.name!r} lists an op twice")
    for op in model.ops:
        check(f"op #{op.index}", "tensor", op.reads + op.writes, tensors)
        check(f"op #{op.index}", "subgraph", op.subgraphs, len(model.graphs))


def _ordered(model: Model, graph: Graph) -> Graph:
    written = {tensor for op in model.ops_of(graph.index) for tensor in op.writes}
    pending = {index for index in written - set(graph.inputs) if model.tensors[index].data is None}
    for op in model.ops_of(graph.index):
        if not pending.isdisjoint(op.reads):
            return replace(graph, ops=_in_order(model, graph.index))
        pending.difference_update(op.writes)
    return graph


def _in_order(model: Model, graph: int | None) -> tuple[int, ...]:
    import networkx as nx

    view = dataflow(model, graph)
    if not nx.is_directed_acyclic_graph(view):
        cycle = [model.ops[source].title for source, *_ in nx.find_cycle(view)]
        raise FileError(f"its ops form a cycle through {', '.join(cycle[:4])}")
    return tuple(nx.lexicographical_topological_sort(view))
