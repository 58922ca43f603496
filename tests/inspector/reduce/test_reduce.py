"""The engines are real. Faults that no release has are put into onnxruntime from outside, in the child process."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from inspector.reduce.search import PartSearch
from runtime.execute import run
from runtime.load import load
from runtime.value import Value
from tests.oracles.onnx import make_model, node, noise, save
from tests.runtime.formats.mnn.nets import Net, normal, packed, plain
from tests.runtime.formats.tflite.test_bugs import I16, prelu

FAULTY_ENGINE = """
import os
import onnxruntime

class Session(onnxruntime.InferenceSession):
    def __init__(self, model, *arguments, **named):
        self.data = model if isinstance(model, bytes) else open(model, "rb").read()
        super().__init__(model, *arguments, **named)

    def run(self, *arguments, **named):
        results = super().run(*arguments, **named)
        if {condition}:
            {effect}
        return results

onnxruntime.InferenceSession = Session
"""
WEIGHT = noise(8, 8, seed=3)


@pytest.fixture
def reduced(opscope, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def reduce(condition, effect, *options):
        (tmp_path / "sitecustomize.py").write_text(FAULTY_ENGINE.format(condition=condition, effect=effect))
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
        kinds = ["Abs", "Sin", "MatMul", "Erf", "Cos", "Neg"]
        names = ["x", *(f"secret'\"{at}" for at in range(len(kinds)))]
        nodes = [
            node(kind, [names[at], *["secret_w"] * (kind == "MatMul")], [names[at + 1]])
            for at, kind in enumerate(kinds)
        ]
        save(make_model(nodes, {"x": noise(4, 8)}, names[-1:], {"secret_w": WEIGHT}), "secret.onnx")
        np.save("x.npy", noise(4, 8))
        status, out, err = opscope("reduce", "secret.onnx", "-i", "x.npy", "-o", "case", "--json", *options)
        return json.loads(out) if status == 0 else err

    return reduce


def types(answer):
    return [op["type"] for op in answer["ops"]]


def test_a_crash_that_needs_two_ops_leaves_nothing_private(reduced, tmp_path):
    answer = reduced('b"MatMul" in self.data and b"Erf" in self.data', "os._exit(134)")
    assert (types(answer), answer["fault"], answer["script_shows_fault"]) == (["MatMul", "Erf"], "aborted", True)
    assert (answer["real_names"], answer["real_weights"], answer["real_inputs"]) == (False, [], [])
    for path in (tmp_path / "case").iterdir():
        assert not any(each in path.read_bytes() for each in (b"secret", WEIGHT[0].tobytes(), str(tmp_path).encode()))
    assert not np.isin(np.load("case/inputs.npz")["t0"], np.sin(np.abs(noise(4, 8)))).any()


def test_a_fault_that_needs_the_real_weights_says_so(reduced, tmp_path):
    answer = reduced(f"{WEIGHT[0].tobytes()!r} in self.data", "results = [each + 1 for each in results]")
    assert (types(answer), answer["real_weights"], answer["real_inputs"]) == (["MatMul"], ["secret_w"], [])
    np.testing.assert_array_equal(numpy_helper.to_array(onnx.load("case/model.onnx").graph.initializer[0]), WEIGHT)
    assert "Some weights are real" in (tmp_path / "case/report.md").read_text()
    # The script passes once the engine is mended.
    (tmp_path / "sitecustomize.py").unlink()
    assert subprocess.run([sys.executable, "case/reproduce.py"], capture_output=True, check=False).returncode == 0


def test_a_refusal_with_the_real_names_keeps_them_out_of_the_script(reduced, tmp_path):
    answer = reduced('b"Cos" in self.data', 'raise RuntimeError("no kernel for this op")', "--real-data")
    assert (types(answer), answer["fault"], answer["script_shows_fault"]) == (["Cos"], "refused", True)
    assert answer["real_names"]
    assert "secret" not in (tmp_path / "case/reproduce.py").read_text()
    assert "no kernel for this op" in (tmp_path / "case/report.md").read_text()


def test_without_a_fault_nothing_is_written(reduced, tmp_path):
    assert "nothing to reduce" in reduced("False", "pass")
    assert not (tmp_path / "case").exists()


def test_a_planning_bug_of_mnn_keeps_the_ops_that_it_fuses(opscope, tmp_path):
    net = Net()
    rows = net.add("Concat", net.add("UnaryOp", plain(4, 6), UnaryOp={"opType": "NEG"}), plain(4, 6), Axis={"axis": 1})
    flat = net.add("Reshape", rows, [48], Reshape={"dimType": "NCHW"})
    sliced = net.add("StridedSlice", flat, [3], [39], [1], StridedSliceParam={})
    net.add("UnaryOp", sliced, UnaryOp={"opType": "TANH"})
    status, out, _ = opscope("reduce", net.save(tmp_path / "net.mnn"), "-o", tmp_path / "case", "--json")
    answer = json.loads(out)
    assert (status, types(answer), answer["script_shows_fault"]) == (0, ["Concat", "Reshape", "StridedSlice"], True)
    assert "fuses this" in (tmp_path / "case/report.md").read_text()


def test_a_kernel_bug_of_litert_stays_with_random_weights(opscope, tmp_path):
    (tmp_path / "net.tflite").write_bytes(prelu(I16, I16).to_bytes())
    answer = json.loads(opscope("reduce", tmp_path / "net.tflite", "-o", tmp_path / "case", "--json")[1])
    assert (types(answer), answer["script_shows_fault"], answer["real_weights"]) == (["PRELU"], True, [])


def test_a_part_of_an_mnn_model_never_begins_at_int8(tmp_path):
    """MNN misreads such an input on x86, which would pass for the fault."""
    net, scales = Net(), {"tensorScale": [1.0] * 8}
    steps = net.add("FloatToInt8", packed(1, 8, 2, 2), QuantizedFloatParam=scales)
    real = net.add("Int8ToFloat", steps, QuantizedFloatParam=scales)
    model = load(net.save(tmp_path / "net.mnn"))
    values = run(model, {model.inputs[0]: Value.of(normal(1, 8, 2, 2))})
    asked = []
    trials = SimpleNamespace(model=model, values=values, original=None, fails=lambda cut: not asked.append(cut.part))
    assert len(PartSearch(trials).smallest().ops) == 2
    assert {(part.inputs, part.outputs) for part in asked} == {(model.inputs, (model.find_tensor(real),))}
