import numpy as np
import pytest

from inspector.analysis.fixed_shapes import locked_report, size_warnings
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


def saved(tmp_path, nodes, inputs, **constants):
    """Inputs are given as shapes, in which a word is a free dimension."""
    declared = {name: (np.float32, shape) for name, shape in inputs.items()}
    arrays = {name: np.asarray(each) for name, each in constants.items()}
    return save(make_model(nodes, declared, "y", arrays), tmp_path / "m.onnx")


def locked_at(path, *shapes):
    return locked_report(Job.open(path, InputOptions(shapes=shapes)), lambda: None)


@pytest.mark.parametrize("shape", ["1x4x4x4", "1x4x16x16"])
def test_a_minus_one_that_absorbs_the_size_is_a_lock(tmp_path, shape):
    nodes = [node("Reshape", "x split", "a"), node("Transpose", "a", "b", perm=[0, 3, 1, 4, 2])]
    nodes.append(node("Reshape", "b joined", "y"))
    path = saved(tmp_path, nodes, {"x": (1, 4, "h", "w")}, split=[-1, 2, 2, 8, 8], joined=[-1, 1, 16, 16])
    report = locked_at(path, shape)
    assert [each["op"] for each in report.data["locked"]] == [0, 2]
    assert "--shape 1x4x8x8" in report.text()
    warned = " ".join(line.text for line in size_warnings(Job.open(path, InputOptions(shapes=(shape,)))))
    assert ("silently turns 1×4×16×16 into 4×2×2×8×8" in warned) == (shape == "1x4x16x16")


def test_a_minus_one_that_follows_is_no_lock(tmp_path):
    nodes = [node("Reshape", "x rows", "a"), node("Reshape", "a heads", "y")]
    path = saved(tmp_path, nodes, {"x": ("n", "t", 8)}, rows=[-1, 8], heads=[-1, 2, 4])
    assert locked_at(path, "1x5x8").data["locked"] == []
    assert size_warnings(Job.open(path, InputOptions(shapes=("2x5x8",)))) == []


def test_the_search_goes_on_after_the_first_failure_and_blames_no_fill_value(tmp_path):
    nodes = [node("Where", "mask fill a", "p"), node("MatMul", "b weights", "q"), node("Add", "p q", "y")]
    constants = {"mask": np.ones((1, 10), bool), "fill": np.float32(-1e4), "weights": noise(37, 10)}
    report = locked_at(saved(tmp_path, nodes, {"a": (1, "m"), "b": (1, "k")}, **constants), "a=1x3", "b=1x4")
    assert report.data["working_shapes"] == {"a": (1, 10), "b": (1, 37)}
    assert [each["constants"] for each in report.data["locked"]] == [["mask 1×10"], ["weights 37×10"]]


def test_a_size_that_must_be_a_multiple_is_a_lock(tmp_path):
    nodes = [node("MaxPool", "x", "a", kernel_shape=[8, 8], strides=[8, 8]), node("Resize", "a _ scales", "b")]
    nodes.append(node("Add", "x b", "y"))
    report = locked_at(saved(tmp_path, nodes, {"x": (1, 3, "h", "w")}, scales=np.float32([1, 1, 8, 8])), "1x3x30x43")
    assert [each["op"] for each in report.data["locked"]] == [2]
    assert report.data["accepted_sizes"] == {"x axis 2": [24, 32, 40], "x axis 3": [32, 40, 48]}


def test_inputs_that_must_agree_fix_no_size(tmp_path):
    nodes = [node("Concat", "past x", "a", axis=1), node("Add", "a mask", "y")]
    path = saved(tmp_path, nodes, {"x": (1, "t"), "past": (1, "p"), "mask": (1, "all")})
    report = locked_at(path, "x=1x3", "past=1x4", "mask=1x7")
    assert report.data["locked"] == []
    assert "must change together: x axis 1, mask axis 1" in report.text()


def test_an_image_keeps_its_proportions_where_only_its_area_is_fixed(tmp_path):
    nodes = [node("Flatten", "x", "flat"), node("MatMul", "flat w", "y")]
    model = make_model(nodes, {"x": (np.float32, (1, 3, "height", "width"))}, "y", {"w": noise(3 * 16 * 16, 2)})
    assert "--shape 1x3x16x16" in say(opened_at(save(model, tmp_path / "m.onnx"), "1x3x32x32"), "continue", "backtrace")
