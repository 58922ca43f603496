"""Every way in which a file stores its weights."""

import shutil
import tracemalloc

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime.errors import FileError, RunError
from runtime.formats.mnn import compressed
from runtime.graph.shapes import infer
from runtime.load import load
from tests.oracles import mnn as engine
from tests.runtime.formats.mnn.nets import (
    Net,
    assert_matches,
    computed,
    engine_fixture,
    normal,
    numbers,
    op,
    packed,
)

SOURCE = """<ir_version: 8, opset_import: ["" : 17]> g (float[1, 64, 5, 5] x) => (float[1, 44, 5, 5] y) {
    a = Conv (x, w, b)
    c = Conv <group = 44, pads = [1, 1, 1, 1]> (a, d)
    e = Add (c, offsets)
    y = LayerNormalization (e, g, g)
}"""
WEIGHTS = {"w": (44, 64, 1, 1), "b": (44,), "d": (44, 1, 3, 3), "offsets": (1, 44, 5, 5), "g": (5,)}
INPUTS = {"x": normal(1, 64, 5, 5, seed=1)}
FLAGS = {
    "": "",
    "float16": "--fp16",
    **{f"{bits}-bit asymmetric, 64 to a scale": f"--weightQuantBits {bits}" for bits in range(2, 9)},
    "4-bit symmetric, 32 to a scale": "--weightQuantBits 4 --weightQuantAsymmetric=0 --weightQuantBlock 32",
}
CASES = [(encoding, external) for encoding in FLAGS for external in ("", "--saveExternalData")]


def bit_packed(integers, bits):
    return np.packbits(np.unpackbits(np.uint8(integers)[:, None], axis=1)[:, 8 - bits :])


def signed(*parts):
    return np.frombuffer(b"".join(map(bytes, parts)), np.int8).tolist()


def conv(quantised, net=None, x=None):
    net, common = net or Net(), {"outputCount": 4, "inputCount": 6}
    table = {"common": common, "bias": numbers(4), "quanParameter": {"quantScale": 1, **quantised}}
    net.add("Convolution", x or packed(1, 6, 3, 3), Convolution2D=table)
    return net


def sparse(**fields):
    header, steps = [2, 4, 0, 6, 0, 5, 0, 0, 0, 3], bit_packed([1, 7, 2, 6, 7], 3)
    return conv(
        {"type": 2, "buffer": signed(header, steps, [4, 254, 255, 0, 1], bit_packed([0, 3, 1, 3, 0], 2)), **fields}
    )


def in_int8():
    """A float ReLU6 between two ops that run in int8."""
    net = Net()
    x = net.grid(net.tensor(packed(1, 6, 3, 3)), 0.05, 3)
    conv(
        {
            "type": 1,
            "buffer": signed([2, 4, 0, 6, 0, 0], np.arange(-128, 128, dtype=np.int8), BYTES),
            "alpha": [0.01] * 4,
            "has_scaleInt": True,
        },
        net,
        x,
    )
    y = net.grid(net.outputs[0], 0.1, -5)
    clipped = net.grid(net.add("ReLU6", y, Relu6={"minValue": -1.03, "maxValue": 1.01}), 0.3)
    net.outputs = [
        net.add("TanH", clipped),
        net.grid(net.add("BinaryOp", y, clipped, BinaryOp={"opType": "ADD"}), 0.13, 7),
    ]
    return net


BYTES = np.random.default_rng(0).integers(0, 256, 24, np.uint8)
NETS = {
    "plain int8": conv({"type": 4, "buffer": signed(BYTES), "alpha": numbers(4), "quantScale": 0.5}),
    "quantised input": conv(
        {"type": 4, "buffer": signed(BYTES), "alpha": numbers(4), "has_scaleInt": True}
        | {"quantScale": 80, "aMin": -100, "aMaxOrBits": 120}
    ),
    "legacy int8": conv({"type": 4, "buffer": signed(BYTES), "alpha": numbers(8), "quantScale": 0}),
    "a table of three": conv(
        {"type": 1, "buffer": signed([1, 24, 0, 3, 7, 250, 1], bit_packed(BYTES % 3, 2)), "alpha": numbers(4)}
    ),
    "wide dims and half scales": conv(
        {
            "type": 1,
            "shapeInt32": True,
            "buffer": signed([1, 24, 0, 0, 0, 2, 255, 1], bit_packed(BYTES % 2, 1)),
            "scaleStorage": "FP16",
            "alphaFp16": np.float16(normal(4)).view(np.uint16).tolist(),
        }
    ),
    "sparse": sparse(alpha=numbers(4)),
    "sparse asymmetric": sparse(alpha=[-0.5, 0.25, -0.4, 0.3] * 2, readType=4, aMin=-2),
    "full int8": in_int8(),
}

