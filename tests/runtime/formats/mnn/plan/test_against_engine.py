"""The plan against the running engine: the same commands, and a warning exactly where its numbers go wrong."""

import json
import random
from pathlib import Path

import numpy as np
import pytest

import samples
from inspector.job import Job
from runtime.planning import make_plan
from tests.oracles.mnn import Convert, Run, perform
from tests.oracles.mnn_commands import engine_commands, planned_commands
from tests.runtime.plan.nets import Net, random_net, warnings_of

SAMPLES = ["shapes.mnn", "shapes_int8.mnn", "transformer.mnn"]


def packed(net, *shape):
    return net.negate(net.convert(net.input(*shape), "NC4HW4"))


def pool(net, x):
    window = {"kernelX": 2, "kernelY": 2, "strideX": 1, "strideY": 1, "padX": 0, "padY": 0, "ceilModel": False}
    return net.op("Pooling", x, type="MAXPOOL", isGlobal=False, padType="CAFFE", countType="DEFAULT", **window)


def layer_norm(net, x, *axes):
    return net.op("LayerNorm", x, axis=axes, epsilon=1e-5, group=1, useRMSNorm=False)


def reduce(net, x, *axes):
    return net.op("Reduction", x, operation="SUM", dim=axes, keepDims=True)


def resize(net, x, *scales):
    rounding = {"ctm": "Asymmetric", "alignCorners": False, "halfPixelCenters": False, "cubicCoeffA": -0.75}
    return net.op("Interp", x, net.const(scales, np.float32), resizeType=1, **rounding)


def lstm(net, directions, *, states):
    shapes = [(directions, 12, 5), (directions, 12, 3), (directions, 12), *[(directions, 2, 3)] * 2 * states]
    given = [net.const(np.full(shape, 0.01), np.float32) for shape in shapes]
    return net.op("LSTM", net.input(4, 2, 5), *given, results=3, outputCount=3)


def pool_in_depth(net, batch):
    window = {"kernels": (2, 2, 2), "strides": (2, 2, 2), "pads": (0, 0, 0), "padType": "CAFFE"}
    return net.op("Pooling3D", packed(net, batch, 3, 4, 4, 4), type="MAXPOOL", isGlobal=False, **window)


def select(net, first, second):
    return net.op("Select", net.const(np.zeros((3, 4, 4), int)), net.input(*first), net.input(*second))


