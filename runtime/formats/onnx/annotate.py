"""What ONNX does not declare about a tensor, but the ops that read it show: its quantisation and its layout."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from runtime.errors import OpscopeError
from runtime.formats.onnx.ops.quantization import grid
from runtime.model import Graph, Op, Tensor
from runtime.value import Layout

# For each op type, the slots of (integers, scale, zero point), and the axis of a list of scales.
_QUANTISED_INPUTS = {
    "DequantizeLinear": [((0, 1, 2), 1)],
    "QLinearConv": [((0, 1, 2), 1), ((3, 4, 5), 0)],
    "QLinearMatMul": [((0, 1, 2), -2), ((3, 4, 5), -1)],
}
_PREPROCESSING = {"Add", "Sub", "Mul", "Div", "Cast", "Identity", "QuantizeLinear", "DequantizeLinear"}


def annotated(tensors: Sequence[Tensor], ops: Sequence[Op], main: Graph) -> tuple[Tensor, ...]:
    result = list(tensors)
    for op in ops:
        for slots, axis in _QUANTISED_INPUTS.get(op.type, ()):
            _add_quantisation(result, op, slots, axis)
    for index in _channels_last(tensors, ops, main):
        result[index] = replace(result[index], layout=Layout.NHWC)
    return tuple(result)


def _channels_last(tensors: Sequence[Tensor], ops: Sequence[Op], main: Graph) -> list[int]:
    """Input images that the model itself turns to NCHW, as exports from TensorFlow do, and the steps up to there."""
    image_of = {i: i for i in main.inputs if (tensors[i].shape or ())[3:] in ((1,), (3,), (4,))}
    turned = set()
    for op in ops:
        for image in [image_of[index] for index in op.reads if index in image_of]:
            if op.type in _PREPROCESSING:
                image_of.update(dict.fromkeys(op.writes, image))
            elif op.type == "Transpose" and op.attrs.get("perm") == (0, 3, 1, 2):
                turned.add(image)
    return [index for index, image in image_of.items() if image in turned]


def _add_quantisation(tensors: list[Tensor], op: Op, slots: tuple[int, int, int], axis: int) -> None:
    """Stored integers and inputs have no other source for it, and nor have rows gathered from a quantised table."""
    target, scale, zero_point = (op.inputs[slot] if slot < len(op.inputs) else None for slot in slots)
    if target is None or scale is None or op.attrs.get("block_size"):
        return
    tensor, scales = tensors[target], tensors[scale].stored_value()
    zero_points = None if zero_point is None else tensors[zero_point].stored_value()
    axis = op.attrs.get("axis", axis)
    dtype = tensor.dtype if zero_points is None else zero_points.dtype  # few files declare the types of results
    if dtype is None or scales is None or (zero_points is None) != (zero_point is None) or type(axis) is not int:
        return
    with suppress(OpscopeError):  # the op reports a missing or damaged scale when it runs
        tensors[target] = replace(tensor, quant=grid(tensor.shape or (), dtype, scales, zero_points, axis))