built = engine_fixture(NETS)


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    folder, model, jobs = tmp_path_factory.mktemp("mnn"), onnx.parser.parse_model(SOURCE), []
    model.graph.initializer.extend(onnx.numpy_helper.from_array(normal(*shape), key) for key, shape in WEIGHTS.items())
    onnx.save(model, folder / "source.onnx")
    for number, (encoding, external) in enumerate(CASES):
        path, flags = folder / f"{number}.mnn", f"{FLAGS[encoding]} {external}".split()
        jobs += [engine.Convert(folder / "source.onnx", path, flags), engine.Run(path, INPUTS, ("y",))]
    results = zip(CASES, jobs[1::2], engine.perform(jobs)[1::2], strict=True)
    return {case: (job.model, job.inputs, result) for case, job, result in results}


@pytest.mark.parametrize("case", CASES, ids=" ".join)
def test_converted_weights_match_the_engine(converted, case):
    assert_matches(*converted[case])
    model = load(converted[case][0])
    first = next(each for each in model.ops if each.type == "Convolution")
    assert model.tensors[first.weights["weight"]].data.encoding == case[0]


@pytest.mark.parametrize("name", NETS)
def test_other_encodings_match_the_engine(built, name):
    assert_matches(*built[name])


def test_sparse_floats_lie_at_their_positions(tmp_path):
    model = load(conv({"index": [1, 23], "alpha": [0.5, -2], "weightSize": 24}).save(tmp_path / "sparse.mnn"))
    assert model.tensors[model.ops[1].weights["weight"]].data.array().ravel().tolist() == [0, 0.5, *[0] * 21, -2]


@given(st.integers(1, 8), st.lists(st.integers(0, 255), min_size=1))
def test_unpack_undoes_packing(bits, values):
    integers = np.array(values) % (1 << bits)
    assert compressed.unpack(bit_packed(integers, bits), bits, len(values)).tolist() == integers.tolist()


def test_a_large_layer_decodes_in_little_more_than_its_own_size():
    integers = np.random.default_rng(0).integers(0, 8, 4096 * 2048, np.uint8)
    head = np.uint8([2, 0, 16, 0, 8, 8, 252, 253, 254, 255, 0, 1, 2, 3])
    fields = {"buffer": np.concatenate([head, bit_packed(integers, 3)]), "type": 1, "alpha": np.full(4096, 0.5, "f")}
    fields |= {"scaleStorage": "FP32", "index": None, "quantScale": 1, "aMin": 0}
    fields |= dict.fromkeys(["shapeInt32", "has_scaleInt", "readType"], 0)
    tracemalloc.start()
    layer = compressed.encoded(fields)
    opening = tracemalloc.get_traced_memory()[1]
    weights = layer.decode()
    decoding = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert opening < 100_000
    assert decoding < 1.15 * weights.nbytes
    assert np.array_equal(weights.ravel(), (integers - np.float32(4)) / 2)


@pytest.mark.parametrize("encoding", ["", "4-bit symmetric, 32 to a scale"])
def test_a_model_without_its_weight_file_has_shapes_and_says_why_it_cannot_run(converted, tmp_path, encoding):
    path = shutil.copy(converted[encoding, "--saveExternalData"][0], tmp_path / "alone.mnn")
    model = load(path)
    assert infer(model)[model.outputs[0]].shape == (1, 44, 5, 5)
    assert "alone.mnn.weight" in model.notes[0]
    with pytest.raises(RunError, match=r"alone\.mnn\.weight"):
        computed(path, INPUTS)


def test_a_benchmark_model_has_shapes_and_says_why_it_cannot_run(tmp_path):
    net = op("Convolution", packed(1, 3, 8, 8), Convolution2D={"common": {"outputCount": 5, "kernelX": 3}})
    net.add("Scale", net.outputs[0], Scale={"channels": 5})
    model = load(net.save(tmp_path / "benchmark.mnn"))
    assert infer(model)[model.outputs[0]].shape == (1, 5, 8, 6)
    with pytest.raises(RunError, match="saved without its weights"):
        computed(model.path, net.inputs)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"type": 1, "buffer": signed([1, 24, 0, 2, 255, 1, 0]), "alpha": numbers(4)}, "need 3 more bytes"),
        ({"type": 4, "buffer": signed(BYTES), "alpha": numbers(5)}, "5 scales do not divide its 24 weights"),
        ({"type": 3, "buffer": signed(BYTES[:10])}, "5 weights do not fit 4 outputs"),
    ],
)
def test_damaged_weights_are_refused(tmp_path, fields, cause):
    with pytest.raises(FileError, match=f"op #1 Convolution .*{cause}"):
        load(conv(fields).save(tmp_path / "damaged.mnn"))
