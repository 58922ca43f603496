"""Ops that compute. Many need a Raster before or after their kernel, and some become several commands."""

import math
from itertools import groupby

from runtime.formats.mnn.plan.lowering.builder import Builder, Lowering
from runtime.formats.mnn.plan.lowering.regions import broadcast, convert, dense, flattened, permute, swapped, temp_in
from runtime.formats.mnn.types import INT
from runtime.model import Op
from runtime.plan.region import Axis, Region, unrolled
from runtime.value import Layout, is_float

PACKED = Layout.NC4HW4

_EXPANDED_OPERAND = (
    "It is needed because BinaryOp broadcasts by itself only with one small side, unpacked floats and no fused "
    "activation. Otherwise an operand is first written out at the size of the result."
)


def as_it_is(build: Builder, op: Op, *inputs: int) -> None:
    build.command(op.type, inputs, op.writes)


def renamed(build: Builder, op: Op, x: int, *_: int) -> None:
    build.computed("Cast" if op.type == "CastLike" else "UnaryOp", [x], op.writes[0])


def on_packed(build: Builder, op: Op, x: int, *rest: int) -> None:
    """These kernels take only NC4HW4, so a plain input is wrapped in two conversions."""
    output, *others = op.writes
    source, result = x, output
    if build[x].layout is not PACKED:
        source, result = convert(build, x, temp_in(build, x, PACKED)), temp_in(build, output, PACKED)
    if op.type in ("Interp", "Resize"):
        _resize(build, source, result)
    else:
        build.command(op.type, [source, *(rest[:-1] if op.attrs.get("hasOutputShape") else rest)], [result, *others])
    if result != output:
        convert(build, result, output)


def _resize(build: Builder, source: int, result: int) -> None:
    """To resize the batch or the channels, axes of size 1 are put in front of them."""
    before, after = build[source].shape, build[result].shape
    kept = next((axis for axis in range(min(len(before), 2)) if before[axis] != after[axis]), 2)
    inner = result
    if kept < 2:
        source = flattened(build, source, (*before[:kept], 1, *[1] * (1 - kept), *before[kept:]), PACKED)
        inner = build.temp(result, (*after[:kept], 1, *[1] * (1 - kept), *after[kept:]))
        build.copy(result, inner)
    build.command("Interp3D" if build[source].rank == 5 else "Interp", [source], [inner])


def binary(build: Builder, op: Op, a: int, b: int) -> None:
    output = op.writes[0]
    result = build[output]

    def fits(operand: int) -> bool:
        value = build[operand]
        same_rank = value.rank == result.rank or result.layout is not PACKED
        return value.size == result.size and value.layout is result.layout and same_rank

    plain = build[a].layout is build[b].layout is result.layout is not PACKED
    if 1 in (build[a].size, build[b].size):
        build.command(op.type, [a, b], [output], warning=_mislabelled(build, b if build[a].size == 1 else a, output))
    elif fits(a) != fits(b) and plain and is_float(build[a].dtype) and op.attrs.get("activationType") != "RELU":
        build.command("While", [a, b], [output])  # a loop that reads the small side with strides
    else:
        operands = [each if fits(each) else broadcast(build, each, build.temp(output)) for each in (a, b)]
        for each in operands:
            build.materialise(each, "" if each in (a, b) else _EXPANDED_OPERAND)
        build.command(op.type, operands, [output])


def _mislabelled(build: Builder, operand: int, output: int) -> str:
    """With a one-element operand, the kernel runs flat over the other's memory, whatever the result's layout."""
    source, result = build[operand], build[output]
    if (source.layout is PACKED) == (result.layout is PACKED) or source.rank < 2 or source.size in (0, source.shape[1]):
        return ""
    return (
        f"MNN 3.6.1 reads {build.draft.name(operand)!r} in its {source.layout} order here, but labels the result "
        f"{result.layout}, after the one-element operand. The result comes out scrambled. Swap the operands, or make "
        "that one a scalar."
    )


def select(build: Builder, op: Op, condition: int, a: int, b: int) -> None:
    """The engine decides for both branches by the size of the first."""
    output = op.writes[0]
    operands = [
        each
        if build[sized].size == build[output].size
        else broadcast(build, each, build.temp(output, dtype=build[each].dtype))
        for each, sized in ((condition, condition), (a, a), (b, a))
    ]
    warning = ""
    if build[operands[2]].size not in (1, build[output].size):
        warning = "MNN 3.6.1 does not broadcast the second branch if the first has full size, and reads past its end."
    build.command(op.type, operands, [output], warning=warning)


