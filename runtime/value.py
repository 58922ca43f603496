"""What flows between ops: an array or just its shape, with its layout and quantisation."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from runtime.errors import NotKnownYet, ShapeError
from runtime.weight import Weight

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
PartialShape: TypeAlias = tuple[int | None, ...]


class Layout(StrEnum):
    NCHW = "NCHW"
    NHWC = "NHWC"
    NC4HW4 = "NC4HW4"  # MNN: the shape reads as NCHW, and only the memory is packed
    NCHW4 = "NCHW4"  # MegEngine: the shape itself is (N, C/pack, H, W, pack)
    NCHW44 = "NCHW44"
    NCHW88 = "NCHW88"


@dataclass(frozen=True, slots=True, eq=False)
class Quantization:
    """real = scale * (q - zero_point), with q in low..high. A float tensor that has one lies on that grid."""

    scale: Array  # 1-D: one entry, or one for each index along `axis`
    zero_point: Array
    low: int
    high: int
    axis: int = 0

    def aligned(self, rank: int) -> tuple[Array, Array]:
        """Scale and zero point, shaped to broadcast against a tensor of this rank."""

        def align(entries: Array) -> Array:
            return entries.reshape(() if entries.size == 1 else (-1,) + (1,) * (rank - 1 - self.axis % max(rank, 1)))

        return align(self.scale), align(self.zero_point)

    @np.errstate(all="ignore")  # a huge scale gives Inf, as it does in the engine
    def real(self, array: Array) -> Array:
        if is_float(array.dtype):
            return array
        scale, zero_point = self.aligned(array.ndim)
        return np.asarray((array.astype(np.int64) - zero_point) * scale, np.float32)

    @np.errstate(all="ignore")
    def steps(self, array: Array) -> Array:
        """The integers behind an array, whether it holds them or their real values."""
        if not is_float(array.dtype):
            return array
        scale, zero_point = self.aligned(array.ndim)
        return np.asarray(np.rint(array / scale) + zero_point)


@dataclass(frozen=True, slots=True, eq=False)
class Value:
    """A logical array with any strides. Without `data` it is only a shape, which is how shapes are inferred."""

    shape: Shape
    dtype: DType
    data: Array | Weight | None = None
    layout: Layout | None = None
    quant: Quantization | None = None

    @staticmethod
    def of(contents: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        array = np.asarray(contents, dtype).view()
        array.setflags(write=False)
        return Value(array.shape, array.dtype, array)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def array(self) -> Array:
        """The contents, read-only."""
        if self.data is None:
            raise NotKnownYet
        return self.data.array() if isinstance(self.data, Weight) else self.data

    @property
    def real(self) -> Array:
        """The contents, with quantised integers turned into the numbers that they stand for."""
        return self.quant.real(self.array) if self.quant else self.array

    def ints(self) -> tuple[int, ...]:
        """A shape, axes or the like, which an op takes as a tensor."""
        return tuple(map(int, self.array.ravel().tolist()))

    def item(self) -> Any:
        if self.size != 1:
            raise ShapeError(f"one number is needed, but the tensor has shape {show_shape(self.shape)}")
        return self.array.item()

    def prepared(self, key: Hashable, prepare: Callable[[Array], Array]) -> Array:
        """The contents rearranged for a kernel. For a stored weight, that is done once."""
        return self.data.prepared(key, prepare) if isinstance(self.data, Weight) else prepare(self.array)

    def with_layout(self, layout: Layout | None) -> Value:
        return self if layout is self.layout else Value(self.shape, self.dtype, self.data, layout, self.quant)

    def with_quant(self, quant: Quantization | None) -> Value:
        return self if quant is self.quant else Value(self.shape, self.dtype, self.data, self.layout, quant)

    def without_data(self) -> Value:
        return Value(self.shape, self.dtype, None, self.layout, self.quant)


@dataclass(frozen=True, slots=True, eq=False)
class Opaque(Value):
    """A value that is no array. It is passed along and described, but has no statistics and is not exported."""

    shape: Shape = ()
    dtype: DType = np.dtype(object)  # noqa: RUF009

    def with_layout(self, layout: Layout | None) -> Value:
        return self

    def with_quant(self, quant: Quantization | None) -> Value:
        return self

    def without_data(self) -> Value:
        return self


@dataclass(frozen=True, slots=True, eq=False)
class TensorList(Opaque):
    """A sequence of tensors; None is a slot that was never written."""

    items: tuple[Value | None, ...] = ()

    def __post_init__(self) -> None:
        if TensorList in map(type, self.items):  # a loop could double the tree in each turn
            raise ShapeError("a list can hold only tensors, and it is given a list")


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or (dtype.kind == "V" and "float" in dtype.name)  # ml_dtypes' kinds are "V"


def show_shape(shape: Sequence[int | None] | None) -> str:
    if shape is None:
        return "?"
    return "×".join("?" if size is None else str(size) for size in shape) or "scalar"
