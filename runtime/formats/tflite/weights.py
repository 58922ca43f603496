"""The encodings of a constant. Sizes are checked on opening; the bytes are read only when they are needed."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from runtime.errors import FileError
from runtime.formats.tflite.buffers import Record
from runtime.formats.tflite.codes import TYPES
from runtime.value import Array, DType, Shape
from runtime.weight import Weight

PACKED_BITS = {"INT4": 4, "UINT4": 4, "INT2": 2}


@dataclass(frozen=True, slots=True, eq=False)
class BlockWeight(Weight):
    """Integers with a scale for each block. A `Quantization` cannot say that, so they decode to real values."""


def dtype_of(type_name: str) -> DType | None:
    """None for what is not an array, and for a type that opscope does not know."""
    if type_name not in TYPES or type_name in ("RESOURCE", "VARIANT"):
        return None
    if type_name in PACKED_BITS:
        return np.dtype(np.uint8 if type_name.startswith("U") else np.int8)
    if type_name.startswith(("BFLOAT", "FLOAT8")):
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, type_name.lower()))
    return np.dtype(object if type_name == "STRING" else type_name.lower())


def integer_range(type_name: str, dtype: DType) -> tuple[int, int]:
    bits = PACKED_BITS.get(type_name, 8 * dtype.itemsize)
    return (0, (1 << bits) - 1) if dtype.kind == "u" else (-(1 << bits - 1), (1 << bits - 1) - 1)


def constant(data: memoryview, type_name: str, dtype: DType, shape: Shape, sparsity: Record | None) -> Weight:
    if type_name == "STRING":
        return Weight(shape, dtype, lambda: _strings(data, math.prod(shape)), len(data), "strings")
    count = _stored_count(shape, sparsity) if sparsity else math.prod(shape)
    bits = PACKED_BITS.get(type_name, 8 * dtype.itemsize)
    if len(data) * 8 < count * bits:
        raise FileError(f"its {count:,} values need {-(-count * bits // 8):,} bytes, but it has {len(data):,}")

    def decode() -> Array:
        stored = _unpacked(data, bits, dtype)[:count] if bits < 8 else np.frombuffer(data, dtype, count)
        return _densified(stored, shape, sparsity) if sparsity else stored

    words = [f"packed {type_name.lower()}"] * (bits < 8) + [f"sparse, {count:,} values stored"] * bool(sparsity)
    return Weight(shape, dtype, decode, len(data), ", ".join(words))


def in_blocks(steps: Weight, scales: Weight, zero_points: Weight | None, size: int) -> BlockWeight:
    """Each run of `size` elements has its own scale."""
    count = math.prod(steps.shape)
    if size < 1 or any(math.prod(part.shape) * size != count for part in (scales, zero_points) if part):
        raise FileError(f"its {count:,} values in blocks of {size} do not match its {math.prod(scales.shape):,} scales")
    if any(part.dtype.hasobject for part in (steps, scales, zero_points) if part):
        raise FileError("its blocks or their scales hold strings")

    def decode() -> Array:
        blocks = steps.decode().reshape(-1, size).astype(np.float32)
        if zero_points:
            blocks -= zero_points.array().reshape(-1, 1).astype(np.float32)
        blocks *= scales.array().reshape(-1, 1).astype(np.float32)
        return blocks

    encoding = f"{steps.encoding or steps.dtype}, a scale for each block of {size}"
    return BlockWeight(steps.shape, np.dtype(np.float32), decode, steps.stored_bytes, encoding)


def _unpacked(data: memoryview, bits: int, dtype: DType) -> Array:
    """The first element lies in the lowest bits. Shifting it to the top and back extends its sign."""
    raised = np.frombuffer(data, np.uint8)[:, None] << np.arange(8 - bits, -1, -bits, dtype=np.uint8)
    return (raised.view(dtype) >> (8 - bits)).ravel()


def _strings(data: memoryview, count: int) -> Array:
    """A count, then where each string starts and where the last one ends, then the text."""
    words = np.frombuffer(data, "<i4", len(data) // 4)
    bounds = words[1 : count + 2]
    if len(bounds) <= count or words[0] != count:
        raise FileError(f"it does not hold the {count:,} strings of its shape")
    if (np.diff(bounds, prepend=0, append=len(data)) < 0).any():
        raise FileError("its strings overlap or lie outside it")
    return np.array([str(data[start:end], "utf-8", "replace") for start, end in pairwise(bounds.tolist())], object)


def _level_sizes(shape: Shape, sparsity: Record) -> list[int]:
    """The size of each axis once blocks are split off: the axes of `shape`, then those inside a block."""
    order, levels, block_map = sparsity["order"] or (), sparsity["levels"], sparsity["block_map"] or ()
    axes = range(len(shape) + len(block_map))
    if (
        sorted(order) != list(axes)
        or len(levels) != len(axes)
        or len({*block_map} & {*axes[: len(shape)]}) < len(block_map)
    ):
        raise FileError(f"its sparse layout does not fit the shape {list(shape)}")
    sizes = list(shape)
    for axis in block_map:
        block = levels[order.index(len(sizes))]["size"]
        if block < 1 or sizes[axis] % block:
            raise FileError(f"its sparse blocks of {block} do not divide the shape {list(shape)}")
        sizes[axis] //= block
        sizes.append(block)
    return sizes


def _stored_count(shape: Shape, sparsity: Record) -> int:
    sizes, count = _level_sizes(shape, sparsity), 1
    for axis, level in zip(sparsity["order"] or (), sparsity["levels"], strict=True):
        if not level["sparse"]:
            count *= sizes[axis]
        elif level["segments"] is None or level["indices"] is None or len(level["segments"]) != count + 1:
            raise FileError(f"its sparse axis {axis} lacks a segment for each of {count:,} rows")
        else:
            count = len(level["indices"])
    return count


def _densified(stored: Array, shape: Shape, sparsity: Record) -> Array:
    """Each level multiplies the places found so far: by a whole axis, or by the indices in each one's segment."""
    sizes, block_map = _level_sizes(shape, sparsity), sparsity["block_map"] or ()
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    strides += [strides[axis] for axis in block_map]
    for inner, axis in enumerate(block_map, len(shape)):
        strides[axis] *= sizes[inner]
    places = np.zeros(1, np.int64)
    for axis, level in zip(sparsity["order"] or (), sparsity["levels"], strict=True):
        if not level["sparse"]:
            places = (places[:, None] + np.arange(sizes[axis]) * strides[axis]).ravel()
            continue
        counts, indices = np.diff(level["segments"].astype(np.int64)), level["indices"].astype(np.int64)
        if (counts < 0).any() or counts.sum() != indices.size or ((indices < 0) | (indices >= sizes[axis])).any():
            raise FileError(f"its sparse indices lie outside its shape {list(shape)}")
        places = places.repeat(counts) + indices * strides[axis]
    dense = np.zeros(math.prod(shape), stored.dtype)
    dense[places] = stored
    return dense
