"""Models as MNN's converter really writes them, dynamic and static, against the engine."""

import numpy as np
import onnx
import pytest

from runtime.load import load
from tests.oracles import mnn as engine
from tests.runtime.formats.mnn.nets import assert_close, assert_matches, computed, normal

# Each graph has the inputs x and perhaps i, the output y, and random weights of the shapes beside it.
GRAPHS = {
    "cnn": (
        """(float[2, 4, 9, 8] x) => (float y) <float[4] scales = {1, 1, 1.5, 2}, int64[2] parts = {2, 4}> {
            a = Conv <pads = [1, 0, 1, 2], strides = [2, 1]> (x, w, b)
            c = MaxPool <kernel_shape = [3, 2], strides = [1, 1], pads = [1, 0, 1, 1]> (a)
            d, e = Split <axis = 1> (c, parts)
            f = Concat <axis = 1> (e, d)
            g = Resize <mode = "linear"> (f, , scales)
            h = AveragePool <kernel_shape = [2, 2], strides = [1, 1], pads = [1, 1, 0, 0], count_include_pad = 1> (g)
            j = InstanceNormalization (h, b, b)
            k = Transpose <perm = [0, 2, 3, 1]> (j)
            y = Mul (k, b)
        }""",
        {"w": (6, 4, 3, 3), "b": (6,)},
    ),
    "lines": (
        """(float[2, 4, 19] x) => (float y) {
            a = Conv <pads = [2, 1], dilations = [2]> (x, w)
            c = MaxPool <kernel_shape = [3], strides = [2]> (a)
            y = ConvTranspose <strides = [2]> (c, w)
        }""",
        {"w": (6, 4, 3)},
    ),
    "nearest": (
        """(float[1, 2, 5, 6] x) => (float y) <int64[4] sizes = {1, 2, 15, 14}> {
            y = Resize <mode = "nearest", coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">
                (x, , , sizes)
        }""",
        {},
    ),
    "volume": (
        """(float[1, 2, 2, 3, 4] x) => (float y) <float[5] scales = {1, 1, 2, 2, 2}> {
            y = Resize <mode = "nearest", coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">
                (x, , scales)
        }""",
        {},
    ),
    "transformer": (
        """(float[2, 3, 8] x, int32[2, 3] i) => (float y) {
            e = Gather (table, i)
            s = Add (x, e)
            n = LayerNormalization (s, g, g)
            q = MatMul (n, w)
            k = Transpose <perm = [0, 2, 1]> (s)
            a = MatMul (q, k)
            p = Softmax (a)
            y = MatMul (p, n)
        }""",
        {"table": (5, 8), "g": (8,), "w": (8, 8)},
    ),
    "scatter": (
        """(float[2, 3] x, int32[2, 3] i) => (float y) {
            s = ScatterElements <axis = 1> (target, i, x)
            y = GatherElements <axis = 1> (s, i)
        }""",
        {"target": (2, 5)},
    ),
    "running total": ("(float[2, 5, 3] x) => (float y) <int64 axis = {1}> { y = CumSum (x, axis) }", {}),
    "lstm": (
        """(float[5, 2, 3] x) => (float y) {
            y, h, c = LSTM <hidden_size = 4, direction = "bidirectional"> (x, w, r, b)
        }""",
        {"w": (2, 16, 3), "r": (2, 16, 4), "b": (2, 32)},
    ),
}
GRAPHS["reduction without its axis"] = (
    "(float[2, 5, 14] x) => (float y) { y = ReduceMax <axes = [1], keepdims = 0> (x) }",
    {},
)
FORMS = {"dynamic": (), "static": ("--saveStaticModel", "--useOriginRNNImpl")}
CASES = [(name, form) for name in GRAPHS for form in FORMS]


def source(name, path):
    text, weights = GRAPHS[name]
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> g {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(normal(*shape), key) for key, shape in weights.items())
    model.graph.output[0].type.tensor_type.ClearField("shape")
    onnx.save(model, path)
    shapes = {each.name: [axis.dim_value for axis in each.type.tensor_type.shape.dim] for each in model.graph.input}
    return {
        key: normal(*shape, seed=3) if key == "x" else np.int32([[4, 0, 2], [1, 3, 0]]) for key, shape in shapes.items()
    }


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    folder, jobs = tmp_path_factory.mktemp("mnn"), []
    for name, form in CASES:
        original, path = folder / f"{name}.onnx", folder / f"{name}.{form}.mnn"
        jobs += [engine.Convert(original, path, FORMS[form]), engine.Run(path, source(name, original), ("y",))]
    results = zip(CASES, jobs[1::2], engine.perform(jobs)[1::2], strict=True)
    return {case: (job.model, job.inputs, result) for case, job, result in results}


@pytest.mark.parametrize("name", GRAPHS)
def test_matches_the_engine(converted, name):
    assert_matches(*converted[name, "dynamic"])


@pytest.mark.parametrize("name", GRAPHS)
def test_the_static_form_computes_the_same(converted, name):
    """The engine itself fails on several of these. The converter can also leave an axis of size 1 behind."""
    path, inputs, _ = converted[name, "static"]
    assert_close(computed(path, inputs)["y"].array.squeeze(), converted[name, "dynamic"][2]["y"].squeeze())


def test_a_static_result_has_the_shape_that_the_file_stores(converted):
    assert_matches(*converted["reduction without its axis", "static"])


def test_only_a_static_model_says_that_it_is_one(converted):
    notes = {form: " ".join(load(converted["lstm", form][0]).notes) for form in ("static", "dynamic")}
    assert "right only for the stored input shapes" in notes["static"]
    assert not notes["dynamic"]


def test_static_models_hold_every_kind_of_lowered_command(converted):
    ops = [op for name in GRAPHS for op in load(converted[name, "static"][0]).ops]
    commands = {command["type"] for op in ops for command in op.attrs.get("commands", ())}
    assert commands == {"Copy", "UnaryOp", "BinaryOp", "MatMul"}
    assert all(len(op.attrs["regions"]) == len(op.inputs) > 0 for op in ops if op.type == "Raster")


def test_an_lstm_becomes_a_loop_with_its_own_subgraph(converted):
    model = load(converted["lstm", "dynamic"][0])
    assert sorted(graph for op in model.ops for graph in op.subgraphs) == [1, 2]
