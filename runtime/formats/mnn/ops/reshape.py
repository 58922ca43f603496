"""Ops that change a tensor's layout or shape, and leave its elements alone."""

import math

from runtime.formats.mnn.ops.common import converted
from runtime.formats.mnn.ops.table import OPS
from runtime.formats.mnn.types import layout_of
from runtime.model import Trait
from runtime.primitives import move
from runtime.primitives.core import axis_of
from runtime.value import Layout, Shape, Value


@OPS.op("ConvertTensor")
def convert_tensor(x: Value, *, dest: str) -> Value:
    """The `source` attribute can be wrong, so the input's own layout counts."""
    return converted(x, layout_of(dest))


@OPS.op("Identity")
def identity(*inputs: Value) -> tuple[Value, ...]:
    return inputs


@OPS.op("Reshape", traits=Trait.RESHAPES)
def reshape(x: Value, shape: Value | None = None, *, dims: Shape = (), dimType: str = "NHWC") -> Value:
    target = dims if shape is None else shape.ints()
    through_nhwc = x.layout is Layout.NC4HW4 and dimType == "NHWC"
    if through_nhwc and shape is not None and len(target) > 2:
        target = (target[0], target[-1], *target[1:-1])
    if shape is None or shape.layout is not Layout.NHWC:  # only TensorFlow means a size of 0 literally
        target = tuple(x.shape[axis] if size == 0 and axis < x.rank else size for axis, size in enumerate(target))
    if 0 in target:
        target = tuple(max(size, 0) for size in target)
    if not through_nhwc:
        return move.reshape(x, target)
    channels_last = move.reshape(converted(x, Layout.NHWC), (*target[:1], *target[2:], *target[1:2]))
    return converted(channels_last.with_layout(Layout.NHWC), Layout.NC4HW4)


@OPS.op("Flatten")
def flatten(x: Value, *, axis: int = 0, endAxis: int = 0) -> Value:
    """ONNX's, which gives a matrix; or with `endAxis`, Caffe's, which merges a run of axes."""
    if endAxis == 0:
        return move.flatten(x, axis)
    first, last = axis_of(axis, x.rank), axis_of(endAxis, x.rank) + 1
    return move.reshape(x, (*x.shape[:first], math.prod(x.shape[first:last]), *x.shape[last:]))


@OPS.op("Squeeze", traits=Trait.SELECTS)
def squeeze(x: Value, axes: Value | None = None, *, squeezeDims: Shape = ()) -> Value:
    return move.squeeze(x, squeezeDims or (axes and axes.ints()) or None)


@OPS.op("Unsqueeze", traits=Trait.SELECTS)
def unsqueeze(x: Value, axes: Value | None = None, *, squeezeDims: Shape = ()) -> Value:
    return move.unsqueeze(x, squeezeDims or (axes and axes.ints()) or ())


@OPS.op("ExpandDims", traits=Trait.SELECTS)
def expand_dims(x: Value, position: Value | None = None, *, axis: int = 0) -> Value:
    return move.unsqueeze(x, [axis if position is None else position.item()])


@OPS.op("Permute", "Transpose")
def permute(x: Value, order: Value | None = None, *, dims: Shape = ()) -> Value:
    return move.transpose(x, (order and order.ints()) or dims or range(x.rank)[::-1])
