"""What ONNX does not declare, but the ops show: a tensor's quantisation and layout, and an op's training mode."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from runtime.errors import OpscopeError
from runtime.formats.onnx.ops.quantization import grid
from runtime.model import Graph, Op, Tensor, Trait
from runtime.value import Layout

# For each op type, the slots of (integers, scale, zero point), and the axis of a list of scales.
_QUANTISED_INPUTS = {
    "DequantizeLinear": [((0, 1, 2), 1)],
    "QLinearConv": [((0, 1, 2), 1), ((3, 4, 5), 0)],
    "QLinearMatMul": [((0, 1, 2), -2), ((3, 4, 5), -1)],
}
_PREPROCESSING = {"Add", "Sub", "Mul", "Div", "Cast", "Identity", "QuantizeLinear", "DequantizeLinear"}
_KEEP_LAYOUT = _PREPROCESSING | {"Concat", "Split", "Slice", "Pad", "Resize", "Relu", "LeakyRelu", "Sigmoid", "Clip"}
_KEEP_LAYOUT |= {"HardSigmoid", "HardSwish", "QLinearAdd", "QLinearMul", "QLinearSigmoid", "QLinearLeakyRelu"}
_KEEP_LAYOUT |= {"QLinearConcat", "QLinearWhere"}


def annotated(tensors: Sequence[Tensor], ops: Sequence[Op], main: Graph) -> tuple[Tensor, ...]:
    result = list(tensors)
    for op in ops:
        for slots, axis in _QUANTISED_INPUTS.get(op.type, ()):
            _add_quantisation(result, op, slots, axis)
    for index in {*_channels_last_inputs(tensors, ops, main), *_channels_last_results(ops)}:
        result[index] = replace(result[index], layout=Layout.NHWC)
    return tuple(result)


def with_training_mode(op: Op, tensors: Sequence[Tensor]) -> Op:
    if op.variant or op.subgraphs:
        return op
    if op.type == "BatchNormalization" and (op.attrs.get("training_mode") or len(op.writes) > 1):
        return replace(op, traits=op.traits | Trait.TRAINING)
    if op.type == "Dropout" and _stored_number(op, 2, tensors) and _stored_number(op, 1, tensors) != 0:
        return replace(op, traits=op.traits | Trait.TRAINING | Trait.RANDOM)
    return op


def _stored_number(op: Op, slot: int, tensors: Sequence[Tensor]) -> float | None:
    index = op.inputs[slot] if slot < len(op.inputs) else None
    with suppress(OpscopeError):  # the op reports a missing or damaged constant when it runs
        if index is not None and (value := tensors[index].stored_value()):
            return float(value.item())
    return None


def _channels_last_results(ops: Sequence[Op]) -> set[int]:
    """The images around the channels-last ops that onnxruntime's optimiser writes."""
    found: set[int] = set()
    for op in ops:
        if op.attrs.get("channels_last") or op.type == "NhwcMaxPool":
            found.update(op.reads[:1] if op.type != "ReorderOutput" else ())
            found.update(op.writes if op.type != "ReorderInput" else ())
        elif op.type in _KEEP_LAYOUT and not found.isdisjoint(op.reads):
            found.update(op.writes)
    return found


def _channels_last_inputs(tensors: Sequence[Tensor], ops: Sequence[Op], main: Graph) -> list[int]:
    """Input images that the model itself transposes to NCHW, as TensorFlow's exports do, and the steps up to there."""
    image_of = {i: i for i in main.inputs if (tensors[i].shape or ())[3:] in ((1,), (3,), (4,))}
    transposed = set()
    for op in ops:
        for image in [image_of[index] for index in op.reads if index in image_of]:
            if op.type in _PREPROCESSING:
                image_of.update(dict.fromkeys(op.writes, image))
            elif op.type == "Transpose" and op.attrs.get("perm") == (0, 3, 1, 2):
                transposed.add(image)
    return [index for index, image in image_of.items() if image in transposed]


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
