"""Ops on tensors that the file itself declares as 8-bit integers, as older quantisers wrote them."""

import numpy as np

from runtime.errors import Unsupported
from runtime.formats.mnn.ops.common import as_nchw, like
from runtime.formats.mnn.ops.convolution import sliding
from runtime.formats.mnn.ops.elementwise import eltwise
from runtime.formats.mnn.ops.table import OPS
from runtime.formats.mnn.types import FLOAT, INT
from runtime.formats.mnn.weights import DEPTHWISE
from runtime.layout import channel_axis
from runtime.model import Node
from runtime.primitives import move
from runtime.primitives.conv import conv
from runtime.primitives.elementwise import add, cast, clip, div, mul, sub, unary
from runtime.primitives.normalize import per_channel
from runtime.primitives.reduce import reduce
from runtime.value import Quantization, Value


@OPS.op("FloatToInt8")
def float_to_int8(
    x: Value, *, tensorScale: Value, zeroPoint: int, clampMin: int, clampMax: int, floatzeros: tuple[float, ...] = ()
) -> Value:
    """`tensorScale` multiplies, so it is the reciprocal of a step."""
    axis, zero = channel_axis(x.shape, x.layout), floatzeros[0] if floatzeros else zeroPoint
    steps = _int8(
        add(mul(x, per_channel(tensorScale, x.rank, axis) if tensorScale.size > 1 else tensorScale.item()), zero),
        clampMin,
        clampMax,
    )
    return steps.with_quant(Quantization(1 / tensorScale.array, np.array([zero], np.float32), clampMin, clampMax, axis))


@OPS.op("Int8ToFloat")
def int8_to_float(x: Value, *, tensorScale: Value, zeroPoint: int, floatzeros: tuple[float, ...] = ()) -> Value:
    axis = channel_axis(x.shape, x.layout)
    zero, scale = (
        per_channel(each, x.rank, axis) if each.size > 1 else each.item()
        for each in (Value.of(floatzeros or zeroPoint, FLOAT), tensorScale)
    )
    steps = cast(x, FLOAT)
    steps = sub(steps, 128) if x.dtype == np.uint8 else steps  # the converter has moved the zero point likewise
    return mul(sub(steps, zero), scale)


@OPS.op("ConvInt8", "DepthwiseConvInt8")
def conv_int8(
    x: Value,
    *,
    node: Node,
    weight: Value,
    group: int,
    relu: bool,
    relu6: bool,
    zeroPoint: int,
    outputZeroPoint: int,
    clampMin: int,
    clampMax: int,
    outputDataType: str,
    bias: Value,
    scale: Value,
    scaleOut: float = 0,
) -> Value:
    """`scale` takes the integer sums to the result's steps. The bias has both zero points folded in."""
    if outputDataType not in ("DT_INT8", "DT_FLOAT"):
        raise Unsupported(f"opscope does not run its form with {outputDataType} results")
    image, integers = sub(cast(as_nchw(x), INT), zeroPoint), cast(weight, INT)
    groups = weight.shape[0] if node.op.type in DEPTHWISE else group
    sums = conv(image, integers, bias, sliding(node.op.attrs, image.shape[2:]), groups=groups)
    sums = add(sums, per_channel(mul(reduce("sum", integers, [1, 2, 3]), zeroPoint), 4, 1))
    steps = mul(cast(sums, FLOAT), per_channel(scale, 4, 1))
    if outputDataType == "DT_FLOAT":  # as for ONNX's MatMulInteger: nothing is rounded, and the clamps are not read
        return like(unary("relu", steps) if relu or relu6 else steps, x)
    result = like(_int8(steps, outputZeroPoint if relu or relu6 else clampMin, clampMax), x)
    step, zero = np.array([scaleOut], np.float32), np.array([outputZeroPoint], np.float32)
    return result.with_quant(Quantization(step, zero, clampMin, clampMax) if scaleOut else None)


@OPS.op("EltwiseInt8")
def eltwise_int8(a: Value, b: Value, *, type: str, inputQuan0: Value, inputQuan1: Value, outputQuan: Value) -> Value:
    """Each scale multiplies its tensor's channels."""
    real = (mul(cast(x, FLOAT), per_channel(scale, x.rank, 1)) for x, scale in ((a, inputQuan0), (b, inputQuan1)))
    return _int8(mul(eltwise(*real, type=type), per_channel(outputQuan, a.rank, 1)), -127, 127)


@OPS.op("DynamicQuant")
def dynamic_quant(x: Value) -> list[Value]:
    """Integers over the tensor's own range, with their step and zero point."""
    low, high = (move.reshape(reduce(name, x), (1,)) for name in ("min", "max"))
    step = div(sub(high, low), 255)
    zero = sub(unary("round_away", div(unary("neg", low), step)), 128)
    grid = None if step.data is None else Quantization(step.array, zero.array, -128, 127)
    return [_int8(add(div(x, step), zero), -128, 127).with_quant(grid), step, zero]


def _int8(steps: Value, low: int, high: int) -> Value:
    return cast(clip(unary("round_away", steps), low, high), np.int8)
