import random
import tracemalloc

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from runtime.errors import FileError, OpscopeError, RunError
from runtime.graph.shapes import infer
from runtime.load import load
from runtime.value import Layout
from tests.oracles.onnx import make_graph, make_model, node, noise, opened, run_opscope, save

X, WEIGHT = noise(2, 96), noise(96, 64)


def product(**options):
    return make_model([node("MatMul", "x w", "y", **options)], {"x": X}, "y", {"w": WEIGHT})


def result(model):
    return run_opscope(model, {"x": X})["y"].array


def test_large_weights_stay_in_the_mapped_file(tmp_path):
    arrays = {name: noise(1000, 1000, seed=seed) for seed, name in enumerate(["stored", "constant", "inner"])}
    branch = make_graph([], "", "inner", {"inner": arrays["inner"]})
    nodes = [
        node("Constant", "", "constant", value=numpy_helper.from_array(arrays["constant"])),
        node("If", "c", "y", then_branch=branch, else_branch=make_graph([], "", "stored")),
    ]
    path = save(make_model(nodes, {"c": np.True_}, "y", {"stored": arrays["stored"]}), tmp_path / "m.onnx")
    tracemalloc.start()
    model = load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < arrays["stored"].nbytes / 2
    for name, array in arrays.items():
        np.testing.assert_array_equal(model.tensors[model.find_tensor(name)].data.array(), array)


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize(
    "dtype", [np.bool_, np.int8, np.uint64, np.float16, np.float64, ml_dtypes.bfloat16, ml_dtypes.int4, ml_dtypes.uint2]
)
def test_a_constant_of_each_type_in_either_encoding(dtype, raw):
    array = np.array([-1 if dtype in (np.int8, ml_dtypes.int4) else 1, 0, 3]).astype(dtype)
    proto = numpy_helper.from_array(array)
    proto = proto if raw else helper.make_tensor("", proto.data_type, [3], array)
    model = opened(make_model([node("Constant", "", "y", value=proto)], {}, "y"))
    assert model.ops[0].declares
    assert (model.tensors[0].dtype, model.tensors[0].data.array().tolist()) == (array.dtype, array.tolist())