EXPANDED = {
    "pooling a plain tensor": lambda net: pool(net, net.input(2, 4, 5, 3, layout="NHWC")),
    "reducing axes apart": lambda net: reduce(net, net.input(2, 3, 4, 5), 0, 2),
    "reducing a packed tensor": lambda net: reduce(net, packed(net, 2, 3, 4, 5), 1),
    "one side broadcast": lambda net: net.add(net.input(2, 3, 4), net.input(3, 1)),
    "both sides broadcast": lambda net: net.add(net.input(2, 1, 4), net.input(3, 1)),
    "a packed side broadcast": lambda net: net.add(packed(net, 2, 6, 4, 5), packed(net, 2, 6, 1, 1)),
    "batched product": lambda net: net.op("MatMul", net.input(2, 3, 4), net.input(4, 5), transposeA=False),
    "product with a vector": lambda net: net.op("MatMul", net.input(3, 4), net.input(4), transposeA=False),
    "gather of many rows": lambda net: net.op("GatherV2", net.input(5, 3), net.const([4, 0, 2])),
    "top k of a middle axis": lambda net: net.op(
        "TopKV2", net.input(2, 5, 3), net.const([2]), net.const([1]), results=2
    ),
    "reshape through NHWC": lambda net: net.op("Reshape", packed(net, 1, 6, 2, 3), dims=(1, 3, 4, 3), dimType="NHWC"),
    "pack and unpack": lambda net: net.op("Pack", *net.op("Unpack", net.input(2, 3, 4), results=3, axis=1), axis=0),
    "crop": lambda net: net.op("Crop", packed(net, 1, 3, 6, 6), packed(net, 1, 3, 4, 3), axis=2, offset=(1, 2)),
    "lstm both ways": lambda net: lstm(net, 2, states=True),
    "lstm from zeros": lambda net: lstm(net, 1, states=False),
    "cast like another": lambda net: net.op("CastLike", net.input(2, 3), net.const([1])),
    "fill": lambda net: net.op("Fill", net.const([2, 3]), net.input(1)),
    "relabelling": lambda net: net.op("ExpandDims", net.op("Identity", net.permute(net.input(2, 3), 1, 0)), axis=1),
    "plain gather": lambda net: net.op("Gather", net.input(5, 3), net.const([4, 0])),
    "running product": lambda net: net.op("CumProd", net.input(2, 3), axis=1),
    "batch product": lambda net: net.op("BatchMatMul", net.input(2, 3, 4), net.input(2, 4, 5), adjX=False),
    "response within a channel": lambda net: net.op(
        "LRN", packed(net, 1, 3, 4, 4), regionType="WITHIN_CHANNEL", localSize=3, alpha=0.1, beta=0.5, bias=1.0
    ),
    "a slice that writes": lambda net: net.op(
        "StridedSlice", net.input(4, 6), *map(net.const, ([1, 0], [3, 6], [1, 2])), net.input(3), fromType="TENSORFLOW"
    ),
    "resizing a plain tensor": lambda net: net.op("Resize", net.input(1, 3, 4, 4), xScale=2.0, yScale=2.0),
    "resizing in depth": lambda net: resize(net, packed(net, 1, 2, 2, 2, 2), 1, 1, 2, 2, 2),
    "resizing the channels": lambda net: resize(net, packed(net, 1, 2, 3), 1, 2, 1),
    "threshold": lambda net: net.op("Threshold", net.input(2, 3), alpha=2.0),
    "norm of a middle axis": lambda net: layer_norm(net, net.input(2, 3, 4), 1),
}


def wrapped_slice(net, start, stop):
    return net.slice(net.reshape(net.op("Concat", net.input(4, 6), net.input(4, 6), axis=1), 48), 0, start, stop)


def padded_channels(net, x):
    return net.negate(net.pad(x, [[0, 0], [0, 3], [0, 0], [0, 0]]))


# Each has the words of its warning, or None where a near miss must stay quiet.
BUGS = {
    "transpose as a convert": (
        "mistakes this transpose",
        lambda net: net.convert(net.permute(net.reshape(packed(net, 1, 5, 2, 3), 6, 5), 1, 0), "NCHW"),
    ),
    "a true convert": (
        None,
        lambda net: net.convert(net.permute(net.reshape(packed(net, 1, 5, 2, 3), 5, 6), 1, 0), "NCHW"),
    ),
    "spare lanes of a sigmoid": (
        "land in channel",
        lambda net: padded_channels(net, net.op("UnaryOp", packed(net, 1, 3, 2, 2), opType="SIGMOID")),
    ),
    "lanes left by a slice": (
        "land in channel",
        lambda net: padded_channels(net, net.slice(packed(net, 1, 4, 2, 2), 1, 0, 3)),
    ),
    "spare lanes that are zero": (None, lambda net: padded_channels(net, pool(net, packed(net, 1, 3, 2, 2)))),
    "a blit that changes lanes": (
        "change lanes",
        lambda net: net.negate(net.slice(net.reshape(packed(net, 2, 2), 4, 1), 0, 0, 3)),
    ),
    "a blit of rows that follow each other": (
        None,
        lambda net: net.reshape(net.permute(packed(net, 3, 1, 2, 5), 0, 2, 3, 1), 10, 1, 1, 3),
    ),
    "a wrap that fusion misses": ("loses or misplaces", lambda net: wrapped_slice(net, 3, 39)),
    "a wrap that fusion sees": (None, lambda net: wrapped_slice(net, 9, 45)),
    "borders of a fourth axis": (
        "only on the last three axes",
        lambda net: net.pad(net.input(2, 2, 2, 2), [[1, 0], [1, 0], [1, 0], [1, 0]], 0.5),
    ),
    "reversing an early axis": ("cannot reverse", lambda net: net.slice(net.input(2, 3, 2, 3), 0, -1, -9, -1)),
    "reversing the last axis": (None, lambda net: net.slice(net.input(3, 2, 3), 2, -1, -9, -1)),
    "pooling a batch in depth": ("only the first item", lambda net: pool_in_depth(net, 2)),
    "pooling one item in depth": (None, lambda net: pool_in_depth(net, 1)),
    "a small second branch": ("does not broadcast", lambda net: select(net, (3, 4, 4), (3, 1, 4))),
    "a small first branch": (None, lambda net: select(net, (3, 1, 4), (3, 4, 4))),
    "a lone second branch": (None, lambda net: select(net, (3, 4, 4), (1,))),
    "a lone element first": ("labels the result", lambda net: net.add(net.input(1, 1, 1), packed(net, 1, 8, 5))),
    "a lone element second": (None, lambda net: net.add(packed(net, 1, 8, 5), net.input(1, 1, 1))),
    "a lone element and one pixel": (None, lambda net: net.add(net.input(1, 1, 1), packed(net, 1, 8, 1))),
}


