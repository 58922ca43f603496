import numpy as np

from inspector.debugger.commands import execute
from inspector.debugger.core import Debugger
from inspector.inputs.feed import InputOptions
from inspector.job import Job
from samples import FOLDER
from tests.models import array, say
from tests.oracles.onnx import make_model, node, noise, save


def opened_at(path, shape):
    return Debugger(Job.open(path, InputOptions(shapes=(shape,))))


def test_a_baked_size_is_found_explained_and_fixed():
    debugger = opened_at(FOLDER / "baked.mnn", "1x3x64x96")
    assert "6,144 elements" in say(debugger, "continue")
    assert array(debugger, "patches").shape == (1, 16, 16, 24)
    assert [each["name"] for each in execute(debugger, "info locked").data["locked"]] == ["flat", "grid"]
    fixes = []
    while debugger.failure:
        fixes.append(execute(debugger, "backtrace").data["fix"])
        say(debugger, fixes[-1], "continue")
    assert fixes == ["set flat.shape = [1, 16, 384]", "set grid.shape = [1, 16, 16, 24]"]
    assert debugger.op is None


def test_a_constant_is_found_behind_shape_arithmetic(tmp_path):
    nodes = [
        node("Shape", "x", "shape"),
        node("Gather", "shape first", "batch"),
        node("Concat", "batch width", "target", axis=0),
        node("Reshape", "x target", "y"),
    ]
    constants = {"first": np.array([0]), "width": np.array([12])}
    debugger = opened_at(save(make_model(nodes, {"x": noise(1, 3, 4)}, "y", constants), tmp_path / "m.onnx"), "1x3x5")
    text = say(debugger, "continue", "backtrace")
    assert "computed from the constant width = [12]" in text and "first" not in text
    assert "axis 2 (5) follows x axis 2" in text
    (lock,) = execute(debugger, "info locked").data["locked"]
    assert lock["axes"] == ["x axis 1", "x axis 2"]


def test_a_table_of_positions_locks_the_length(tmp_path):
    model = make_model([node("Add", "x positions", "y")], {"x": noise(1, 5, 4)}, "y", {"positions": noise(5, 1)})
    debugger = opened_at(save(model, tmp_path / "m.onnx"), "1x7x4")
    assert "is a constant in the file" in say(debugger, "continue", "backtrace")
    (lock,) = execute(debugger, "info locked").data["locked"]
    assert (lock["axes"], lock["constants"]) == (["x axis 1"], ["positions 5×1"])


def test_a_model_that_follows_has_no_locks(tmp_path):
    model = make_model([node("Relu", "x", "y")], {"x": noise(1, 5)}, "y")
    assert "No op fixes" in say(opened_at(save(model, tmp_path / "m.onnx"), "1x7"), "info locked")