@pytest.mark.parametrize("places", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_initializer(places):
    proto = make_model([node("Neg", "w", "y")], {}, "y")
    parts = numpy_helper.from_array(np.float32([7, 8]), "w"), numpy_helper.from_array(np.int64(places))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    assert run_opscope(opened(proto), {})["y"].array.tolist() == [[0, -7, 0], [0, 0, -8]]


def test_an_input_with_an_initializer_is_a_constant():
    model = opened(make_model([node("MatMul", "x w", "y")], {"w": WEIGHT, "x": X}, "y", {"w": WEIGHT}))
    assert [model.labels[index] for index in model.inputs] == ["x"]


def test_free_dimensions():
    model = opened(make_model([node("Relu", "x", "y")], {"x": (np.float32, ["batch", -1, None, "?", 3])}, "y"))
    assert model.tensors[0].shape == (None, None, None, None, 3)
    assert model.tensors[0].dim_names == ("batch", None, None, None, None)


def test_attributes_are_plain_and_a_tensor_among_them_is_embedded():
    fill = node("ConstantOfShape", "x", "y", name="fill", value=numpy_helper.from_array(np.int32([7])))
    nodes = [fill, node("Cast", "y", "z", to=TensorProto.FLOAT16), node("LeakyRelu", "z", "out", alpha=0.1)]
    model = opened(make_model(nodes, {"x": np.int64([2])}, "out"))
    assert [op.attrs for op in model.ops] == [{}, {"to": "FLOAT16"}, {"alpha": 0.1}]
    assert (model.tensors[-1].name, model.tensors[-1].embedded, model.ops[0].weights) == (
        "fill.value",
        True,
        {"value": 4},
    )


def test_quantised_tensors_carry_their_scales():
    nodes = [node("DequantizeLinear", "w scales", "real", axis=0), node("QuantizeLinear", "real half zero", "y")]
    constants = {
        "w": np.int8([[1, 2], [3, 4]]),
        "scales": np.float32([1, 2]),
        "half": np.float32(0.5),
        "zero": np.uint8(9),
    }
    values = run_opscope(opened(make_model(nodes, {}, "y", constants)), {})
    assert values["y"].array.tolist() == [[11, 13], [21, 25]]
    assert values["w"].real.tolist() == values["y"].real.tolist() == [[1, 2], [6, 8]]


def test_an_image_that_is_turned_to_channels_first_is_nhwc():
    nodes = [node("Add", "x x", "twice"), node("Transpose", "twice", "y", perm=[0, 3, 1, 2])]
    image = noise(1, 8, 8, 3)
    values = run_opscope(opened(make_model(nodes, {"x": image}, "y")), {"x": image})
    assert [values[name].layout for name in ("x", "twice", "y")] == [Layout.NHWC, Layout.NHWC, Layout.NCHW]


def external(folder, location="weights.bin"):
    proto = product()
    onnx.save(proto, folder / "m.onnx", save_as_external_data=True, location="weights.bin")
    proto.graph.initializer[0].external_data[0].value = location
    return save(proto, folder / "m.onnx")


def test_external_data(tmp_path):
    np.testing.assert_allclose(result(load(external(tmp_path))), X @ WEIGHT, atol=1e-5)


@pytest.mark.parametrize(("location", "cause"), [("gone.bin", "cannot be read"), ("../weights.bin", "lies outside")])
def test_a_model_opens_without_its_external_data(tmp_path, location, cause):
    model = load(external(tmp_path, location))
    assert cause in model.notes[0]
    assert infer(model)[model.find_tensor("y")].shape == (2, 64)
    with pytest.raises(RunError, match=cause):
        result(model)


@pytest.mark.parametrize(
    ("op", "problem"),
    [
        (node("Relu", "x", "y", slope=2), "the attribute 'slope' of Relu"),
        (node("Add", "x x", "y", broadcast=1), "the attribute 'broadcast'"),
        (node("vendor.Relu", "x", "y"), "does not support vendor.Relu"),
        (node("Bernoulli", "x", "y"), "does not support Bernoulli"),
    ],
)
def test_an_op_that_cannot_run_still_opens(op, problem):
    model = opened(make_model([op], {"x": X}, "y"))
    assert not model.ops[0].supported
    with pytest.raises(RunError, match=problem):
        result(model)


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([node("Relu", "ghost", "y")], "'ghost', which nothing defines"),
        ([node("Relu", "x", "y"), node("Neg", "x", "y")], "defines tensor 'y' twice"),
        ([node("Relu", "z", "y"), node("Neg", "y", "z")], "cycle"),
    ],
)
def test_a_graph_that_makes_no_sense(nodes, cause):
    with pytest.raises(FileError, match=cause):
        opened(make_model(nodes, {"x": X}, "y"))


def test_ops_out_of_order_are_sorted():
    model = opened(make_model([node("Neg", "z", "y"), node("Abs", "x", "z")], {"x": X}, "y"))
    np.testing.assert_array_equal(result(model), -abs(X))


def test_a_cut_or_altered_file_gives_a_result_or_a_message(tmp_path):
    whole, rng, refused = product(name="product").SerializeToString(), random.Random(0), 0
    for trial in range(200):
        data = bytearray(whole[: rng.randrange(len(whole))] if trial % 8 == 0 else whole)
        data[rng.randrange(-60, 60)] = rng.randrange(256)
        (path := tmp_path / f"{trial}.onnx").write_bytes(data)
        try:
            result(load(path))
        except (OpscopeError, KeyError) as error:
            assert isinstance(error, OpscopeError) or error.args == ("y",)  # the output's name may be what changed
            refused += 1
    assert 25 < refused < 200
