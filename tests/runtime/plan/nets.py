"""Small MNN graphs for the plan's tests: hand-built or random, as a Model and as the engine's JSON."""

import math
from pathlib import Path

import numpy as np

from runtime.call import run_op
from runtime.formats.mnn.binding import bind
from runtime.model import Graph, Model, Op, Tensor
from runtime.plan.run_regions import replay
from runtime.planning import make_plan
from runtime.value import Layout, Value
from runtime.weight import Weight

FORMAT = {"defaultDimentionFormat": "NCHW"}
# MNN declares these attributes as integers, and opscope reads them as words.
NUMBERS = {("fromType", "TENSORFLOW"): 0, ("fromType", "ONNX"): 1, ("regionType", "WITHIN_CHANNEL"): 1}
PARAMETERS = {
    "ConvertTensor": "TensorConvertInfo",
    "Concat": "Axis",
    "StridedSlice": "StridedSliceParam",
    "Padding": "PadParam",
    "DepthToSpace": "DepthSpaceParam",
    "SpaceToDepth": "DepthSpaceParam",
    "Reduction": "ReductionParam",
    "Pooling": "Pool",
    "Pooling3D": "Pool3D",
    "Pack": "PackParam",
    "Unpack": "Axis",
    "Threshold": "ELU",
    "CumProd": "Axis",
    "BatchMatMul": "BatchMatMulParam",
}


class Net:
    """Each op runs as it is added. An input's elements all differ, so a misplaced one shows."""

    def __init__(self):
        self.tensors, self.ops, self.values, self.inputs = [], [], {}, []

    def input(self, *shape, layout="NCHW"):
        start = sum(self.values[index].size for index in self.inputs) + 1
        array = np.arange(start, start + math.prod(shape), dtype=np.float32).reshape(shape)
        self.inputs.append(self._tensor(shape=shape, dtype=array.dtype, layout=Layout(layout)))
        self.values[self.inputs[-1]] = Value.of(array).with_layout(Layout(layout))
        return self.inputs[-1]

    def const(self, contents, dtype=np.int32):
        index = self._tensor(data=Weight.of(np.array(contents, dtype)), layout=Layout.NCHW)
        self.values[index] = self.tensors[index].stored_value()
        return index

    def op(self, kind, *inputs, results=1, **attrs):
        outputs = tuple(self._tensor() for _ in range(results))
        op = Op(len(self.ops), f"t{outputs[0]}", kind, inputs, outputs, attrs | FORMAT, variant=attrs.get("opType", ""))
        self.ops += bind([op], [])
        model = self.model(*outputs)
        self.values |= run_op(model, self.ops[-1], self.values.get)
        return outputs[0] if results == 1 else outputs

    def convert(self, x, layout):
        return self.op("ConvertTensor", x, source=str(self.values[x].layout), dest=layout)

    def reshape(self, x, *shape):
        return self.op("Reshape", x, dims=shape, dimType="NCHW")

    def permute(self, x, *order):
        return self.op("Permute", x, dims=order)

    def slice(self, x, axis, start, stop, step=1):
        return self.op("StridedSlice", x, *(self.const([each]) for each in (start, stop, axis, step)), fromType="ONNX")

    def pad(self, x, widths, *fill, mode="CONSTANT"):
        return self.op("Padding", x, self.const(widths), *(self.const(each, np.float32) for each in fill), mode=mode)

    def negate(self, x):
        return self.op("UnaryOp", x, opType="NEG")

    def add(self, a, b):
        return self.op("BinaryOp", a, b, opType="ADD")

    def shape(self, x):
        return self.values[x].shape

    def _tensor(self, **declared):
        self.tensors.append(Tensor(len(self.tensors), f"t{len(self.tensors)}", **declared))
        return len(self.tensors) - 1

    @property
    def outputs(self):
        read = {index for op in self.ops for index in op.reads}
        return tuple(index for op in self.ops for index in op.writes if index not in read)

    def model(self, *outputs, format="mnn"):
        outputs = outputs or self.outputs
        graph = Graph(0, "", tuple(range(len(self.ops))), tuple(self.inputs), outputs)
        return Model(Path("net.mnn"), format, tuple(self.tensors), tuple(self.ops), (graph,), outputs)

    def plan(self, **options):
        return make_plan(self.model(), self.values, **options)

    def json(self):
        def entry(kind, main_type, main, inputs, outputs):
            main = {key: NUMBERS.get((key, str(value)), value) for key, value in main.items() if key not in FORMAT}
            parameter = {"main_type": main_type, "main": main} if main else {}
            indices = {"inputIndexes": inputs, "outputIndexes": outputs}
            return {"type": kind, "name": f"t{outputs[0]}", **FORMAT, **parameter, **indices}

        ops = []
        for tensor in self.tensors:
            if tensor.data:
                kind, field = ("DT_FLOAT", "float32s") if tensor.data.dtype == np.float32 else ("DT_INT32", "int32s")
                blob = {"dims": tensor.data.shape, "dataFormat": "NCHW", "dataType": kind}
                ops.append(
                    entry("Const", "Blob", blob | {field: tensor.data.array().ravel().tolist()}, [], [tensor.index])
                )
            elif tensor.index in self.inputs:
                main = {"dims": tensor.shape, "dtype": "DT_FLOAT", "dformat": tensor.layout}
                ops.append(entry("Input", "Input", main, [], [tensor.index]))
        ops += (entry(op.type, PARAMETERS.get(op.type, op.type), op.attrs, op.inputs, op.outputs) for op in self.ops)
        return {"oplists": ops, "tensorName": [tensor.name for tensor in self.tensors], "bizCode": "test"}


