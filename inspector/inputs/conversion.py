"""Making an array fit the tensor that it is for, or saying what would fit."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from runtime.errors import UsageError
from runtime.limits import MAX_ELEMENTS, MAX_RANK, is_possible
from runtime.primitives.quantize import quantize
from runtime.value import Array, DType, Layout, PartialShape, Quantization, Shape, Value, is_float, show_shape

Note = Callable[[str], None]


@dataclass(frozen=True, slots=True, eq=False)
class Slot:
    """The shape, type and layout that an array must have to go into a tensor."""

    name: str
    shape: PartialShape | None = None
    dtype: DType | None = None
    layout: Layout | None = None
    quant: Quantization | None = None
    chosen: bool = False  # the shape is the user's own, from --shape
    folder_may_be_nhwc: bool = False  # A test folder for MNN's converter has its channels last, unlike its shape.

    @property
    def wants(self) -> str:
        shape = show_shape(self.shape)
        return f"--shape makes {self.name!r} {shape}" if self.chosen else f"{self.name!r} takes {shape}"

    @property
    def fixed(self) -> Shape | None:
        """The shape, if no dimension is free."""
        if self.shape is None or None in self.shape:
            return None
        return tuple(size for size in self.shape if size is not None)


def check_size(subject: str, shape: Shape) -> None:
    if not is_possible(shape):
        raise UsageError(f"{subject} is over the limit of {MAX_RANK} axes or {MAX_ELEMENTS:,} elements.")


def check_shape(shape: Shape, slot: Slot, source: str) -> None:
    """Other sizes than the stored ones are welcome; only another rank or an evident swap of axes is refused."""
    wanted = slot.shape
    if wanted is None or {shape, wanted} == {(), (1,)}:
        return
    problem = f"{source} is {show_shape(shape)}, but {slot.wants}"
    if len(shape) != len(wanted):
        extra = len(wanted) - len(shape)
        padded = (1,) * extra + shape
        fix = f" With a batch axis, {show_shape(padded)} would fit." if extra > 0 and _fits(padded, wanted) else ""
        raise UsageError(f"{problem}: rank {len(wanted)}, not {len(shape)}.{fix}")
    if order := _missing_transposition(shape, wanted):
        fitting = show_shape([shape[axis] for axis in order])
        raise UsageError(f"{problem}: the axes look swapped. After transpose{order}, {fitting} would fit.")
    if slot.chosen and not _fits(shape, wanted):
        raise UsageError(f"{problem}.")


def shape_for(count: int, slot: Slot) -> Shape | None:
    """The shape that this many elements fill, if there is just one. Of several free axes, the batch is 1."""
    sizes: list[int | None] = [None] if slot.shape is None else list(slot.shape)
    if sizes.count(None) > 1 and sizes[0] is None:
        sizes[0] = 1
    known = math.prod(size for size in sizes if size is not None)
    if sizes.count(None) > 1 or (None in sizes and not (known and count)):
        return None
    shape = tuple(count // known if size is None else size for size in sizes)
    return shape if math.prod(shape) == count else None


def cast(array: Array, slot: Slot, source: str, note: Note) -> Array:
    """The array in the slot's type. Floats may be rounded, but nothing is truncated or wrapped."""
    dtype = array.dtype.newbyteorder("=") if slot.dtype is None else slot.dtype
    if array.dtype == dtype or {array.dtype.kind, dtype.kind} <= set("OSU"):
        return array
    if not _is_real(array.dtype) or dtype.kind in "OSU":
        raise UsageError(f"{source} holds {array.dtype.name}, but {slot.name!r} takes {dtype.name}.")
    if slot.quant and is_float(array.dtype) and not is_float(dtype) and np.isfinite(array).all():
        return quantised(array, slot.quant, dtype, source, note)
    with np.errstate(all="ignore"):
        result = array.astype(dtype)
        rounds = is_float(dtype) or dtype.kind == "c"
        lost = np.isfinite(array) & ~np.isfinite(result) if rounds else result != array
    if lost.any():
        place = np.unravel_index(lost.argmax(), array.shape)
        where = f" at {list(map(int, place))}" if place else ""
        raise UsageError(f"{source} has {array[place]}{where}, but {slot.name!r} takes {_capacity(dtype)}.")
    if rounds and array.dtype == np.uint8:
        note(f"{source} holds uint8; it is cast to {dtype.name} as it is, not divided by 255.")
    elif rounds and (dtype.itemsize < 4 or not is_float(array.dtype)) and (result != array)[np.isfinite(array)].any():
        note(f"{source} is rounded to {dtype.name}.")
    return result


def quantised(real: Array, quant: Quantization, dtype: DType, source: str, note: Note) -> Array:
    steps = quant.steps(real)
    clipped = np.count_nonzero((steps < quant.low - 1) | (steps > quant.high + 1))
    outside = f"; {clipped:,} of its {real.size:,} values lie outside the range and are clipped" if clipped else ""
    note(f"{source} is quantised to {dtype.name} with the model's scale and zero point{outside}.")
    return quantize(Value.of(real), quant, dtype).array


def _is_real(dtype: DType) -> bool:
    return is_float(dtype) or "int" in dtype.name or dtype.kind == "b"


def _capacity(dtype: DType) -> str:
    if dtype.kind in "iu":
        return f"{dtype.name}: whole numbers from {np.iinfo(dtype).min} to {np.iinfo(dtype).max}"
    return "bool: 0 or 1" if dtype.kind == "b" else f"{dtype.name}, which cannot hold that"


def _fits(shape: Shape, wanted: PartialShape) -> bool:
    return all(size in (None, given) for given, size in zip(shape, wanted, strict=True))


def _missing_transposition(shape: Shape, wanted: PartialShape) -> tuple[int, ...] | None:
    """The transposition that would evidently make the array fit. Swapped height and width are just another size."""
    rank = len(shape)
    if _fits(shape, wanted):
        return None
    if rank > 2:
        to_first, to_last = (0, rank - 1, *range(1, rank - 1)), (0, *range(2, rank), 1)
        for here, there, order in ((1, -1, to_first), (-1, 1, to_last)):
            channels = wanted[here]
            misplaced = channels is not None and shape[here] != channels == shape[there] != wanted[there]
            if misplaced and (channels in (1, 3, 4) or _fits(tuple(shape[axis] for axis in order), wanted)):
                return order
    moved = {axis for axis in range(rank) if shape[axis] != wanted[axis]}
    if sorted(shape) != sorted(size or 0 for size in wanted) or (rank == 4 and moved in ({1, 2}, {2, 3})):
        return None
    left = list(range(rank))
    return tuple(left.pop([shape[axis] for axis in left].index(size or 0)) for size in wanted)
