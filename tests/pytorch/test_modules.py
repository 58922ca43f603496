"""What a module may do, and the ways to name one."""

import copy
import inspect
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import inspector
from inspector.references.pytorch_reference import PYTORCH
from inspector.tensor_files.arrays import read_arrays
from tests.oracles import mnn
from tests.pytorch.exports import export

X = torch.linspace(-2, 2, 96).reshape(1, 2, 6, 8).sin()


class Net(nn.Module):
    def __init__(self, corners=False):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.norm, self.corners = nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), corners

    def forward(self, image):
        x = self.norm(self.conv(image)).relu_()
        return F.interpolate(x, scale_factor=2.0, mode="bilinear", align_corners=self.corners).tanh()


RESIZE_LINE = inspect.getsourcelines(Net.forward)[1] + 2


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("in.npz", image=X.numpy())
    header = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
    functions = (
        "def right():\n    print('chatter')\n    return Net().eval()\ndef wrong():\n    return Net(True).eval()\n"
    )
    Path("net.py").write_text(f"{header}{inspect.getsource(Net)}{functions}def broken():\n    return 1 / 0\n")
    return export(Net().eval(), {"image": X}, tmp_path / "net.onnx")


def calls_of(module, inputs, folder):
    inspector.capture(module, inputs, folder)
    return {call["name"]: call for call in json.loads((folder / "manifest.json").read_text())["calls"]}


def test_the_answer_has_the_line_and_the_arguments(model):
    result = inspector.diff(model, Net(corners=True).eval(), X)
    assert result.first["source"] == f"test_modules.py:{RESIZE_LINE}"
    assert "align_corners = True" in result.text()
    with pytest.raises(TypeError, match="agrees"):
        bool(result)


def test_a_function_a_capture_and_the_script_alone_give_one_answer(model, opscope):
    inspector.capture(Net(corners=True).eval(), X, "captured")
    subprocess.run([sys.executable, "-I", PYTORCH.path, "net.py:wrong", "in.npz", "by_script"], check=True)
    answers = []
    for reference in (["net.py:wrong", "-i", "in.npz"], ["captured"], ["by_script"]):
        status, out, _ = opscope("diff", model, *reference, "--json")
        answers.append((status, json.loads(out)["first"]["reference"], json.loads(out)["pairs"]))
    assert answers[0][:2] == (1, "interpolate()")
    assert answers[1] == answers[2] == answers[0]


def test_what_the_function_prints_stays_out_of_the_answer(model, opscope):
    status, out, _ = opscope("diff", model, "net.py:right", "--runs", "3", "--json")
    assert (status, len(json.loads(out)["runs"])) == (0, 3)


def test_the_debugger_takes_a_function(model):
    assert "net.py:12" in inspector.open(model, "in.npz").command("diff net.py:wrong").text()


@pytest.mark.parametrize(
    ("function", "words"),
    [("broken", r"broken\(\) raised ZeroDivisionError at net.py:\d+"), ("bild", "no function named 'bild'.*right")],
)
def test_a_fault_in_the_users_code_is_no_finding(model, opscope, function, words):
    status, _, err = opscope("diff", model, f"net.py:{function}")
    assert status == 2
    assert re.search(words, err)


def test_training_mode_is_warned_of_and_leaves_the_statistics_alone(model):
    module = Net()
    before = copy.deepcopy(module.state_dict())
    result = inspector.diff(model, module, X)
    assert not result.agrees
    assert "training mode" in result.text()
    assert all(torch.equal(before[name], tensor) for name, tensor in module.state_dict().items())


def test_a_result_is_kept_before_it_is_overwritten_in_place(tmp_path):
    module = Net().eval()
    arrays = read_arrays(inspector.capture(module, X, tmp_path / "run"))
    assert np.array_equal(arrays["norm.batch_norm()"], module.norm(module.conv(X)).detach())
    assert arrays["norm.batch_norm()"].min() < 0 == arrays["relu()"].min()


def test_a_write_through_a_view_reaches_the_readers_of_its_base(tmp_path):
    def function(x):
        y = x + 1
        left, right = y.chunk(2, -1)
        left.mul_(3)
        return y.exp(), right.cos()

    calls = calls_of(function, X, tmp_path / "run")
    assert calls[calls["exp()"]["inputs"][0]]["inputs"] == ["add()", "mul()"]
    assert calls["cos()"]["inputs"] == ["chunk()[1]"]


def test_each_call_of_a_reused_module_is_kept(tmp_path):
    shared = nn.Linear(8, 8)
    calls = calls_of(nn.Sequential(shared, shared).eval(), X, tmp_path / "run")
    assert [(call["module"], call["inputs"][0]) for call in calls.values()] == [("0", "input"), ("0", "0.linear()")]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_scripted_part_counts_as_one_op(model):
    module = Net(corners=True).eval()
    module.conv = torch.jit.trace(module.conv, X)
    result = inspector.diff(model, module, X)
    assert result.first["reference"] == "interpolate()"
    assert "TorchScript" in result.text()


def test_a_wrong_bias_is_not_blamed_on_the_activation_that_is_fused_with_it(tmp_path):
    module = nn.Sequential(nn.Conv2d(2, 3, 3), nn.ReLU()).eval()
    path = mnn.convert(export(module, {"input": X}, tmp_path / "net.onnx", "dynamo"), tmp_path / "net.mnn")
    module[0].bias.data += 0.1
    assert inspector.diff(path, module, X).first["module"] == "0"


def test_a_function_around_a_module_keeps_the_modules_names(model):
    module = Net().eval()
    module.conv.weight.data = module.conv.weight.data.flip(3)
    assert inspector.diff(model, lambda image: module(image), X).first["module"] == "conv"


@pytest.mark.parametrize("captured", [False, True])
def test_a_list_of_inputs_is_a_data_set(model, captured):
    class Clipping(Net):
        def forward(self, image):
            return super().forward(image.clamp(max=5))

    module, inputs = Clipping().eval(), [X, (X,), {"image": X * 9}]
    with ThreadPoolExecutor(2) as executor:
        reference = inspector.capture(module, inputs, "runs") if captured else module
        result = inspector.diff(model, reference, None if captured else inputs, executor=executor)
    assert [run["verdict"] for run in json.loads(result.json())["runs"]] == ["agree", "agree", "differ"]


class Cell(nn.Module):
    def __init__(self, limit):
        super().__init__()
        self.limit = limit

    def forward(self, x, state):
        total = (state + x).clamp(max=self.limit)
        return {"y": total.sin(), "next_state": total}


def test_each_side_carries_its_own_state(tmp_path):
    ones = torch.ones(1, 4)
    path = export(Cell(100.0).eval(), {"x": ones, "state": ones}, tmp_path / "cell.onnx")
    carry = {inspector.open(path).outputs[1]: "state"}
    assert inspector.diff(path, Cell(100.0).eval(), [{"x": ones}] * 5, carry=carry).agrees
    assert inspector.diff(path, Cell(3.5).eval(), [{"x": ones}] * 5, carry=carry).first["run"] == 3


def test_inputs_that_do_not_fit_forward_are_refused(model):
    with pytest.raises(inspector.OpscopeError, match=r"\(image\) do not fit.*forward\(x, state\)"):
        inspector.diff(model, Cell(1.0).eval(), X)
