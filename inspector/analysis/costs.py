"""How many parameters ops hold, and how much arithmetic they do."""

import math
from collections.abc import Iterable

from runtime.call import ValueOf
from runtime.model import Model
from runtime.plan.tape import record


def parameter_count(model: Model, ops: Iterable[int]) -> int:
    """The elements of the weights that these ops read, each weight once. Scalars, shapes and indices do not count."""
    read = {tensor for index in ops for tensor in (*model.ops[index].reads, *model.ops[index].weights.values())}
    return sum(
        math.prod(data.shape)
        for tensor in map(model.tensors.__getitem__, read)
        if (data := tensor.data) and data.shape and not tensor.variable
        if tensor.quant or data.dtype.kind not in "iub" or data.dtype.itemsize < 4
    )


def op_flops(model: Model, value_of: ValueOf) -> dict[int, int]:
    """The operations of each op whose operands' shapes are known. `value_of` need only give shapes."""
    tapes = ((op.index, record(model, op, value_of)) for op in model.ops if not op.declares)
    return {index: tape.flops for index, tape in tapes if tape is not None}
