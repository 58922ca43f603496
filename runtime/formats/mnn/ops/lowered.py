"""What MNN's geometry pass leaves behind, and a static model stores: Rasters and loops of strided commands."""

import math
from collections.abc import Mapping, Sequence
from functools import partial, reduce
from typing import Any, TypeAlias, cast

import numpy as np

from runtime.errors import ShapeError, Unsupported
from runtime.formats.mnn.ops.elementwise import binary_op, unary_op
from runtime.formats.mnn.ops.table import OPS
from runtime.formats.mnn.types import dtype_of
from runtime.formats.options import option
from runtime.model import Node
from runtime.primitives import strided, strided_loop
from runtime.primitives.core import Copy
from runtime.primitives.elementwise import add
from runtime.primitives.matmul import matmul
from runtime.value import DType, Layout, Shape, Value

Command: TypeAlias = Mapping[str, Any]

_KINDS = {0: "i", 1: "u", 2: "f"}
_LAYOUTS = {0: Layout.NCHW, 1: Layout.NHWC, 2: Layout.NC4HW4}
_FUSED = {"ADD": np.add, "SUB": np.subtract, "MUL": np.multiply}


@OPS.op("Raster")
def raster(
    *inputs: Value,
    node: Node,
    regions: Sequence[Command],
    shape: Shape | None = None,
    code: int | None = None,
    bits: int = 32,
    format: int | None = None,
) -> Value:
    if len(regions) != len(inputs):
        raise ShapeError(f"it has {len(regions)} regions for {len(inputs)} inputs")
    copies = [
        Copy(
            i, each["size"], each["src"]["offset"], each["src"]["stride"], each["dst"]["offset"], each["dst"]["stride"]
        )
        for i, each in enumerate(regions)
    ]
    if shape is None:
        return strided.raster(inputs, copies, *_declared(node, 0))
    dtype = inputs[0].dtype if code is None else np.dtype(f"{option('type code', code, _KINDS)}{bits // 8}")
    return strided.raster(inputs, copies, shape, dtype).with_layout(
        None if format is None else option("format", format, _LAYOUTS)
    )


def loop(node: Node) -> list[Value]:
    """A While with a LoopParam. Its commands write into the outputs, which start as zeros."""
    attrs, inputs = node.op.attrs, cast("Sequence[Value]", node.inputs)
    iterations, commands = attrs["loopNumber"], attrs["commands"]
    zeroed = {each["index"]: Value(each["dims"], dtype_of(each["dataType"])) for each in attrs["extraTensorInfos"]}
    outputs = (Value(*_declared(node, place)) for place in range(len(node.op.writes)))
    described = strided_loop.Loop(
        first=[_command(each) for each in attrs["initCommand"] if each["type"] != "Zero"],
        body=[_command(each) for each in commands],
        iterations=iterations,
        given=dict(zip(attrs["inputIndexes"], inputs, strict=True)),
        zeroed=zeroed | dict(zip(attrs["outputIndexes"], outputs, strict=True)),
        in_place=attrs.get("inPlace", ()),
    )
    flops = sum(
        iterations * math.prod(each["size"]) * {"MatMul": 2, "Copy": 0}.get(each["type"], 1) for each in commands
    )
    return strided_loop.results(described, attrs["outputIndexes"], flops)


def _declared(node: Node, position: int) -> tuple[Shape, DType]:
    tensor = node.output(position)
    if tensor.shape is None or tensor.dtype is None:
        raise Unsupported("the file does not give the shape of its result")
    return cast("Shape", tensor.shape), tensor.dtype


def _command(command: Command) -> strided_loop.LoopCommand:
    def block(slot: int, tensor: int) -> strided_loop.MovingBlock:
        chooser = command["iterIndexes"][slot] if command["iterIndexes"] else -1
        offset, step = command["view"][slot]["offset"], command["steps"][slot] if command["steps"] else 0
        return strided_loop.MovingBlock(tensor, offset, step, None if chooser < 0 else chooser, *_blocks(command)[slot])

    target, *sources = (block(*each) for each in enumerate(command["indexes"]))
    combine = None if command["fuse"] is None else option("fused operation", command["fuse"], _FUSED)
    return strided_loop.LoopCommand(target, sources, partial(_computed, command), combine)


def _blocks(command: Command) -> list[tuple[Shape, Shape]]:
    """The size and strides of the target and then of each operand. A product's matrices are dense, whatever it says."""
    if command["type"] != "MatMul":
        return [(command["size"], view["stride"]) for view in command["view"]]

    def matrix(height: int, width: int, transposed: bool) -> tuple[Shape, Shape]:
        return (height, width), (1, height) if transposed else (width, 1)

    (rows, depth, columns), attrs = command["size"], command["attrs"]
    return [
        matrix(rows, columns, command["view"][0]["stride"][0] == 1),
        matrix(rows, depth, attrs["transposeA"]),
        matrix(depth, columns, attrs["transposeB"]),
        matrix(1, columns, False),
    ]


def _computed(command: Command, *operands: Value) -> Value:
    match command["type"]:
        case "Copy":
            return operands[0]
        case "UnaryOp":
            return unary_op(operands[0], opType=command["variant"])
        case "BinaryOp":
            return binary_op(operands[0], operands[1], **command["attrs"])
        case "MatMul":
            return reduce(add, operands[2:], matmul(operands[0], operands[1]))
    raise Unsupported(f"opscope cannot run a {command['type']} inside a loop")
