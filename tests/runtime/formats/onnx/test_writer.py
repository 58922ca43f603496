import random
from dataclasses import replace

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from inspector.cut.parts import Cutter
from runtime.errors import Unsupported
from runtime.formats.onnx import FORMAT
from runtime.load import load
from runtime.weight import Weight
from tests.oracles.onnx import make_graph, make_model, node, noise, opened, run_onnxruntime, run_opscope

INPUTS = {"secret_x": noise(1, 4, 6, 6)}


def network():
    nodes = [
        node("DequantizeLinear", "secret_codes step", "weight"),
        node("Conv", "secret_x weight", "a", pads=[1, 1, 1, 1]),
        node("LeakyRelu", "a", "b", alpha=0.1),
        node("Split", "b", "c d", axis=1, num_outputs=2),
        node("Constant", "", "scales", value_floats=[1.0, 1.0, 2.0, 2.0]),
        node("Resize", "c _ scales", "e", mode="linear"),
        node("Shape", "d", "f"),
        node("ConstantOfShape", "f", "g", value=numpy_helper.from_array(np.int32([3]))),
        node("Cast", "g", "h", to=TensorProto.FLOAT),
        node("MaxPool", "e", "i", kernel_shape=[2, 2], strides=[2, 2]),
        node("Sum", "i h d", "j"),
        node("com.microsoft.FusedMatMul", "j secret_matrix", "y", alpha=2.0),
    ]
    for index, each in enumerate(nodes):
        each.name, each.doc_string = f"secret_op{index}", "private"
        each.metadata_props.add(key="pkg.torch.onnx.stack_trace", value='File "private.py", line 3')
    constants = {"secret_codes": (noise(4, 4, 3, 3) * 2).astype(ml_dtypes.int4), "step": np.float32(0.1)}
    model = make_model(nodes, INPUTS, "y", constants | {"secret_matrix": noise(6, 300)}, opset=21)
    model.metadata_props.add(key="author", value="private")
    return model


def cut_of(model, values, ops, **options):
    """Some consecutive ops. Their results are all outputs."""
    written = [tensor for index in ops for tensor in model.ops[index].writes]
    by_index = {model.find_tensor(label): value for label, value in values.items()}
    return Cutter(model).within(ops, written).as_cut(by_index, **options)


def results_of(data, cut):
    proto = onnx.load_from_string(data)
    onnx.checker.check_model(proto)
    inputs = {info.name: value.array for info, value in zip(proto.graph.input, cut.inputs.values(), strict=True)}
    results = run_onnxruntime(proto, inputs)
    return [results[info.name] for info in proto.graph.output]


@pytest.mark.parametrize("external", [False, True])
def test_random_cuts_match_the_full_run_in_onnxruntime(tmp_path, external):
    onnx.save(network(), tmp_path / "m.onnx", save_as_external_data=external, size_threshold=0)
    model, rng = load(tmp_path / "m.onnx"), random.Random(external)
    values = run_opscope(model, INPUTS)
    for _ in range(20):
        start, stop = sorted(rng.sample(range(len(model.ops) + 1), 2))
        cut = cut_of(model, values, range(start, stop), anonymous=rng.random() < 0.5)
        for got, want in zip(results_of(FORMAT.write_cut(model, cut), cut), cut.outputs.values(), strict=True):
            np.testing.assert_allclose(got, want.array, atol=1e-4, strict=True)


def test_a_cut_holds_nothing_that_it_does_not_need():
    model = opened(network())
    cut = cut_of(model, run_opscope(model, INPUTS), range(3))
    data = FORMAT.write_cut(model, cut)
    assert len(data) < 1000
    assert b"secret_op1" in data
    assert not any(word in data for word in (b"private", b"secret_matrix", b"secret_op3", b"microsoft"))
    assert b"secret" not in FORMAT.write_cut(model, replace(cut, anonymous=True))


def test_constants_are_replaced_wherever_they_are_stored():
    model, matrix = opened(network()), noise(6, 300, seed=1)
    values = run_opscope(model, INPUTS)
    cut = cut_of(model, values, [11], constants={model.find_tensor("secret_matrix"): matrix})
    np.testing.assert_allclose(
        results_of(FORMAT.write_cut(model, cut), cut)[0], 2 * values["j"].array @ matrix, atol=1e-4
    )
    constants = {model.find_tensor("scales"): np.ones(4), model.ops[7].weights["value"]: np.int32([9])}
    cut = cut_of(model, values, [4, 7], constants=constants)
    assert [set(array.flat) for array in results_of(FORMAT.write_cut(model, cut), cut)] == [{1}, {9}]


def test_a_subgraph_is_refused():
    branch, inputs = make_graph([node("Neg", "x", "n")], "", "n"), {"c": np.True_, "x": noise(2)}
    model = opened(make_model([node("If", "c", "y", then_branch=branch, else_branch=branch)], inputs, "y"))
    with pytest.raises(Unsupported, match="#0 If has a subgraph"):
        FORMAT.write_cut(model, cut_of(model, run_opscope(model, inputs), [0]))


def test_weights_past_the_limit_of_protobuf_are_refused_before_they_are_read():
    model = opened(network())
    cut, index = cut_of(model, run_opscope(model, INPUTS), [11]), model.find_tensor("secret_matrix")
    vast = replace(model.tensors[index], data=Weight((1 << 14, 1 << 15), np.dtype(np.float32), pytest.fail, 1 << 31))
    with pytest.raises(Unsupported, match="2 GB"):
        FORMAT.write_cut(replace(model, tensors=(*model.tensors[:index], vast, *model.tensors[index + 1 :])), cut)


def test_an_empty_list_keeps_its_type():
    sample = node("RandomNormal", "", "y")
    sample.attribute.add(name="shape", type=onnx.AttributeProto.INTS)
    model = opened(make_model([sample], {}, "y"))
    cut = cut_of(model, run_opscope(model, {}), [0])
    assert results_of(FORMAT.write_cut(model, cut), cut)[0].shape == ()
