"""Which tensors are fixed before any input's contents are known."""

from runtime.model import Model, Trait


def constant_tensors(model: Model) -> frozenset[int]:
    """The stored constants, and whatever is computed from constants and shapes alone."""
    constant = {tensor.index for tensor in model.tensors if tensor.data is not None and not tensor.variable}
    for graph in model.graphs:
        for op in model.ops_of(graph.index):
            if op.declares or op.subgraphs or not op.supported or Trait.RANDOM in op.traits:
                continue
            if Trait.READS_SHAPE in op.traits or constant.issuperset((*op.reads, *op.weights.values())):
                constant.update(op.writes)
    return frozenset(constant)