def matmul(build: Builder, op: Op, a: int, b: int, *bias: int) -> None:
    output = result = op.writes[0]
    if not build[a].size or not build[b].size:
        build.define(output, [])
        return
    if build[a].rank < 2 or build[b].rank < 2:
        *batch, length = build[output].shape or (1,)
        result = build.temp(output, (*batch, length, 1) if build[a].rank < 2 else (*batch, 1, length))
        build.copy(output, result)
    a = flattened(build, a, (1, build[a].size), None) if build[a].rank < 2 else a
    b = flattened(build, b, (build[b].size, 1), None) if build[b].rank < 2 else b
    build.command(op.type if build[result].rank == 2 else "While", [a, b, *bias], [result])


def inner_product(build: Builder, op: Op, x: int) -> None:
    output = op.writes[0]
    batch = build[output].shape[0]
    rows = flattened(build, x, (batch, build[x].size // batch), Layout.NCHW)
    shape = (batch, build[output].size // batch)
    weight, bias = build.constant(x, (shape[1], build[rows].shape[1])), build.constant(x, shape)
    product = build.computed("MatMul", [rows, weight], build.temp(rows, shape))
    build.copy(output, build.computed("BinaryOp", [product, bias], build.temp(product)))


def reduction(build: Builder, op: Op, x: int, given: int | None = None) -> None:
    """Anything but one axis of a plain tensor is done as [outside, axis, inside], a run of axes at a time."""
    output, shape = op.writes[0], list(build[x].shape)
    axes = sorted(
        axis % max(len(shape), 1) for axis in (op.attrs.get("dim", ()) if given is None else build[given].ints())
    )
    if len(axes) == 1 and PACKED not in (build[x].layout, build[output].layout):
        build.computed(op.type, [x], output)
        return
    passes = []
    for _, pairs in groupby(enumerate(axes or range(len(shape))), lambda pair: pair[1] - pair[0]):
        run = [axis for _, axis in pairs]
        start, stop = run[0], run[-1] + 1
        if (length := math.prod(shape[start:stop])) != 1:
            passes.append((math.prod(shape[:start]), length, math.prod(shape[stop:])))
        shape[start:stop] = [1] * len(shape[start:stop])
    layout = Layout.NHWC if build[x].layout is Layout.NHWC else Layout.NCHW
    for outside, length, inside in passes or [(1, 1, build[x].size)]:
        source = flattened(build, x, (outside, length, inside), layout)
        x = build.computed(op.type, [source], build.temp(source, (outside, 1, inside)))
    build.copy(output, x)


def pooling_3d(build: Builder, op: Op, x: int) -> None:
    """Each depth slice is pooled as an image, and then the depth is."""
    output = op.writes[0]
    if build[x].rank < 5:
        build.computed("Pooling", [x], output)
        return
    (batch, channels, depth, height, width), (*_, new_depth, rows, columns) = build[x].shape, build[output].shape

    def exchanged(source: int, first: int, second: int, area: int) -> list[Region]:
        sizes = (batch, second, first, area)
        return unrolled(source, dense(sizes, (first * second * area, area, second * area, 1)))

    slices = build.temp(x, (batch * depth, channels, height, width), PACKED)
    build.define(slices, exchanged(x, channels, depth, height * width))
    pooled = build.computed("Pooling", [slices], build.temp(slices, (batch * depth, channels, rows, columns)))
    stacked = build.temp(pooled, (batch, channels, depth, rows * columns))
    first_item = exchanged(pooled, depth, channels, rows * columns)[:1]
    warning = "MNN 3.6.1 copies only the first item of the batch here, so a 3-D pooling is wrong for the others."
    build.define(stacked, first_item * batch, warning=warning if batch > 1 else "")
    result = build.computed("Pooling", [stacked], build.temp(stacked, (batch, channels, new_depth, rows * columns)))
    build.copy(output, result)


def layer_norm(build: Builder, op: Op, x: int, *rest: int) -> None:
    """The kernel works on the last axes, so others are moved there and back."""
    rank = build[x].rank
    axes = [axis % rank for axis in op.attrs.get("axis", ())]
    if not axes or op.attrs.get("defaultDimentionFormat") == "NC4HW4":
        build.command(op.type, [x, *rest], op.writes)
    elif axes[-1] == rank - 1:
        build.command(op.type, [x], op.writes)
    else:
        order = [*(axis for axis in range(rank) if axis not in axes), *axes]
        shape = tuple(build[x].shape[axis] for axis in order)
        layout = Layout.NHWC if build[x].layout is Layout.NHWC else Layout.NCHW
        source = flattened(build, permute(build, x, build.temp(x, shape, layout), order), shape, layout)
        result = build.computed(op.type, [source], build.temp(source))
        permute(build, result, op.writes[0], [order.index(axis) for axis in range(rank)])


def local_response(build: Builder, op: Op, x: int) -> None:
    """An average pooling of the squares, over the channels or over a window."""
    shape, pad = build[x].shape, op.attrs["localSize"] // 2
    batch, channels, area = shape[0], shape[1], math.prod(shape[2:])
    x = flattened(build, x, shape, Layout.NCHW) if build[x].layout is PACKED else x
    squares, mean = build.computed("UnaryOp", [x], build.temp(x)), build.temp(x, layout=Layout.NCHW)
    if op.attrs["regionType"] == "ACROSS_CHANNELS":
        wide = channels + 2 * pad
        axes = [Axis(batch, channels * area, wide * area), Axis(area, 1, wide), Axis(channels, area, 1)]
        padded = build.define(build.temp(x, (batch, area, 1, wide), PACKED), [Region.of(squares, axes, 0, pad)])
        pooled = build.computed("Pooling", [padded], build.temp(padded, (batch, area, 1, channels)))
        build.define(mean, [swapped(pooled, batch, area, channels)])
    else:
        tall, wide = shape[2] + 2 * pad, shape[3] + 2 * pad
        axes = [Axis(batch * channels, area, tall * wide), Axis(shape[2], shape[3], wide), Axis(shape[3], 1, 1)]
        padded = build.temp(x, (batch, channels, tall, wide), PACKED)
        build.define(padded, [Region.of(squares, axes, 0, pad * wide + pad)])
        build.copy(mean, build.computed("Pooling", [padded], build.temp(padded, shape)))
    for _ in ("alpha", "bias", "beta"):
        mean = build.computed("BinaryOp", [mean, build.constant(x)], build.temp(mean))
    build.copy(op.writes[0], build.computed("BinaryOp", [x, mean], build.temp(x)))


def elu(build: Builder, op: Op, x: int) -> None:
    def with_scalar(operand: int) -> int:
        return build.computed("BinaryOp", [operand, build.constant(x)], build.temp(x))

    negative = with_scalar(build.computed("UnaryOp", [x], build.temp(x)))
    sign = build.computed("BinaryOp", [x, build.constant(x)], build.temp(x, dtype=INT))
    build.computed("Select", [sign, with_scalar(x) if op.type == "Selu" else x, negative], op.writes[0])


def threshold(build: Builder, op: Op, x: int) -> None:
    above = build.computed("BinaryOp", [x, build.constant(x)], build.temp(x, dtype=INT))
    build.computed("Select", [above, build.constant(x), build.constant(x)], op.writes[0])


_PACKED_ONLY = (
    *("Convolution", "ConvolutionDepthwise", "Deconvolution", "DeconvolutionDepthwise", "Pooling"),
    *("Interp", "Interp3D", "Resize", "ConvInt8", "DepthwiseConvInt8", "Int8ToFloat", "FloatToInt8"),
)
LOWERINGS: dict[str, Lowering] = {
    **dict.fromkeys(_PACKED_ONLY, on_packed),
    **dict.fromkeys(("TanH", "Sigmoid", "CastLike"), renamed),
    **dict.fromkeys(("MatMul", "BatchMatMul"), matmul),
    **dict.fromkeys(("ELU", "Selu"), elu),
    "BinaryOp": binary,
    "Select": select,
    "InnerProduct": inner_product,
    "Reduction": reduction,
    "Pooling3D": pooling_3d,
    "LayerNorm": layer_norm,
    "LRN": local_response,
    "Threshold": threshold,
}
