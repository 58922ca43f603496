"""Ops that cross between floats and quantised integers."""

import numpy as np

from runtime.errors import Unsupported
from runtime.formats.ms.ops.table import OPS
from runtime.formats.ms.schema import dtype_of
from runtime.model import Node
from runtime.primitives.elementwise import add, cast
from runtime.primitives.quantize import dequantize, quantize
from runtime.primitives.reduce import reduce
from runtime.primitives.special import round_away
from runtime.value import Quantization, Value, is_float


@OPS.op("QuantDTypeCast")
def quant_cast(x: Value, *, node: Node, dst_t: int) -> Value:
    dtype, quant = dtype_of(dst_t), node.output().quant
    if (x.quant is None and not is_float(x.dtype)) or (quant is None and not is_float(dtype)):
        raise Unsupported("the file gives no scale for its integers")
    if quant is None:
        return cast(dequantize(x), dtype)
    if not is_float(x.dtype) and {x.dtype.name, dtype.name} == {"int8", "uint8"}:
        # The engine moves the integers by 128, whatever the two zero points say.
        return cast(add(cast(x, np.int16), 128 if dtype == np.uint8 else -128), dtype)
    return quantize(dequantize(x), quant, dtype)


@OPS.op("DynamicQuant")
def dynamic_quant(
    x: Value, *, symmetric: bool, dst_type: int, activation_channel: bool, prefer_axes: tuple[int, ...] = ()
) -> Value:
    """One scale for the whole tensor, from its range in this run."""
    if activation_channel or prefer_axes or dtype_of(dst_type) != np.int8:
        raise Unsupported("opscope quantises at run time only to int8, with one scale for the tensor")
    low, high = (reduce(name, x) for name in ("min", "max"))
    scale, zero_point = 1.0, 0.0  # for shape inference, which has no range
    if low.data is not None and symmetric:
        scale = max(abs(low.item()), abs(high.item())) / 127
    elif low.data is not None:
        scale = (high.item() - low.item() or 0.01) / 255
        zero_point = round_away(np.array(-128 - low.item() / scale)).item()
    return quantize(
        x, Quantization(np.array([scale], np.float32), np.array([zero_point]).astype(np.int32), -128, 127), np.int8
    )
