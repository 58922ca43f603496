"""Cuts of MNN models, run in the engine."""

import shutil

import numpy as np
import pytest

from runtime.errors import Unsupported
from runtime.execute import run
from runtime.formats.flat import root
from runtime.formats.format import Cut
from runtime.formats.mnn.schema.parameters import PARAMETERS
from runtime.formats.mnn.writer import write_cut
from runtime.formats.mnn.writer_tables import TABLES
from runtime.load import load
from runtime.value import Value
from samples import FOLDER
from tests.oracles import mnn as engine
from tests.runtime.formats.flat_cuts import cut_above, random_cut, read_back
from tests.runtime.formats.mnn.nets import Given, Net, blob, normal, numbers, packed

FLAGS = {
    "half": ("--fp16",),
    "external": ("--saveExternalData",),
    "external_4bit": ("--saveExternalData", "--weightQuantBits", "4"),
    "static": ("--saveStaticModel",),
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Each model, with every tensor of its full run."""
    folder = tmp_path_factory.mktemp("models")
    jobs = [engine.Convert(FOLDER / "shapes.onnx", folder / f"{name}.mnn", flags) for name, flags in FLAGS.items()]
    paths = dict(zip(FLAGS, engine.perform(jobs), strict=True))
    paths |= {name: FOLDER / f"{name}.mnn" for name in ("shapes_float", "shapes_int8", "transformer")}
    found = {}
    for name, path in paths.items():
        model = load(path)
        with np.load(FOLDER / f"{'shapes' if name in FLAGS else name}.input.npz") as arrays:
            feed = {model.find_tensor(key): Value.of(array) for key, array in arrays.items()}
        feed = {index: value.with_layout(model.tensors[index].layout) for index, value in feed.items()}
        found[name] = model, feed | run(model, feed)
    return found


def written(path, model, cut):
    """The engine's job for a cut, and opscope's result for it."""
    back, [result] = read_back(path, write_cut(model, cut), cut)
    feed = {back.labels[index]: value.array for index, value in zip(back.inputs, cut.inputs.values(), strict=True)}
    return engine.Run(path, feed, (back.labels[back.outputs[0]],)), result


def assert_engine_agrees(trials):
    results = engine.perform([job for job, _ in trials])
    for (job, want), got in zip(trials, results, strict=True):
        tolerance = 0.05 if "int8" in job.model.name else 1e-3
        np.testing.assert_allclose(
            got[job.outputs[0]], want, atol=tolerance * np.abs(want).max(), err_msg=job.model.name
        )


def test_random_cuts_match_the_full_run_and_hold_no_other_names(runs, tmp_path):
    trials = []
    for name, (model, values) in runs.items():
        for seed in range(6):
            cut, path = random_cut(model, values, seed), tmp_path / f"{name}_{seed}.mnn"
            trials.append(written(path, model, cut))
            np.testing.assert_allclose(trials[-1][1], next(iter(cut.outputs.values())).array, rtol=1e-5, atol=1e-6)
            ops = [] if cut.anonymous else [model.ops[index] for index in cut.ops]
            used = {op.name for op in ops} | {model.labels[index] for op in ops for index in (*op.reads, *op.writes)}
            others = {name for name in model.labels if len(name) > 6 and not any(name in each for each in used)}
            assert [name for name in others if name.encode() in path.read_bytes()] == []
    assert_engine_agrees(trials)


def test_new_constants_replace_every_weight(runs, tmp_path):
    trials = []
    for name in ("shapes_float", "half", "external", "external_4bit", "transformer"):
        model, values = runs[name]
        old = {each.index: each.data.array() for each in model.tensors if each.data and each.dtype.kind == "f"}
        new = {
            index: (normal(*array.shape, seed=index) / 8).astype(np.float16).astype(np.float32)
            for index, array in old.items()
        }
        cut, path = cut_above(model, values, model.outputs[:1], len(model.ops), constants=new), tmp_path / f"{name}.mnn"
        trials.append(written(path, model, cut))
        stored = [each for each in load(path).tensors if each.data and each.dtype.kind == "f"]
        assert len(stored) > 5
        for tensor in stored:
            np.testing.assert_array_equal(tensor.data.array(), new[model.find_tensor(tensor.name)])
    assert_engine_agrees(trials)


def test_a_new_packed_constant_and_new_lists(tmp_path):
    net = Net()
    stored = blob(np.zeros((2, 8, 2, 2)), "NC4HW4") | {"dims": [2, 6, 2, 2]}
    total = net.add("Eltwise", packed(2, 6, 2, 2), net.add("Const", Blob=stored), Eltwise={"type": "SUM"})
    net.add("Scale", total, Scale={"channels": 6, "scaleData": numbers(6), "biasData": numbers(6)})
    model = load(net.save(tmp_path / "whole.mnn"))
    feed = {model.inputs[0]: Value.of(normal(2, 6, 2, 2)).with_layout(model.tensors[model.inputs[0]].layout)}
    new = {each.index: normal(*each.shape, seed=5 + each.index) for each in model.tensors if each.data}
    constant, scale, bias = new.values()
    job, result = written(
        tmp_path / "cut.mnn", model, cut_above(model, feed | run(model, feed), model.outputs, 9, constants=new)
    )
    np.testing.assert_allclose(
        result, (normal(2, 6, 2, 2) + constant) * scale[:, None, None] + bias[:, None, None], 1e-5
    )
    assert_engine_agrees([(job, result)])


def test_a_convolution_whose_weight_file_holds_no_bias(runs, tmp_path):
    """MNN's exporter of language models writes these, and the engine crashes on a missing bias inside the model."""
    model, values = runs["external_4bit"]
    op = next(
        op
        for op in model.ops
        if op.type == "Convolution" and "4-bit" in model.tensors[op.weights["weight"]].data.encoding
    )
    contents = bytearray(model.contents)
    root(memoryview(contents)).tables(3)[op.index].table(2).array(6, "<i8")[3] = 0
    (path := tmp_path / "unbiased.mnn").write_bytes(contents)
    shutil.copy(f"{model.path}.weight", f"{path}.weight")
    assert "bias" not in load(path).ops[op.index].weights
    assert_engine_agrees([written(tmp_path / "cut.mnn", load(path), cut_above(model, values, op.writes, 1))])


def test_what_cannot_be_written_is_refused_with_the_reason(runs, tmp_path):
    model, values = runs["shapes_int8"]
    weight = next(each for each in model.tensors if each.data and "8-bit" in each.data.encoding)
    with pytest.raises(Unsupported, match="stored as 8-bit"):
        write_cut(model, cut_above(model, values, model.outputs, 999, constants={weight.index: normal(*weight.shape)}))
    model, _ = runs["external_4bit"]
    weight = next(each for each in model.tensors if each.data and "4-bit" in each.data.encoding)
    (alone := tmp_path / "alone.mnn").write_bytes(model.contents)
    with pytest.raises(Unsupported, match=r"alone\.mnn\.weight"):
        write_cut(load(alone), Cut((model.readers[weight.index][0],), {}, {}))


def test_scales_that_lie_in_a_table_of_their_own_are_not_replaced(tmp_path):
    scales = {role: {"tensorScale": [1, 2]} for role in ("inputQuan0", "inputQuan1", "outputQuan")}
    net = Net()
    net.add("EltwiseInt8", Given(np.int8([[1, 2]])), np.int8([[3, 4]]), EltwiseInt8={"type": "SUM", **scales})
    net.save(tmp_path / "sum.mnn")
    model = load(tmp_path / "sum.mnn")
    constants = {model.ops[-1].weights["outputQuan"]: normal(2)}
    with pytest.raises(Unsupported, match="cannot write new contents"):
        write_cut(model, Cut((0, 1, 2), {}, {}, constants=constants))


def test_every_table_that_is_read_can_be_copied():
    counts = {kind: len(schema.slots) for kind, schema in PARAMETERS.items() if kind not in ("IfParam", "WhileParam")}
    assert {kind: len(TABLES.fields.get(kind, ())) for kind in counts} == counts
