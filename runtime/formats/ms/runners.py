"""What goes for every op: integer kernels are simulated in floating point, and stored lists are decoded."""

from dataclasses import replace
from functools import cache

from runtime.control import Result
from runtime.formats.ms.ops import OPS
from runtime.formats.ms.ops.sequences import stored_list
from runtime.formats.table import Runner
from runtime.model import Node, Tensor
from runtime.primitives.quantize import dequantize, quantize
from runtime.value import Opaque, Value

_TAKE_INTEGERS = {"QuantDTypeCast", "Cast", "Shape", "Rank", "Size", "PartialFusion", "Call", "Depend"}
_ONLY_MOVE = {"Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "ExpandDims", "StridedSlice", "SliceFusion"}


@cache
def runner_for(op_type: str) -> Runner | None:
    plain = OPS.find(op_type)
    if plain is None:
        return None

    def run(node: Node) -> Result:
        node = _with_lists(node)
        quantised = any(value and value.quant for value in node.inputs)
        if not quantised or op_type in _TAKE_INTEGERS or (op_type in _ONLY_MOVE and _keeps_grid(node)):
            return plain(node)
        result = plain(replace(node, inputs=tuple(value and dequantize(value) for value in node.inputs)))
        if isinstance(result, Value):
            return _as_declared(result, node.output())
        if isinstance(result, list | tuple):
            return [_as_declared(value, node.output(i)) for i, value in enumerate(result[: len(node.op.writes)])]
        return result

    return run


def _with_lists(node: Node) -> Node:
    """A constant list is stored as a header of integers."""
    tensors = [node.model.tensors[index] for index in node.op.reads]
    if not any(tensor.data and tensor.dtype == object for tensor in tensors):
        return node
    inputs = (
        stored_list(value) if value and tensor.dtype == object and not isinstance(value, Opaque) else value
        for value, tensor in zip(node.inputs, tensors, strict=True)
    )
    return replace(node, inputs=tuple(inputs))


def _keeps_grid(node: Node) -> bool:
    before, after = node.inputs[0] and node.inputs[0].quant, node.output().quant
    if not before or not after or before.scale.size > 1:
        return False
    return (before.scale.tolist(), before.zero_point.tolist()) == (after.scale.tolist(), after.zero_point.tolist())


def _as_declared(value: Value, tensor: Tensor) -> Value:
    return quantize(value, tensor.quant, tensor.dtype) if tensor.quant and tensor.dtype is not None else value