def built(describe):
    net = Net()
    describe(net)
    return net


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    """By name: the net, the engine's commands, and whether its results are right."""
    nets = {name: built(describe) for name, describe in EXPANDED.items()}
    nets |= {name: built(describe) for name, (_, describe) in BUGS.items()}
    nets |= {seed: random_net(random.Random(seed)) for seed in range(200)}
    folder, jobs = tmp_path_factory.mktemp("nets"), []
    for number, net in enumerate(nets.values()):
        source, model = folder / f"{number}.json", folder / f"{number}.mnn"
        source.write_text(json.dumps(net.json()))
        inputs = {f"t{index}": net.values[index].array for index in net.inputs}
        jobs += [Convert(source, model), Run(model, inputs, tuple(f"t{index}" for index in net.outputs))]
    done = perform(jobs)
    commands = engine_commands([(model, {}) for model in done[::2]])
    right = [
        all(np.allclose(results[f"t{index}"], net.values[index].array, atol=1e-3) for index in net.outputs)
        for net, results in zip(nets.values(), done[1::2], strict=True)
    ]
    return dict(zip(nets, zip(nets.values(), commands, right, strict=True), strict=True))


@pytest.mark.parametrize("name", [*EXPANDED, *BUGS])
def test_commands_are_the_engines(engine, name):
    net, commands, _ = engine[name]
    plan = net.plan()
    assert planned_commands(plan) == commands
    assert bool(plan.approximate) == (name == "reversing an early axis")


def test_random_moves_fuse_as_in_the_engine(engine):
    for net, commands, _ in (case for seed, case in engine.items() if isinstance(seed, int)):
        assert planned_commands(net.plan()) == commands


@pytest.mark.parametrize("name", BUGS)
def test_a_warning_comes_exactly_where_the_engine_is_wrong(engine, name):
    (words, _), (net, _, right) = BUGS[name], engine[name]
    assert right == (words is None)
    for pack in (4, 8, 16):
        assert [words in warning for warning in warnings_of(net.plan(pack=pack))] == ([] if right else [True])


def test_the_samples_commands_are_the_engines():
    jobs = [Job.open(Path(samples.__file__).with_name(name)) for name in SAMPLES]
    shapes = [{job.model.tensors[i].name: value.shape for i, value in job.feed.values.items()} for job in jobs]
    reported = engine_commands([(job.model.path, given) for job, given in zip(jobs, shapes, strict=True)])
    assert [planned_commands(make_plan(job.model, job.shapes())) for job in jobs] == reported
