"""Each known bug is reported where the engine is wrong, and not just across the boundary of its condition."""

import random
from pathlib import Path

import numpy as np
import pytest

import samples
from inspector.job import Job
from runtime.execute import run
from runtime.formats.mnn import FORMAT
from runtime.load import load
from runtime.value import Value
from tests.runtime.formats.mnn.nets import Given, engine_fixture, nhwc, normal, numbers, op, packed, plain
from tests.runtime.plan.nets import Net


def attention(*mask, batch=1, queries=4, keys=4, width=8, **attrs):
    operands = plain(batch, queries, 2, 8), plain(batch, keys, 2, 8, seed=1), plain(batch, keys, 2, width, seed=2)
    return op("Attention", *operands, *mask, AttentionParam={"kv_cache": False, **attrs})


def patches(kernel, dilation):
    return op("Im2Col", plain(1, 2, 7, 3), Convolution2D={"common": {"kernelY": kernel, "dilateY": dilation}})


def scatter(indices, *shape):
    return op("ScatterNd", indices, plain(*np.shape(indices)[:-1], *shape[np.shape(indices)[-1] :]), shape)


def average(size, kernel, stride, count="INCLUDE_PADDING"):
    window = {"kernelX": kernel, "kernelY": 1, "strideX": stride, "strideY": 1, "padType": "SAME"}
    return op("Pooling", packed(1, 2, 2, size), Pool={"type": "AVEPOOL", "countType": count, **window})


def norm(x, *axes, default_format="NCHW", **weights):
    return op("LayerNorm", x, LayerNorm={"axis": axes, "epsilon": 1e-5, **weights}, default_format=default_format)


def cubic(size, ctm, coefficient=-0.75):
    table = {"outputWidth": size, "outputHeight": size, "resizeType": 3, "ctm": ctm, "cubicCoeffA": coefficient}
    return op("Interp", packed(1, 2, 4, 4), Interp=table)


def to_nchw(x):
    return op("ConvertTensor", x, TensorConvertInfo={"source": "NHWC", "dest": "NCHW"})


def given(*contents):
    return Given(np.float32([contents]))


# Each has words of its message, or None for a near miss.
CASES = {
    "a full mask": (None, attention(plain(1, 1, 4, 4))),
    "a padding mask": ("does not broadcast", attention(plain(1, 1, 1, 4))),
    "a padding mask for one query": (None, attention(plain(1, 1, 1, 1), queries=1, keys=1)),
    "a mask for each head": ("first head", attention(plain(1, 2, 4, 4))),
    "the same mask for each head": (None, attention(Given(np.tile(normal(4, 4), (1, 2, 1, 1))))),
    "a mask of integers": ("hides nothing", attention(Given(np.tri(4, dtype=int)))),
    "a mask of ones": (None, attention(Given(np.ones((4, 4), int)))),
    "a lone zero for a mask": (None, attention(Given(np.float32(0)))),
    "a lone one for a mask": ("single number", attention(Given(np.float32(1)))),
    "no mask": (None, attention()),
    "a Dropout": ("no kernel", op("Dropout", plain(2, 3), 0.5, 0)),
    "a batch": ("first item", attention(plain(4, 4), batch=2)),
    "more keys than queries": ("6 keys for 4 queries", attention(plain(4, 6), keys=6)),
    "narrow values": ("as wide as the keys", attention(plain(4, 4), width=4)),
    "another scale": ("attnScale", attention(plain(4, 4), attnScale=1)),
    "the usual scale": (None, attention(plain(4, 4), attnScale=8**-0.5)),
    "dilated patches": ("Conv3d", patches(3, 2)),
    "dense patches": (None, patches(3, 1)),
    "a dilated kernel of one": (None, patches(1, 2)),
    "GatherND from the end": ("negative index", op("GatherND", plain(3, 4, 2), [[1, -1]])),
    "GatherND from the start": (None, op("GatherND", plain(3, 4, 2), [[1, 0]])),
    "a few rows from the end": ("negative index", op("GatherV2", plain(5, 2), [-1])),
    "many rows from the end": ("negative index", op("GatherV2", plain(5, 2), Given(np.array([0, -1, 2])))),
    "elements from the end": ("negative index", op("GatherElements", plain(3, 2), [[0, -1]], 0)),
    "elements from the start": (None, op("GatherElements", plain(3, 2), [[0, 2]], 0)),
    "writing elements from the end": (
        "negative index",
        op("ScatterElements", plain(3, 2), [[0, -1]], plain(1, 2), 0, BinaryOp={"opType": "ADD"}),
    ),
    "scattering from the end": ("negative index", scatter([[-1]], 3, 2)),
    "scattering rows": (None, scatter([[1], [2]], 3, 2)),
    "scattering rows of a cube": ("1 elements in place of 2", scatter([[1, 1], [2, 0]], 3, 4, 2)),
    "scattering rows with nested indices": (None, scatter([[[1, 1], [2, 0]]], 3, 4, 2)),
    "scattering one element": (None, op("ScatterNd", [1], plain(1), [4])),
    "uneven SAME padding": ("uneven SAME", average(9, 4, 3)),
    "even SAME padding": (None, average(9, 3, 2)),
    "SAME padding that is not counted": (None, average(9, 4, 3, "EXCLUDE_PADDING")),
    "gamma alone": ("ignores this gamma", norm(plain(2, 8), -1, gamma=numbers(8))),
    "beta alone": ("ignores this beta", norm(plain(2, 8), -1, beta=numbers(8))),
    "gamma and beta": (None, norm(plain(2, 8), -1, gamma=numbers(8), beta=numbers(8))),
    "a packed norm over the width": ("over its channels", norm(packed(3, 8, 1, 1), -1)),
    "a packed norm over all": (None, norm(packed(3, 8, 1, 1), 1, 2, 3)),
    "a packed norm of an image": ("first pixel", norm(packed(2, 8, 2, 2), -1, default_format="NC4HW4")),
    "a packed norm of tokens": (None, norm(packed(2, 8, 1, 1), -1, default_format="NC4HW4")),
    "a packed norm of a middle axis": (None, norm(packed(2, 3, 8), 1)),
    "from NHWC at rank 3": ("not the data", to_nchw(nhwc(2, 3, 4))),
    "one channel from NHWC": (None, to_nchw(nhwc(2, 3, 1))),
    "from NHWC at rank 4": (None, to_nchw(nhwc(2, 3, 4, 2))),
    "another cubic coefficient": ("cubicCoeffA", cubic(8, "Asymmetric", -0.5)),
    "cubic enlarging": ("first rows", cubic(8, "PytorchHalfPixels")),
    "cubic shrinking": (None, cubic(3, "HalfPixels")),
    "cubic from the corners": (None, cubic(8, "AlignCorners")),
}
CLAMPS = {
    "exp overflows": ("6e37", op("UnaryOp", given(1, 89), UnaryOp={"opType": "EXP"})),
    "exp is large": (None, op("UnaryOp", given(1, 86), UnaryOp={"opType": "EXP"})),
    "ReLU of NaN": ("NaN", op("ReLU", given(np.nan, 1), Relu={})),
    "ReLU6 of NaN": ("NaN", op("ReLU6", given(np.nan, 1), Relu6={})),
    "ReLU of Inf": (None, op("ReLU", given(np.inf, -1), Relu={})),
    "a row that is all masked": ("-Inf", op("Softmax", given(-np.inf, -np.inf), Axis={"axis": 1})),
    "a row that is partly masked": (None, op("Softmax", given(-np.inf, 0), Axis={"axis": 1})),
}


