"""Where LiteRT departs from what an op means. A test confirms each condition on the engine, on both of its sides."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

import numpy as np

from runtime.formats.format import EngineBug
from runtime.formats.tflite.operand_types import type_conflict
from runtime.model import Model, Op, Tensor
from runtime.value import Value

ENGINE = "LiteRT 2.4.1"

Values: TypeAlias = Mapping[int, Value]
Check: TypeAlias = Callable[[Op, list[Tensor], Tensor, Values], str | None]  # the op, its inputs and its first result


def engine_bugs(model: Model, values: Values) -> Iterator[EngineBug]:
    for op in model.ops:
        if not (op.supported and op.reads and op.writes):
            continue
        inputs, result = [model.tensors[index] for index in op.reads], model.tensors[op.writes[0]]
        if conflict := type_conflict(model, op):
            yield EngineBug(
                op.index,
                f"{ENGINE}'s own {op.type} kernel refuses this file, because the types disagree: {conflict}. "
                "Cast the operands to one type in the original model, and convert it again.",
            )
        elif op.type in _CHECKS and (message := _CHECKS[op.type](op, inputs, result, values)):
            yield EngineBug(op.index, message)
        elif op.type in _CLAMPING and _is_infinite(op, inputs, result, values):
            yield EngineBug(
                op.index,
                f"Where {op.type} gives Inf, {ENGINE}'s own kernel clamps it to 3.4e38, while its XNNPACK delegate "
                "can keep Inf. Later ops can therefore give NaN on one device and a finite number on another.",
                harmless=True,
            )


def _batch_matmul(op: Op, inputs: list[Tensor], result: Tensor, values: Values) -> str | None:
    left, right = inputs[0], inputs[-1]
    if result.dtype == np.int32 and left.dtype == right.dtype == np.int8:
        if any(each.quant and each.quant.zero_point.any() for each in inputs):
            return (
                f"{ENGINE} ignores the zero points of a BATCH_MATMUL from int8 to int32. "
                "Quantise both inputs symmetrically, or give the op an int8 result."
            )
    elif left.dtype in (np.int8, np.int16) and right.quant and right.quant.scale.size > 1:
        return (
            f"{ENGINE}'s own integer BATCH_MATMUL gives only zeros when its weights have a scale for each channel. "
            "Give the weights one scale, or use FULLY_CONNECTED."
        )
    return None


def _int16_comparison(op: Op, inputs: list[Tensor], result: Tensor, values: Values) -> str | None:
    scales = {float(each.quant.scale[0]) for each in inputs if each.quant and each.dtype == np.int16}
    if len(scales) < 2:
        return None
    return (
        f"{ENGINE}'s int16 {op.type} compares the stored integers and ignores their scales, which differ here. "
        "Give both inputs the same scale, or compare in float."
    )


def _prelu(op: Op, inputs: list[Tensor], result: Tensor, values: Values) -> str | None:
    if not inputs[0].dtype == inputs[-1].dtype == np.int16:
        return None
    return (
        f"{ENGINE}'s int16 PRELU reads its int16 slopes as if they were int8, so negative inputs get wrong results. "
        "Quantise the slopes to int8."
    )


def _hadamard(op: Op, inputs: list[Tensor], result: Tensor, values: Values) -> str | None:
    x, size = values.get(inputs[0].index), op.attrs.get("hadamard_size", 0)
    if x is None or x.rank < 4 or size < 2 or x.shape[0] * (x.shape[1] // size) * size == x.size:
        return None
    return (
        f"{ENGINE}'s Hadamard rotation takes a tensor of {x.rank} axes for a matrix, and leaves most of it unrotated. "
        "Reshape the input to two or three axes."
    )


_CHECKS: dict[str, Check] = {
    "BATCH_MATMUL": _batch_matmul,
    **dict.fromkeys(("LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"), _int16_comparison),
    "PRELU": _prelu,
    "aeq.hadamard_rotation": _hadamard,
}
_CLAMPING = ("ADD", "SUB", "MUL", "DIV", "FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D")


def _is_infinite(op: Op, inputs: list[Tensor], result: Tensor, values: Values) -> bool:
    """Whether a float32 result holds Inf in this run, or will because it divides by a stored zero."""
    if result.dtype != np.float32 or op.attrs.get("fused_activation_function", "NONE") not in ("NONE", "RELU"):
        return False
    if (computed := values.get(result.index)) and computed.data is not None:
        return bool(np.isinf(computed.array).any())
    divisor = inputs[-1].data
    return op.type == "DIV" and divisor is not None and not divisor.array().all()
