"""What shape inference knows of a tensor, and how two accounts of one tensor are merged."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from runtime.errors import NotKnownYet, RunError
from runtime.primitives.core import SMALL
from runtime.value import DType, Layout, Opaque, PartialShape, Shape, TensorList, Value


class _Unshaped(Opaque):
    """A value of which not even the shape is known. Control flow can still pass it along."""

    def __init__(self) -> None:
        for name, nothing in (("dtype", np.dtype(object)), ("data", None), ("layout", None), ("quant", None)):
            object.__setattr__(self, name, nothing)

    @property
    def shape(self) -> Shape:
        raise NotKnownYet

    def __repr__(self) -> str:
        return "UNSHAPED"


UNSHAPED: Value = _Unshaped()


@dataclass(frozen=True, slots=True, eq=False)
class Inferred:
    shape: PartialShape | None = None
    dtype: DType | None = None
    layout: Layout | None = None
    value: Value | None = None  # when the whole shape is known; it has contents if it is small and constant

    @staticmethod
    def of(value: Value | None) -> Inferred:
        if value is None or value is UNSHAPED:
            return UNKNOWN
        return Inferred(value.shape, value.dtype, value.layout, value)

    def join(self, other: Inferred) -> Inferred:
        """What holds of both."""
        shape = None
        if self.shape is not None and other.shape is not None and len(self.shape) == len(other.shape):
            shape = tuple(a if a == b else None for a, b in zip(self.shape, other.shape, strict=True))
        dtype = other.dtype if self.dtype is None else self.dtype
        value = common(self.value or UNSHAPED, other.value or UNSHAPED)
        return Inferred(shape, dtype, self.layout or other.layout, None if value is UNSHAPED else value)


UNKNOWN = Inferred()


@dataclass(frozen=True, slots=True, eq=False)
class Inference:
    tensors: dict[int, Inferred] = field(default_factory=dict)
    errors: dict[int, RunError] = field(default_factory=dict)  # by op, in the order met

    def __getitem__(self, tensor: int) -> Inferred:
        return self.tensors.get(tensor, UNKNOWN)

    def known_values(self) -> dict[int, Value]:
        """The tensors whose whole shape is known."""
        return {index: each.value for index, each in self.tensors.items() if each.value is not None}


def common(a: Value, b: Value) -> Value:
    """What two values agree on: everything, only the shape, or nothing."""
    if a is b:
        return a
    if outline(a) != outline(b):
        return UNSHAPED
    known = a.data is not None and b.data is not None
    same = known and (a.data is b.data or (a.size <= SMALL and np.array_equal(a.array, b.array)))
    return a if same else emptied(a)


def emptied(value: Value) -> Value:
    if isinstance(value, TensorList):
        return TensorList(items=tuple(item and emptied(item) for item in value.items))
    return value.without_data()


def outline(value: Value | None) -> Hashable:
    """Equal for values that differ only in their contents."""
    if isinstance(value, TensorList):
        return tuple(map(outline, value.items))
    return value if value is None or isinstance(value, Opaque) else (value.shape, value.dtype)
