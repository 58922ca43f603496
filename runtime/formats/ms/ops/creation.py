"""Shapes as tensors, and tensors from shapes."""

from collections.abc import Sequence

import numpy as np

from runtime.errors import Unsupported
from runtime.formats.ms.ops.table import OPS
from runtime.formats.ms.schema import dtype_of
from runtime.model import Trait
from runtime.primitives import create, move
from runtime.value import Value


@OPS.op("Shape", traits=Trait.READS_SHAPE)
def shape(x: Value) -> Value:
    return create.shape_of(x, np.int32)


@OPS.op("Rank", traits=Trait.READS_SHAPE)
def rank(x: Value) -> Value:
    return Value.of([x.rank], np.int32)


@OPS.op("Size", traits=Trait.READS_SHAPE)
def size(x: Value) -> Value:
    return Value.of(x.size, np.int32)


@OPS.op("ConstantOfShape")
def constant_of_shape(sizes: Value, *, data_type: int, value: Sequence[float] = (0,)) -> Value:
    if len(value) != 1:
        raise Unsupported(f"it has {len(value)} values to fill with")
    return create.full(sizes.ints(), value[0], dtype_of(data_type))


@OPS.op("Fill")
def fill(value: Value, sizes: Value) -> Value:
    return move.broadcast_to(move.reshape(value, ()), sizes.ints())


@OPS.op("FillV2")
def fill_v2(sizes: Value, value: Value) -> Value:
    return fill(value, sizes)


@OPS.op("ZerosLike")
def zeros_like(x: Value) -> Value:
    return create.full(x.shape, 0, x.dtype)


@OPS.op("OnesLike")
def ones_like(x: Value) -> Value:
    return create.full(x.shape, 1, x.dtype)


@OPS.op("Range")
def arange(*bounds: Value, start: int, limit: int, delta: int) -> Value:
    if len(bounds) != 3:
        return create.arange(start, limit, delta, np.int32)
    first, stop, step = (bound.item() for bound in bounds)
    return create.arange(first, stop, step, bounds[0].dtype)


@OPS.op("LinSpace")
def linspace(start: Value, stop: Value, count: Value) -> Value:
    return create.linspace(start.item(), stop.item(), int(count.item()), start.dtype)
