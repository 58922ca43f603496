"""GGUF's quantised blocks of 32 weights. Each weight is `scale * levels[code] + minimum`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runtime.errors import ShapeError
from runtime.primitives.bits import fields
from runtime.primitives.core import Kind, derive
from runtime.value import Array, DType, Value

BLOCK = 32

_SCALE, _EXPONENT, _MINIMUM = ("scale", "<f2"), ("exponent", "u1"), ("minimum", "<f2")
_FIFTH_BITS, _NIBBLES, _BYTES = ("fifth_bits", "u1", 4), ("nibbles", "u1", 16), ("bytes", "u1", 32)
_FP4 = (0, 0.5, 1, 1.5, 2, 3, 4, 6)


@dataclass(frozen=True, slots=True)
class BlockLayout:
    block: DType
    levels: Sequence[float]


LAYOUTS = {
    "q4_0": BlockLayout(np.dtype([_SCALE, _NIBBLES]), range(-8, 8)),
    "q4_1": BlockLayout(np.dtype([_SCALE, _MINIMUM, _NIBBLES]), range(16)),
    "q5_0": BlockLayout(np.dtype([_SCALE, _FIFTH_BITS, _NIBBLES]), range(-16, 16)),
    "q5_1": BlockLayout(np.dtype([_SCALE, _MINIMUM, _FIFTH_BITS, _NIBBLES]), range(32)),
    "q8_0": BlockLayout(np.dtype([_SCALE, _BYTES]), (*range(128), *range(-128, 0))),
    "mxfp4": BlockLayout(np.dtype([_EXPONENT, _NIBBLES]), (*_FP4, *(-level for level in _FP4))),
    "iq4_nl": BlockLayout(
        np.dtype([_SCALE, _NIBBLES]), (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
    ),
}


def decode(x: Value, layout: BlockLayout) -> Value:
    """From bytes to float32, a row for each block."""
    count, spare = divmod(x.size, layout.block.itemsize)
    if spare:
        raise ShapeError(f"{x.size:,} bytes are not a whole number of blocks of {layout.block.itemsize}")

    def kernel() -> Array:
        blocks = np.frombuffer(x.array.tobytes(), layout.block)
        part = {name: blocks[name] for name in layout.block.names or ()}
        codes = part["bytes"] if "bytes" in part else np.hstack([part["nibbles"] & 15, part["nibbles"] >> 4])
        if "fifth_bits" in part:
            codes = codes | fields(part["fifth_bits"], 1) << 4
        scales = part["scale"] if "scale" in part else 2.0 ** (part["exponent"] - 127.0)
        weights = np.array(layout.levels, np.float32)[codes] * scales[:, None]
        return weights + part["minimum"][:, None] if "minimum" in part else weights

    return derive(
        "dequantize", Kind.CONVERT, (x,), (count, BLOCK), np.dtype(np.float32), kernel, flops=2 * count * BLOCK
    )
