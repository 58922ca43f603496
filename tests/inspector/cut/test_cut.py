import json
from dataclasses import replace

import numpy as np
import pytest

from inspector.api.session import Session
from runtime.errors import UsageError
from runtime.formats.registry import FORMATS
from runtime.load import load
from samples import FOLDER
from tests.oracles.onnx import make_graph, make_model, node, noise, run_onnxruntime, save

X = noise(2, 4)


@pytest.fixture
def net(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    nodes = [
        node("Relu", "x", "a"),
        node("Neg", "w", "negated"),
        node("MatMul", "a negated", "b"),
        node("Sigmoid", "x", "gate"),
        node("Mul", "b gate", "c"),
        node("Add", "c unused_here", "y"),
    ]
    return save(make_model(nodes, {"x": X}, "y", {"w": noise(4, 4), "unused_here": noise(4)}), tmp_path / "net.onnx")


def arrays(folder):
    return (dict(np.load(f"{folder}/{name}.npz")) for name in ("inputs", "expected"))


def test_a_cut_keeps_its_constants_and_takes_other_branches_as_inputs(opscope, net):
    import onnx

    status, out, _ = opscope("cut", net, "-i", "x.npy", "--from", "a", "--to", "c", "-o", "case", "--json")
    assert (status, [op["type"] for op in json.loads(out)["ops"]]) == (0, ["Neg", "MatMul", "Mul"])
    inputs, expected = arrays("case")
    assert list(inputs) == ["a", "gate"]
    np.testing.assert_array_equal(inputs["a"], X.clip(0))
    np.testing.assert_allclose(expected["c"], X.clip(0) @ -noise(4, 4) / (1 + np.exp(-X)), 1e-5)
    proto = onnx.load("case/model.onnx")
    assert [each.name for each in proto.graph.initializer] == ["w"]
    np.testing.assert_allclose(run_onnxruntime(proto, inputs)["c"], expected["c"], 1e-5)


@pytest.mark.parametrize(
    ("sample", "where"),
    [
        ("vit.onnx", ["--module", "layers.1.attention"]),
        ("shapes_int8.mnn", ["--from", "left1", "--to", "pooled"]),
        ("stripes.tflite", ["--op", "#1"]),
    ],
)
def test_the_engine_agrees_with_a_cut_and_with_the_full_run(opscope, tmp_path, sample, where):
    case, source = tmp_path / "case", FOLDER / sample
    assert opscope("cut", source, *where, "-o", case)[0] == 0
    assert opscope("diff", case / f"model{source.suffix}", "engine", "-i", case / "inputs.npz")[0] == 0
    (full := Session(source)).run()
    for name, array in list(arrays(case))[1].items():
        np.testing.assert_allclose(array, full[name], atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Say what to cut"),
        (["--to", "x"], "No op computes 'x'"),
        (["--from", "gate", "--to", "b"], "'b' is not computed from 'gate'"),
        (["--from", "b", "--to", "b"], "both the start and the end"),
        (["--from", "a", "--from", "gate", "--to", "b"], "reads 'gate'"),
    ],
)
def test_a_part_that_makes_no_sense_is_refused(opscope, net, arguments, words):
    status, _, err = opscope("cut", net, *arguments, "-o", "case")
    assert (status, words in err, (net.parent / "case").exists()) == (2, True, False)


def test_subgraphs_and_other_formats_are_refused_with_the_reason(opscope, tmp_path):
    branch = make_graph([node("Neg", "x", "n")], "", "n"), make_graph([node("Abs", "x", "m")], "", "m")
    nodes = [node("If", "c", "a", then_branch=branch[0], else_branch=branch[1]), node("Exp", "a", "y")]
    path, case = save(make_model(nodes, {"c": np.True_, "x": X}, "y"), tmp_path / "if.onnx"), tmp_path / "case"
    assert "has a subgraph" in opscope("cut", path, "--to", "y", "-o", case)[2]
    assert "lies in a subgraph" in opscope("cut", path, "--to", "n", "-o", case)[2]
    assert "none of MegEngine" in opscope("cut", "sample:packed.mge", "--op", "#3", "-o", case)[2]
    assert not case.exists()
    assert opscope("cut", path, "--from", "a", "-o", case)[0] == 0


def test_only_an_earlier_cut_that_was_not_read_is_replaced(opscope, net):
    assert opscope("cut", net, "--to", "b", "-o", "case")[0] == 0
    assert opscope("cut", net, "--to", "c", "-o", "case")[0] == 0
    before = (net.parent / "case/model.onnx").read_bytes()
    assert "name its inputs.npz" in opscope("info", "case/model.onnx", "-i", "case")[2]
    assert "never overwritten" in opscope("cut", "case/model.onnx", "--to", "b", "-o", "case")[2]
    (net.parent / "case/notes.txt").write_text("mine")
    assert "notes.txt" in opscope("cut", net, "--to", "b", "-o", "case")[2]
    assert (net.parent / "case/model.onnx").read_bytes() == before


def test_a_file_that_reads_back_wrong_is_not_kept(opscope, net, monkeypatch):
    onnx = FORMATS["onnx"]

    def faulty(model, cut):
        return onnx.write_cut(model, replace(cut, constants={model.find_tensor("w"): noise(4, 4, seed=1)}))

    monkeypatch.setitem(FORMATS, "onnx", replace(onnx, write_cut=faulty))
    status, _, err = opscope("cut", net, "--to", "b", "-o", "case")
    assert (status, "computes other values" in err) == (2, True)
    assert sorted(each.name for each in net.parent.iterdir()) == ["net.onnx", "x.npy"]


def test_a_random_op_is_checked_under_a_neutral_name(opscope, tmp_path):
    nodes = [node("RandomNormalLike", "x", "secret"), node("Add", "x secret", "y")]
    path = save(make_model(nodes, {"x": X}, "y"), tmp_path / "net.onnx")
    status, out, _ = opscope("cut", path, "--to", "y", "--anonymous", "-o", tmp_path / "case")
    assert (status, "random op" in out) == (0, True)
    assert b"secret" not in (tmp_path / "case/model.onnx").read_bytes()


def test_the_debugger_cuts_the_selection_with_edited_weights_and_stays_where_it_is(net):
    session = Session(net, {"x": X})
    session.command("until b")
    session["w"] = np.eye(4, dtype=np.float32)
    position = session.position
    session.command("cut here b")
    np.testing.assert_array_equal(list(arrays("here"))[1]["b"], -X.clip(0))
    session.command("cut ahead y")
    np.testing.assert_allclose(next(arrays("ahead"))["c"], -X.clip(0) / (1 + np.exp(-X)), 1e-5)
    assert session.position == position
    session.command("list gate")
    session.command("cut selected")
    assert [op.type for op in load("selected/model.onnx").ops] == ["Sigmoid"]
    session["gate"] = np.zeros_like(X)
    with pytest.raises(UsageError, match="undo"):
        session.command("cut inner gate c")
