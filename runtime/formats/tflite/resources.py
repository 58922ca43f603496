"""Resource variables. The file has only handles to them, so each gets a variable tensor, numbered last."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from runtime.model import Graph, Op, Tensor
from runtime.weight import Weight

_ROLE = "variable"
_USERS = ("READ_VARIABLE", "ASSIGN_VARIABLE")


def with_variables(
    tensors: Sequence[Tensor], ops: Sequence[Op], graphs: Sequence[Graph]
) -> tuple[list[Tensor], list[Op]]:
    """Each read gets its variable as a weight, and each assignment gets its index as the attribute `variable`."""
    handles: dict[tuple[str, str], list[int]] = defaultdict(list)
    for op in ops:
        if op.type == "VAR_HANDLE":
            handles[op.attrs.get("container", ""), op.attrs.get("shared_name", "")] += op.writes
    variable_of = _followed([*handles.values()], len(tensors), ops, graphs)
    variables = {
        index: Tensor(index, f"{name}.{_ROLE}", embedded=True, variable=True)
        for index, (_, name) in enumerate(handles, len(tensors))
    }

    def bound(op: Op) -> Op:
        index = variable_of.get(op.reads[0]) if op.reads else None
        if index is None:
            return replace(op, run=None, problem="opscope cannot tell which variable its handle stands for")
        for contents in (tensors[each] for each in (*op.writes, *op.reads[1:])):
            variables[index] = replace(variables[index], shape=contents.shape, dtype=contents.dtype)
        if op.type == "READ_VARIABLE":
            return replace(op, weights={_ROLE: index})
        return replace(op, attrs={_ROLE: index})

    bound_ops = [bound(op) if op.type in _USERS else op for op in ops]
    return [*tensors, *variables.values()], bound_ops


def with_start_flags(tensors: Sequence[Tensor], ops: Sequence[Op]) -> tuple[list[Tensor], list[Op]]:
    """Each subgraph that a CALL_ONCE calls gets a variable that says whether it has run."""
    graphs = sorted({graph for op in ops if op.type == "CALL_ONCE" for graph in op.subgraphs})
    flags = {graph: index for index, graph in enumerate(graphs, len(tensors))}
    unset = Weight.of(np.zeros((), np.bool_))
    added = [
        Tensor(index, f"subgraph {graph}.has_run", (), unset.dtype, data=unset, embedded=True, variable=True)
        for graph, index in flags.items()
    ]
    return [*tensors, *added], [
        replace(op, weights={"has_run": flags[op.subgraphs[0]]}) if op.type == "CALL_ONCE" and op.subgraphs else op
        for op in ops
    ]


def _followed(
    handles: Sequence[list[int]], first: int, ops: Sequence[Op], graphs: Sequence[Graph]
) -> dict[int, int | None]:
    """The variable behind each tensor that a handle is passed to; None where several can arrive."""
    passed_to: dict[int, list[int]] = defaultdict(list)
    for op in ops if handles else ():
        arguments = op.reads[1:] if op.type in ("IF", "STABLEHLO_CASE") else op.reads
        for position, graph in enumerate(graphs[index] for index in op.subgraphs):
            pairs = [*zip(arguments, graph.inputs, strict=False)]
            if op.type != "WHILE":
                pairs += zip(graph.outputs, op.writes, strict=False)
            elif position == 1:  # what the body returns goes round again, and what goes round comes out
                pairs += [*zip(graph.outputs, graph.inputs, strict=False), *zip(graph.inputs, op.writes, strict=False)]
                pairs += zip(graph.outputs, graphs[op.subgraphs[0]].inputs, strict=False)
            for source, target in pairs:
                passed_to[source].append(target)
    found: dict[int, int | None] = {}
    pending: list[tuple[int, int | None]] = [(each, i) for i, group in enumerate(handles, first) for each in group]
    while pending:
        tensor, variable = pending.pop()
        if tensor not in found or found[tensor] not in (variable, None):
            found[tensor] = None if tensor in found else variable
            pending += [(target, found[tensor]) for target in passed_to[tensor]]
    return found