def replayed(net, plan, command):
    """A raster's result, from the right values of its origins."""
    output = plan.tensors[command.outputs[0]]
    origins = {region.origin: net.values[region.origin].array for region in command.raster.regions}
    return replay(command.raster.regions, origins, output.shape, output.dtype, command.raster.fill)


def warnings_of(plan):
    return [warning for command in plan.commands for warning in command.warnings]


def random_net(rng, steps=5):
    """Data-movement ops, with now and then one that computes. Tensors are read again, so there is fan-out."""
    net = Net()
    x = net.input(*(rng.choice((1, 1, 2, 3, 4, 5, 8)) for _ in range(rng.randint(2, 4))))
    pool = [net.negate(net.convert(x, "NC4HW4")) if rng.random() < 0.6 else x]
    for _ in range(rng.randint(1, steps)):
        x = pool[-1] if rng.random() < 0.85 else rng.choice(pool)
        pool.append(rng.choice(_KEEPING if net.values[x].size > 400 else _KEEPING + _GROWING)(net, x, rng))
    net.negate(pool[-1])
    return net


def _factors(count, rank, rng):
    sizes = []
    for _ in range(rank - 1):
        sizes.append(rng.choice([each for each in range(1, min(count, 16) + 1) if count % each == 0]))
        count //= sizes[-1]
    return *sizes, count


def _convert(net, x, rng):
    layouts = ["NCHW", "NC4HW4", *["NHWC"] * (len(net.shape(x)) == 4)]
    odd_nhwc = net.values[x].layout is Layout.NHWC and len(net.shape(x)) != 4
    return net.negate(x) if odd_nhwc else net.convert(x, rng.choice(layouts))


def _reshape(net, x, rng):
    return net.reshape(x, *_factors(net.values[x].size, rng.randint(2, 5), rng))


def _permute(net, x, rng):
    return net.permute(x, *rng.sample(range(len(net.shape(x))), len(net.shape(x))))


def _slice(net, x, rng):
    axis = rng.randrange(len(net.shape(x)))
    start = rng.choice([0, rng.randrange(net.shape(x)[axis])])
    return net.slice(x, axis, start, rng.randint(start + 1, net.shape(x)[axis]), rng.choice((1, 1, 1, 2)))


def _slice_tf(net, x, rng):
    sizes = [rng.choice([size, rng.randint(1, size)]) for size in net.shape(x)]
    starts = [rng.randint(0, length - size) for length, size in zip(net.shape(x), sizes, strict=True)]
    return net.op("SliceTf", x, net.const(starts), net.const(sizes))


def _split(net, x, rng):
    axis = rng.randrange(len(net.shape(x)))
    if net.shape(x)[axis] == 1:
        return net.op("Reverse", x, net.const([rng.randrange(len(net.shape(x)))]))
    points = (rng.randrange(1, net.shape(x)[axis]),)
    return rng.choice(net.op("Slice", x, results=2, axis=axis, slicePoints=points, sourceType="CAFFE"))


def _gather(net, x, rng):
    axis = rng.randrange(len(net.shape(x)))
    rows = [rng.randrange(net.shape(x)[axis]) for _ in range(rng.randint(1, 2))]
    return net.op("GatherV2", x, net.const(rows), net.const(axis))


def _cells(net, x, rng):
    shape = net.shape(x)
    if len(shape) == 4:
        _, channels, *sides = (shape[0], shape[3], *shape[1:3]) if net.values[x].layout is Layout.NHWC else shape
        possible = ["DepthToSpace"] * (channels % 4 == 0) + ["SpaceToDepth"] * all(side % 2 == 0 for side in sides)
        if possible:
            return net.op(rng.choice(possible), x, blockSize=2, mode=rng.choice(("DCR", "CRD")))
    return net.negate(x)


def _concat(net, x, rng):
    return net.op("Concat", x, net.negate(x), axis=rng.randrange(len(net.shape(x))))


def _pad(net, x, rng):
    mode = rng.choice(("CONSTANT", "CONSTANT", "REFLECT", "SYMMETRIC", "EDGE"))
    widths = [[0, 0] for _ in net.shape(x)]
    for axis in rng.sample(range(len(widths)), rng.randint(1, 2)):
        most = 3 if mode == "CONSTANT" else min(net.shape(x)[axis] - 1, 2)
        widths[axis] = [rng.randint(0, most), rng.randint(0, most)]
    return net.pad(x, widths, *rng.choice(([], [0], [0.5])) if mode == "CONSTANT" else (), mode=mode)


def _tile(net, x, rng):
    return net.op("Tile", x, net.const([rng.choice((1, 1, 2)) for _ in net.shape(x)]))


def _broadcast(net, x, rng):
    return net.op("BroadcastTo", x, net.const([rng.choice((1, 3)) if size == 1 else size for size in net.shape(x)]))


_KEEPING = [_convert, _convert, _reshape, _reshape, _permute, _permute, _slice, _slice, _slice_tf, _split, _cells]
_GROWING = [_concat, _concat, _pad, _tile, _broadcast, _gather]
