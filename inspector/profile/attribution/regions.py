"""The ops that an engine has made one node of."""

from collections.abc import Container, Iterable

import networkx as nx

from runtime.model import Model


class FusedRegions:
    def __init__(self, model: Model, kept_tensors: Container[int], kept_ops: Container[int | None]) -> None:
        """The engine still has the `kept_tensors`, and runs the `kept_ops` in nodes of their own."""
        self._model, self._kept_ops = model, kept_ops
        self._view: nx.DiGraph[int] = nx.DiGraph()
        self._view.add_nodes_from(range(len(model.ops)))
        self._view.add_edges_from(
            (op.index, model.producer[tensor])
            for op in model.ops
            for tensor in op.reads
            if tensor in model.producer
            and tensor not in kept_tensors
            and not model.ops[model.producer[tensor]].declares
        )

    def ending_in(self, tensors: Iterable[int], own_op: int | None = None) -> tuple[int, ...]:
        """The ops that compute these tensors from the ones that are kept."""
        view = nx.subgraph_view(self._view, filter_node=lambda op: op == own_op or op not in self._kept_ops)
        ends = {op for tensor in tensors if (op := self._model.producer.get(tensor)) in view and op is not None}
        return tuple(sorted(op for layer in nx.bfs_layers(view, list(ends)) for op in layer))
