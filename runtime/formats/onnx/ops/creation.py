"""Ops that make a tensor from shapes and numbers."""

import numpy as np

from runtime.errors import ShapeError
from runtime.formats.onnx.dtypes import dtype_named
from runtime.formats.onnx.ops.table import OPS
from runtime.model import Trait
from runtime.primitives import create, elementwise
from runtime.primitives.positions import diagonals
from runtime.value import Value, show_shape


@OPS.op("Shape", traits=Trait.READS_SHAPE)
def shape(x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return Value.of(x.shape[start:end], np.int64)


@OPS.op("Size", traits=Trait.READS_SHAPE)
def size(x: Value) -> Value:
    return Value.of(x.size, np.int64)


@OPS.op("ConstantOfShape")
def constant_of_shape(shape: Value, *, value: Value | None = None) -> Value:
    return create.full(shape.ints(), value.item() if value else 0, value.dtype if value else np.float32)


@OPS.op("Range", ignoring=("stash_type",))  # the steps are always counted in float64
def range_(start: Value, limit: Value, delta: Value) -> Value:
    return create.arange(start.item(), limit.item(), delta.item(), start.dtype)


@OPS.op("EyeLike")
def eye_like(x: Value, *, dtype: str | None = None, k: int = 0) -> Value:
    if x.rank != 2:
        raise ShapeError(f"{show_shape(x.shape)} is not a matrix")
    return elementwise.cast(elementwise.binary("equal", diagonals(x), k), dtype_named(dtype) if dtype else x.dtype)
