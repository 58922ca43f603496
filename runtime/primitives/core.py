"""How a primitive makes its result. One function serves a real run, shape inference and the analyses."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from runtime.errors import ShapeError
from runtime.limits import MAX_ELEMENTS, MAX_RANK
from runtime.value import Array, DType, Quantization, Shape, Value, is_float, show_shape

# Shape inference computes tensors up to this size, so that shape arithmetic resolves.
SMALL = 1024

Box: TypeAlias = tuple[range, ...]  # a block of a tensor: one range for each axis
Limits: TypeAlias = tuple[float | None, float | None]
Reads: TypeAlias = Callable[[Box], Sequence[Box | None]]


class Kind(StrEnum):
    """What sort of work a primitive does. Kinds are the same in every format, so graphs are compared by them."""

    MOVE = auto()  # copies elements to places that the shapes decide
    CONVERT = auto()  # casts, quantises or dequantises
    ELEMENTWISE = auto()
    PRODUCT = auto()  # convolutions and matrix products
    REDUCE = auto()  # reductions, pooling, softmax and normalisation
    RESIZE = auto()  # interpolates between elements
    GATHER = auto()  # reads at positions that a tensor gives
    SCATTER = auto()  # writes at such positions
    CHOOSE = auto()  # finds positions by comparing values, as ArgMax and TopK do
    RECURRENT = auto()
    RANDOM = auto()
    CREATE = auto()  # makes a tensor from attributes alone
    OTHER = auto()


@dataclass(frozen=True, slots=True)
class Copy:
    """A strided copy from an operand into the result, counted in elements of the dense row-major arrays."""

    operand: int
    size: Shape
    src_offset: int
    src_strides: Shape
    dst_offset: int
    dst_strides: Shape


@dataclass(frozen=True, slots=True, eq=False)
class Application:
    """One use of a primitive. An operand is an earlier result when it `is` that result."""

    name: str
    kind: Kind
    operands: Sequence[Value]
    result: Value
    flops: int
    reads: Reads | None  # the block of each operand behind a block of the result; without a rule, all of each
    copies: Callable[[], Sequence[Copy]] | None  # only for a primitive that just moves data
    fill: float = 0  # of what the copies leave unwritten
    limits: Limits | None = None  # that it clips its result to


_shapes_only = ContextVar("shapes_only", default=False)
_tape: ContextVar[list[Application] | None] = ContextVar("tape", default=None)


@contextmanager
def shapes_only() -> Iterator[None]:
    token = _shapes_only.set(True)
    try:
        yield
    finally:
        _shapes_only.reset(token)


@contextmanager
def recording() -> Iterator[list[Application]]:
    tape: list[Application] = []
    token = _tape.set(tape)
    try:
        yield tape
    finally:
        _tape.reset(token)


def derive(
    name: str,
    kind: Kind,
    operands: Sequence[Value],
    shape: Shape,
    dtype: DType,
    kernel: Callable[[], ArrayLike],
    *,
    flops: int = 0,
    reads: Reads | None = None,
    copies: Callable[[], Sequence[Copy]] | None = None,
    fill: float = 0,
    limits: Limits | None = None,
) -> Value:
    """The result of a primitive. The kernel runs only if there are numbers to run it on."""
    size = checked_size(shape)
    array = None
    if _computable(operands, size):
        array = np.asarray(kernel(), dtype)
        if array.shape != shape:
            raise ShapeError(f"{name} made {show_shape(array.shape)} where {show_shape(shape)} was due")
        array.setflags(write=False)
    result = Value(shape, dtype, array, None, _shared_quant(operands) if copies and operands[0].quant else None)
    if (tape := _tape.get()) is not None:
        tape.append(Application(name, kind, operands, result, flops, reads, copies, fill, limits))
    return result


def discover(name: str, kind: Kind, operands: Sequence[Value], kernel: Callable[[], Array]) -> Value:
    """The result of a primitive whose shape depends on the data."""
    array = kernel()
    return derive(name, kind, operands, array.shape, array.dtype, lambda: array)


def _shared_quant(operands: Sequence[Value]) -> Quantization | None:
    """Moving data leaves each element's meaning as it was, unless that depended on its place or its operand."""
    first = operands[0].quant
    if first is None or first.scale.size != 1:
        return None
    for other in (each.quant for each in operands[1:] if each.quant is not first):
        if not other or np.any(other.scale != first.scale) or np.any(other.zero_point != first.zero_point):
            return None
    return first


def _computable(operands: Sequence[Value], size: int) -> bool:
    for each in operands:
        if each.data is None:
            return False
    return not _shapes_only.get() or (size <= SMALL and all(each.size <= SMALL for each in operands))


def checked_size(shape: Shape) -> int:
    size = math.prod(shape)
    if len(shape) > MAX_RANK or isinstance(size, float) or (shape and min(shape) < 0):
        raise ShapeError(f"the result would have the impossible shape {list(shape[: MAX_RANK + 1])}")
    if (size or math.prod(filter(None, shape))) > MAX_ELEMENTS:
        raise ShapeError(f"the result would be {show_shape(shape)}, over the limit of {MAX_ELEMENTS:,} elements")
    return size


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ShapeError(f"there is no axis {axis} in a tensor of rank {rank}")
    return axis % rank


def whole(shape: Shape) -> Box:
    return tuple(map(range, shape))


def replaced(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def widened(array: Array) -> Array:
    """Half floats as float32: NumPy computes with them slowly, and rounds after every step."""
    return array.astype(np.float32) if array.dtype.itemsize < 4 and is_float(array.dtype) else array
