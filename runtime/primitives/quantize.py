"""Between real numbers and the integers that stand for them."""

import numpy as np
from numpy.typing import DTypeLike

from runtime.primitives import special
from runtime.primitives.elementwise import conversion
from runtime.value import Array, Quantization, Value

_FLOAT = np.dtype(np.float32)


def dequantize(x: Value) -> Value:
    """By the value's own quantisation; a value with none is left as it is."""
    quant = x.quant
    if quant is None:
        return x
    return conversion("dequantize", (x,), _FLOAT, quant.real)


def quantize(x: Value, quant: Quantization, dtype: DTypeLike) -> Value:
    def kernel(array: Array) -> Array:
        return _steps(array, quant)

    return conversion("quantize", (x,), np.dtype(dtype), kernel).with_quant(quant)


def snap(x: Value, quant: Quantization) -> Value:
    """Floats rounded to the quantisation's grid."""

    def kernel(array: Array) -> Array:
        scale, zero_point = quant.aligned(array.ndim)
        return np.asarray((_steps(array, quant) - zero_point) * scale)

    return conversion("snap", (x,), x.dtype, kernel).with_quant(quant)


def centred(x: Value) -> Value:
    """Quantised integers less their zero point, ready to be multiplied and summed."""
    if x.quant is None or not x.quant.zero_point.any():
        return x
    zero_point = x.quant.aligned(x.rank)[1]
    dtype = np.dtype(np.int16 if x.dtype.itemsize == 1 else np.int32)
    return conversion("centre", (x,), dtype, lambda array: np.subtract(array, zero_point.astype(dtype), dtype=dtype))


def _steps(array: Array, quant: Quantization) -> Array:
    scale, zero_point = quant.aligned(array.ndim)
    rounded = special.round_away(array / scale)
    return np.asarray(np.clip(rounded + zero_point, quant.low, quant.high))
