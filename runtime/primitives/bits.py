"""Bytes read as another type, and narrow codes that share bytes. The lowest bits come first."""

import numpy as np
from numpy.typing import DTypeLike

from runtime.errors import ShapeError
from runtime.primitives.core import Kind, derive
from runtime.value import Array, DType, Value, show_shape


def reinterpret(x: Value, dtype: DType) -> Value:
    """The same bytes as another type. A narrower one adds a last axis, and a wider one takes it away."""
    old, new, shape = x.dtype.itemsize, dtype.itemsize, x.shape
    if new < old:
        shape = (*shape, old // new)
    elif new > old:
        if shape[-1:] != (new // old,):
            raise ShapeError(f"the last axis of {show_shape(shape)} must have {new // old} to be read as {dtype}")
        shape = shape[:-1]

    def kernel() -> Array:
        return np.ravel(x.array).view(dtype).reshape(shape)

    return derive(
        "reinterpret", Kind.OTHER, (x,), shape, dtype, kernel, reads=(lambda box: [box]) if new == old else None
    )


def fields(packed: Array, bits: int) -> Array:
    """Each byte along the last axis as its fields of 1, 2, 4 or 8 bits."""
    parts = packed[..., None] >> np.arange(0, 8, bits, dtype=np.uint8) & (1 << bits) - 1
    return np.asarray(parts).reshape(*packed.shape[:-1], packed.shape[-1] * 8 // bits)


def split_bytes(x: Value, bits: int) -> Value:
    if bits not in (1, 2, 4, 8):
        raise ShapeError(f"a byte does not split into fields of {bits} bits")
    return derive(
        "unpack", Kind.OTHER, (x,), (*x.shape[:-1], x.shape[-1] * 8 // bits), x.dtype, lambda: fields(x.array, bits)
    )


def pack(x: Value, radix: int, group: int, dtype: DTypeLike) -> Value:
    """Along the last axis, each `group` of codes is one number in base `radix`, and the numbers' bits run on."""
    word = np.dtype(dtype)
    groups, width, words = _sizes(x.shape[-1], radix, group, word.itemsize)

    def kernel() -> Array:
        numbers = _filled(x.array, groups * group).reshape(*x.shape[:-1], groups, group) @ radix ** np.arange(group)
        stream = (numbers[..., None] >> np.arange(width) & 1).reshape(*x.shape[:-1], groups * width)
        return np.ascontiguousarray(np.packbits(_filled(stream, words * word.itemsize * 8), -1, "little")).view(word)

    return derive("pack", Kind.OTHER, (x,), (*x.shape[:-1], words), word, kernel)


def unpack(x: Value, radix: int, group: int, count: int) -> Value:
    """The inverse of `pack`."""
    groups, width, words = _sizes(count, radix, group, x.dtype.itemsize)
    if x.shape[-1] != words:
        raise ShapeError(f"{count} codes take {words} words, but the tensor is {show_shape(x.shape)}")

    def kernel() -> Array:
        stream = fields(np.ascontiguousarray(x.array).view(np.uint8), 1)[..., : groups * width]
        numbers = stream.reshape(*x.shape[:-1], groups, width) @ (1 << np.arange(width))
        digits = numbers[..., None] // radix ** np.arange(group) % radix
        return np.asarray(digits).reshape(*x.shape[:-1], groups * group)[..., :count]

    return derive("unpack", Kind.OTHER, (x,), (*x.shape[:-1], count), np.dtype(np.uint8), kernel)


def _sizes(count: int, radix: int, group: int, word_bytes: int) -> tuple[int, int, int]:
    """The number of groups, the bits in each, and the words in all."""
    if not (2 <= radix <= 256 and 0 < group < 64 and radix**group < 1 << 63):
        raise ShapeError(f"{group} codes in base {radix} are not a valid group")
    groups, width = -(-count // group), (radix**group - 1).bit_length()
    return groups, width, -(-groups * width // (8 * word_bytes))


def _filled(array: Array, length: int) -> Array:
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, length - array.shape[-1])])