def random_padding(seed):
    rng = random.Random(seed)
    shape = [rng.choice((1, 3, 4)) for _ in range(rng.randint(1, 3))]
    amounts = (0, 0, -1) if seed % 2 else (0, 0, -1, 1, 2)
    return op("Padding", plain(*shape), [rng.choice(amounts) * (size > 1) for size in shape for _ in range(2)])


PADDINGS = {seed: random_padding(seed) for seed in range(60)}
engine = engine_fixture({name: net for name, (_, net) in (CASES | CLAMPS).items()} | PADDINGS)


def outcome(path, inputs, results):
    """The bugs that are reported, and whether the engine is right."""
    model = load(path)
    values = run(model, {model.find_tensor(name): Value.of(array) for name, array in inputs.items()})
    want, got = values[model.outputs[0]].array, results and next(iter(results.values()))
    right = got is not None and want.shape == got.shape and np.allclose(got, want, 1e-4, 1e-4, equal_nan=True)
    bugs = FORMAT.engine_bugs(model, values)
    assert all(bug.op == model.producer[model.outputs[0]] for bug in bugs)
    return bugs, right


@pytest.mark.parametrize("name", CASES | CLAMPS)
def test_a_bug_is_reported_exactly_where_the_engine_is_wrong(engine, name):
    words, _ = (CASES | CLAMPS)[name]
    bugs, right = outcome(*engine[name])
    assert right == (words is None)
    assert [(words in bug.message, bug.harmless) for bug in bugs] == ([] if right else [(True, name in CLAMPS)])


def test_negative_padding_is_reported_exactly_where_the_engine_is_wrong(engine):
    outcomes = {seed: outcome(*engine[seed]) for seed in PADDINGS}
    assert [seed for seed, (bugs, right) in outcomes.items() if bool(bugs) == right] == []
    assert {right for _, right in outcomes.values()} == {False, True}


def test_shapes_alone_show_a_bug_that_needs_no_contents(engine):
    def from_shapes(name):
        job = Job.open(engine[name][0])
        return FORMAT.engine_bugs(job.model, {index: value.without_data() for index, value in job.shapes().items()})

    assert len(from_shapes("a padding mask")) == 1
    assert from_shapes("ReLU of NaN") == []


def test_a_planning_bug_belongs_to_the_op_that_moves_and_not_to_its_reader():
    net = Net()
    sliced = net.slice(net.reshape(net.op("Concat", net.input(4, 6), net.input(4, 6), axis=1), 48), 0, 3, 39)
    net.negate(sliced)
    assert [bug.op for bug in FORMAT.engine_bugs(net.model(), net.values)] == [net.model().producer[sliced]]


def test_an_op_that_no_output_depends_on_is_not_reported():
    net = Net()
    x = net.input(5, 3)
    gathered, negated = net.op("GatherV2", x, net.const([-1])), net.negate(x)
    assert [len(FORMAT.engine_bugs(net.model(output), net.values)) for output in (gathered, negated)] == [1, 0]


@pytest.mark.parametrize(("channels", "condition"), [(3, None), (4, "packed by 8 (ARM in float16, or AVX2) or 16")])
def test_a_bug_that_depends_on_the_pack_says_so(channels, condition):
    net = Net()
    sigmoid = net.op("UnaryOp", net.convert(net.input(1, channels, 2, 2), "NC4HW4"), opType="SIGMOID")
    net.negate(net.pad(sigmoid, [[0, 0], [0, 3], [0, 0], [0, 0]]))
    (bug,) = FORMAT.engine_bugs(net.model(), net.values)
    assert condition in bug.message if condition else "only when" not in bug.message


@pytest.mark.parametrize("name", ["shapes.mnn", "shapes_int8.mnn", "transformer.mnn"])
def test_the_samples_have_none(name):
    job = Job.open(Path(samples.__file__).with_name(name))
    assert FORMAT.engine_bugs(job.model, job.shapes()) == []
