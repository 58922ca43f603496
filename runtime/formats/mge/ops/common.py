"""What the families share: moving between element types, looking up a mode, and cutting weights apart."""

import math
from collections.abc import Callable

import numpy as np

from runtime.formats.mge.stored import quantization
from runtime.model import Tensor
from runtime.primitives import move
from runtime.primitives.elementwise import add, cast, clip, unary
from runtime.primitives.quantize import centred, dequantize, quantize
from runtime.value import Quantization, Value, is_float

# Stands for an output that is only the engine's working space.
SCRATCH = Value.of([], np.float32)


class Unpacker:
    """Weights that are stored one after another in a single tensor."""

    def __init__(self, weights: Value) -> None:
        self._flat, self._taken = move.reshape(weights, (weights.size,)), 0

    def take(self, *shape: int) -> Value:
        start, self._taken = self._taken, self._taken + math.prod(shape)
        return move.reshape(move.slice_axis(self._flat, 0, start, self._taken), shape)


def converted(x: Value, target: Tensor | Value) -> Value:
    """The numbers that x stands for, in the element type of `target`. A target of no stated type leaves x be."""
    if target.dtype is None or (x.dtype == target.dtype and _grid(x.quant) == _grid(target.quant)):
        return x
    if target.quant:
        return quantize(cast(dequantize(x), np.float32), target.quant, target.dtype)
    return cast(dequantize(x), target.dtype)


def _grid(quant: Quantization | None) -> tuple[float, int] | None:
    return (quant.scale.item(), quant.zero_point.item()) if quant else None


def summed(product: Callable[..., Value], x: Value, weight: Value) -> Value:
    """A convolution or matrix product. Integers are summed into 32 bits, whose scale is the product of the two."""
    if is_float(x.dtype):
        return product(x, weight, dtype=x.dtype)
    sums = product(centred(x), centred(weight), dtype=np.int32)
    if x.quant is None or weight.quant is None:
        return sums
    return sums.with_quant(quantization(sums.dtype, (x.quant.scale * weight.quant.scale).item()))


def blended(blend: Callable[[Value], Value], x: Value) -> Value:
    """An average or an interpolation. Integers are blended as floats, and rounded back to their own grid."""
    if is_float(x.dtype):
        return blend(x)
    steps = add(blend(cast(centred(x), np.float32)), x.quant.zero_point.item() if x.quant else 0)
    limits = np.iinfo(x.dtype)
    return cast(clip(unary("round_away", steps), limits.min, limits.max), x.dtype).with_quant(x.quant)
