"""Full int8. The file declares its tensors float and gives them grids; the engine then picks the ops to run in int8.

Such an op is simulated by rounding its inputs and results to their grids. Every other op is left in float.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from runtime.control import Result
from runtime.errors import ShapeError
from runtime.formats.mnn.ops.elementwise import UNARY
from runtime.formats.table import Runner
from runtime.model import Node, Op, Tensor
from runtime.primitives.quantize import snap
from runtime.primitives.tabulated import by_step
from runtime.value import Quantization, Value, is_float

Grids: TypeAlias = Sequence[Quantization | None]

_JOINS = {"Concat", "Pack", "Raster"}
_MOVES = {
    *_JOINS,
    *("ConvertTensor", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "ExpandDims", "Permute", "Transpose"),
    *("Slice", "SliceTf", "StridedSlice", "Crop", "Unpack", "Padding", "Tile", "BroadcastTo"),
    *("DepthToSpace", "SpaceToDepth", "SpaceToBatchND", "BatchToSpaceND"),
}
_KEEP_THE_GRID = {*_MOVES, "Pooling", "Pooling3D"}  # int8 only if every tensor has the same one
_PASS_THE_GRID = {*_KEEP_THE_GRID, "ReLU", "ReLU6", "Interp", "CropAndResize", "ROIPooling"}
_WITHOUT_TABLE = {"NEG", "ABS", "SIGN"}  # the unary ops that have int8 kernels of their own
_TABLE_SIZE = 255
_ALWAYS = {"Softmax", "LayerNorm", "BinaryOp", "Scale", "Interp", "PReLU"}


def int8_ops(ops: Sequence[Op], tensors: Sequence[Tensor]) -> Mapping[int, tuple[Grids, Grids]]:
    """The ops that run in int8, with the grids of their inputs and outputs."""
    grids = {tensor.index: tensor.quant for tensor in tensors if tensor.quant}
    if not grids:
        return {}
    # A move that only moves read is fused into them, and its result is gone before grids count.
    moved = {index for op in ops if op.type in _MOVES for index in _data(op)}
    kept = {index for op in ops if op.type not in _MOVES for index in op.reads}
    for index in {index for op in ops if op.type in _MOVES for index in op.writes} & (moved - kept):
        grids.pop(index, None)
    _spread(grids, [op for op in ops if op.type in _PASS_THE_GRID])
    chosen = [
        op
        for op in ops
        if op.reads and op.writes and all(index in grids for index in (*_data(op), op.writes[0]))
        if _has_int8_form(op, grids, tensors)
    ]
    _keep_zeros(grids, chosen)
    return {
        op.index: ([grids[index] for index in _data(op)], [grids.get(index) for index in op.writes]) for op in chosen
    }


def on_grids(run: Runner, input_grids: Grids, output_grids: Grids) -> Runner:
    def rounded(node: Node) -> Result:
        inputs = (*map(_snapped, node.inputs, input_grids), *node.inputs[len(input_grids) :])
        if node.op.variant not in _WITHOUT_TABLE and (table := node.op.attrs.get("tableInt8")):
            result: Result = _looked_up(table, node.op.variant, inputs[0], input_grids[0], output_grids[0])
        else:
            result = run(replace(node, inputs=inputs))
        results = [result] if isinstance(result, Value) else result
        return list(map(_snapped, results, output_grids)) if isinstance(results, Sequence) else result

    return rounded


def _looked_up(
    table: Sequence[int], variant: str, x: Value | None, grid: Quantization | None, result_grid: Quantization | None
) -> Value:
    """In int8, a function is a table for the steps from -127 to 127. The converter can fill it wrongly."""
    assert x is not None and grid is not None and result_grid is not None
    if len(table) < _TABLE_SIZE:
        raise ShapeError(f"its table has {len(table)} entries, and needs {_TABLE_SIZE}")
    results = result_grid.real(np.array(table[:_TABLE_SIZE]))
    return by_step(UNARY.get(variant, "lookup"), x, grid, results).with_layout(x.layout)


def _data(op: Op) -> tuple[int, ...]:
    """The inputs that are not shapes, axes and the like."""
    return op.reads[:1] if op.type in _PASS_THE_GRID - _JOINS else op.reads


def _spread(grids: dict[int, Quantization], ops: Sequence[Op]) -> None:
    """A tensor with no grid takes its neighbour's across an op that keeps the scale: forwards, and then backwards."""
    for op in ops:
        if len(sources := set(_data(op))) == 1 and (grid := grids.get(sources.pop())):
            grids.update({index: grid for index in op.writes if index not in grids})
    for op in reversed(ops):
        if len(op.writes) == 1 and (grid := grids.get(op.writes[0])):
            grids.update({index: grid for index in _data(op) if index not in grids})


def _keep_zeros(grids: dict[int, Quantization], ops: Sequence[Op]) -> None:
    """A fused ReLU clamps at the zero point, even at TFLite's -128 on a grid that ends at -127. Copies, pooling
    and resizing do not clamp again.
    """
    for op in ops:
        for index in filter(grids.__contains__, op.writes):
            low = grids[index].low
            if op.attrs.get("relu") or op.attrs.get("relu6"):
                low = int(grids[index].zero_point[0])
            elif op.type in _KEEP_THE_GRID or op.type == "Interp":
                low = min(grids[each].low for each in _data(op))
            if low < grids[index].low:
                grids[index] = replace(grids[index], low=low)


def _has_int8_form(op: Op, grids: Mapping[int, Quantization], tensors: Sequence[Tensor]) -> bool:
    result = grids[op.writes[0]]
    if op.type in _KEEP_THE_GRID:
        return all(_same(grids[index], result) for index in _data(op))
    if op.type in ("Convolution", "ConvolutionDepthwise"):
        weight = tensors[op.weights["weight"]].data if "weight" in op.weights else None
        return weight is not None and "bit" in weight.encoding
    if op.type == "ReLU":
        return grids[op.reads[0]] is result and not op.attrs.get("slope")
    if op.type == "UnaryOp":
        return "tableInt8" in op.attrs or op.variant in _WITHOUT_TABLE
    return op.type in _ALWAYS


def _same(a: Quantization, b: Quantization) -> bool:
    return bool(a.scale[0] == b.scale[0] and a.zero_point[0] == b.zero_point[0])


def _snapped(value: Value | None, grid: Quantization | None) -> Value | None:
    if value is None or grid is None or value.quant is grid or not is_float(value.dtype):
        return value
    return snap(value, grid).with_layout(value.layout)
