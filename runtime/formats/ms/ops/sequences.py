"""Tensor lists, which carry a loop's outputs from one iteration to the next."""

from collections.abc import Sequence

from runtime.errors import FileError, ShapeError, Unsupported
from runtime.formats.ms.ops.table import OPS
from runtime.formats.ms.schema import DTYPES
from runtime.limits import MAX_ITERATIONS
from runtime.primitives import move
from runtime.primitives.create import full
from runtime.value import TensorList, Value

_FLOAT32 = 43


def stored_list(header: Value) -> TensorList:
    """The header is the element type, the element shape behind its rank, and the length or -1. No contents follow."""
    numbers = header.ints()
    if len(numbers) < 3 or not 0 <= numbers[1] < len(numbers) - 2:
        raise FileError("the header of its tensor list is damaged")
    dtype, rank, *rest = numbers
    return _reserved(max(rest[rank], 0), rest[:rank] or None, dtype)


@OPS.op("TensorListReserve")
def reserve(element_shape: Value, count: Value, *, element_dtype: int) -> Value:
    return _reserved(int(count.item()), element_shape.ints(), element_dtype)


@OPS.op("TensorListFromTensor")
def from_tensor(x: Value, element_shape: Value) -> Value:
    return TensorList(items=tuple(move.unstack(x, 0)))


@OPS.op("TensorListGetItem")
def get_item(source: Value, position: Value, element_shape: Value | None = None, *, element_dtype: int) -> Value:
    items = _items(source)
    if position.data is None and len({item and item.shape for item in items}) == 1 and items[0]:
        return items[0].without_data()
    return items[_within(position, len(items))] or _blank(items, element_shape, element_dtype)


@OPS.op("TensorListSetItem")
def set_item(target: Value, position: Value, item: Value) -> Value:
    """Writing just past the end makes the list longer."""
    items = _items(target)
    place = _within(position, len(items) + 1)
    return TensorList(items=(*items[:place], item, *items[place + 1 :]))


@OPS.op("TensorListStack")
def stack(source: Value, element_shape: Value, *, num_elements: int, element_dtype: int) -> Value:
    items = _items(source)
    if num_elements not in (-1, len(items)):
        raise ShapeError(f"the list has {len(items)} tensors, but {num_elements} are due")
    if not items:
        known = min(element_shape.ints(), default=0) >= 0
        return full((0, *element_shape.ints()) if known else (0,), 0, DTYPES.get(element_dtype, DTYPES[_FLOAT32]))
    blank = None if all(items) else _blank(items, element_shape, element_dtype)
    return move.stack([filled for item in items if (filled := item or blank)], 0)


def _reserved(count: int, shape: Sequence[int] | None, dtype: int) -> TensorList:
    if not 0 <= count <= MAX_ITERATIONS:
        raise ShapeError(f"a list cannot have {count:,} tensors")
    known = shape is not None and min(shape, default=0) >= 0 and dtype in DTYPES
    return TensorList(items=(full(tuple(shape or ()), 0, DTYPES[dtype]) if known else None,) * count)


def _blank(items: Sequence[Value | None], element_shape: Value | None, dtype: int) -> Value:
    """A slot that was never written reads as zeros."""
    if sibling := next(filter(None, items), None):
        return full(sibling.shape, 0, sibling.dtype)
    if element_shape is None or min(element_shape.ints(), default=0) < 0:
        raise ShapeError("nothing was written to the list, and the shape of its tensors is not stated")
    return full(element_shape.ints(), 0, DTYPES.get(dtype, DTYPES[_FLOAT32]))


def _items(value: Value) -> tuple[Value | None, ...]:
    if not isinstance(value, TensorList):
        raise Unsupported("it is given a tensor where a tensor list is due")
    return value.items


def _within(position: Value, count: int) -> int:
    place = int(position.item())
    if not 0 <= place < count:
        raise ShapeError(f"place {place} is outside the list, which has room for {count}")
    return place
