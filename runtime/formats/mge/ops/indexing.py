"""Slices and index tensors. The `items` attribute says which of begin, end, step and idx each axis has as inputs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from runtime.errors import ShapeError
from runtime.formats.mge.ops.table import OPS
from runtime.formats.options import option
from runtime.model import Trait
from runtime.primitives import create, move
from runtime.primitives.core import axis_of
from runtime.primitives.elementwise import binary, broadcast_shapes, cast, select, sub, unary
from runtime.primitives.index import gather, gather_elements, gather_nd, nonzero, scatter_elements, scatter_nd
from runtime.value import Value, is_float, show_shape

Items: TypeAlias = Sequence[Mapping[str, Any]]
Indices: TypeAlias = Mapping[int, Value]  # by axis, in rising order


def _scalars(x: Value, indices: Indices) -> Value:
    for axis, index in reversed(list(indices.items())):
        if index.data is None:  # the shape does not depend on it
            x = gather(x, move.reshape(index, ()), axis)
        elif -x.shape[axis] <= (at := index.item()) < x.shape[axis]:
            x = move.squeeze(move.slice_axis(x, axis, at, at + 1 or None), [axis])
        else:
            raise ShapeError(f"index {at} is outside axis {axis} of {show_shape(x.shape)}")
    return x


def _vectors(x: Value, indices: Indices) -> Value:
    """As in NumPy: the indices' axes stand where the indexed axes did if those were adjacent, and otherwise first."""
    axes = list(indices)
    if len(axes) == 1:
        return gather(x, indices[axes[0]], axes[0])
    shape = broadcast_shapes(*(index.shape for index in indices.values()))
    coordinates = move.stack([move.broadcast_to(index, shape) for index in indices.values()], -1)
    picked = gather_nd(move.transpose(x, [*axes, *(axis for axis in range(x.rank) if axis not in axes)]), coordinates)
    rest = list(range(len(shape), picked.rank))
    place = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    return move.transpose(picked, [*rest[:place], *range(len(shape)), *rest[place:]])


def _mesh(x: Value, indices: Indices) -> Value:
    """Each axis is indexed on its own. An index of two axes has a row for each item of the batch."""
    for axis, index in indices.items():
        x = gather(x, index, axis, batch_dims=index.rank - 1)
    return x


def _picker(pick: Callable[[Value, Indices], Value], parts: Sequence[Value], items: Items) -> Callable[[Value], Value]:
    if len(parts) != (due := sum(len(item["given"]) for item in items)):
        raise ShapeError(f"its index has {due} parts, but {len(parts)} are given")

    def picked(x: Value) -> Value:
        remaining, slices, indices = iter(parts), [slice(None)] * x.rank, {}
        for item in items:
            axis, given = axis_of(item["axis"], x.rank), {name: next(remaining) for name in item["given"]}
            if "idx" in given:
                indices[axis] = given["idx"]
            else:
                slices[axis] = slice(*(given[end].item() if end in given else None for end in ("begin", "end", "step")))
        sliced = move.take_slices(x, slices) if len(indices) < len(items) or not items else x
        return pick(sliced, dict(sorted(indices.items()))) if indices else sliced

    return picked


def modified(x: Value, pick: Callable[[Value], Value], new: Value, combine: str | None) -> Value:
    """x with `new` put in place of the elements that `pick` would take from it, or combined with them."""
    places = pick(move.reshape(create.arange(0, x.size, 1, np.int32), x.shape))
    places = move.reshape(places, (*(places.shape or (1,)), 1))
    if broadcast_shapes(places.shape[:-1], new.shape)[1 - places.rank :] != places.shape[:-1]:
        raise ShapeError(f"{show_shape(new.shape)} cannot be written to a part of {show_shape(places.shape[:-1])}")
    return move.reshape(scatter_nd(move.reshape(x, (x.size,)), places, new, combine), x.shape).with_quant(x.quant)


def _register(pick: Callable[[Value, Indices], Value], getter: str, setter: str, adder: str) -> None:
    @OPS.op(getter, traits=Trait.SELECTS)
    def get(x: Value, *parts: Value, items: Items) -> Value:
        return _picker(pick, parts, items)(x).with_quant(x.quant)

    @OPS.op(setter)
    def put(x: Value, new: Value, *parts: Value, items: Items) -> Value:
        return modified(x, _picker(pick, parts, items), new, None)

    @OPS.op(adder)
    def increase(x: Value, new: Value, *parts: Value, items: Items) -> Value:
        return modified(x, _picker(pick, parts, items), new, "add")


_register(_scalars, "Subtensor", "SetSubtensor", "IncrSubtensor")
_register(_vectors, "IndexingMultiAxisVec", "IndexingSetMultiAxisVec", "IndexingIncrMultiAxisVec")
_register(_mesh, "MeshIndexing", "SetMeshIndexing", "IncrMeshIndexing")
_register(_mesh, "BatchedMeshIndexing", "BatchedSetMeshIndexing", "BatchedIncrMeshIndexing")


def _along(x: Value, index: Value, axis: int) -> Value:
    """The index of a OneHot op, with the axis that it leaves out."""
    return index if x.rank == 1 else move.unsqueeze(index, [axis_of(axis, x.rank)])


@OPS.op("IndexingOneHot")
def one_hot(x: Value, index: Value, *, axis: int) -> Value:
    return gather_elements(x, _along(x, index, axis), axis).with_quant(x.quant)


@OPS.op("IndexingSetOneHot")
def set_one_hot(x: Value, index: Value, new: Value, *, axis: int) -> Value:
    return scatter_elements(x, _along(x, index, axis), new, axis).with_quant(x.quant)


@OPS.op("MaskedFill")
def masked_fill(x: Value, mask: Value, *, value: float) -> Value:
    """The mask covers the leading axes."""
    return select(move.reshape(mask, mask.shape + (1,) * (x.rank - mask.rank)), value, x)


@OPS.op("CondTake")
def cond_take(x: Value, mask: Value, *, mode: str, val: float, eps: float) -> tuple[Value, Value]:
    """The elements whose mask compares so with `val`, and their flat positions."""
    if mode in ("EQ", "NEQ") and is_float(mask.dtype):
        close = binary("less", unary("abs", sub(mask, val)), eps)
        taken = close if mode == "EQ" else unary("not", close)
    else:
        taken = binary(option("mode", mode, _COMPARISONS), mask, cast(Value.of(val), mask.dtype))
    positions = move.squeeze(nonzero(move.reshape(taken, (x.size,)), np.int32), [1])
    return gather(move.reshape(x, (x.size,)), positions).with_quant(x.quant), positions


_COMPARISONS = {
    "EQ": "equal",
    "NEQ": "not_equal",
    "LT": "less",
    "LEQ": "less_equal",
    "GT": "greater",
    "GEQ": "greater_equal",
}


@OPS.op("NonZero")
def non_zero(x: Value) -> Value:
    return move.transpose(nonzero(x, np.int32), (1, 0))
