"""MNN's own converter is the judge of an exported test folder."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest

import samples
from inspector.export.kinds import export
from inspector.inputs.feed import InputOptions
from inspector.inputs.feed_builder import feed
from runtime.errors import FileError
from runtime.execute import run
from runtime.load import load
from runtime.value import Layout, Value
from tests.inspector.inputs.models import fed, from_text, holding


def exported(model, folder, **options):
    export(folder, model, run(model, feed(model, InputOptions(), model.inputs).values).items(), kind="mnn", **options)


def verdict(source, folder):
    """The native module, since MNN's scripts install packages and send usage logs."""
    arguments = ["x", "-f", "ONNX", "--modelFile", str(source), "--MNNModel", "out.mnn", "--testdir", folder.name]
    call = f"import _tools; _tools.mnnconvert({arguments!r})"
    done = subprocess.run([sys.executable, "-c", call], cwd=folder.parent, capture_output=True, text=True, check=False)
    assert "Skip check" not in done.stdout  # which is what it says of an expected file that it cannot find
    return done.stdout + done.stderr


def test_the_converter_accepts_a_right_folder_and_refuses_a_wrong_one(tmp_path):
    exported(load(samples.FOLDER / "shapes.mnn"), tmp_path / "right")
    exported(load(samples.FOLDER / "shapes_faulty.mnn"), tmp_path / "wrong")
    assert "TEST_SUCCESS" in verdict(samples.FOLDER / "shapes.onnx", tmp_path / "right")
    assert "TESTERROR classes" in verdict(samples.FOLDER / "shapes.onnx", tmp_path / "wrong")


def test_awkward_names_and_integer_inputs(tmp_path):
    path = from_text(
        """g (float[n, 5] "/net/in", int64[3] ids) => (float[n, 3] "out:0", float[n, 5] "a/b")
        { "out:0" = Gather<axis=1>("/net/in", ids)  "a/b" = Tanh("/net/in") }""",
        tmp_path,
    ).path
    onnx.checker.check_model(path)
    model = load(path)
    for _ in ("new", "over the last"):
        exported(model, tmp_path / "t")
    assert {each.name for each in (tmp_path / "t").glob("*.txt")} == {"0.txt", "1.txt", "ids.txt", "input_0.txt"}
    assert "TEST_SUCCESS" in verdict(path, tmp_path / "t")
    for name, array in fed(model)[0].items():
        np.testing.assert_array_equal(fed(model, tmp_path / "t")[0][name], array, strict=True)


def test_chosen_tensors_are_the_expected_outputs(tmp_path):
    model = load(samples.FOLDER / "shapes.mnn")
    exported(model, tmp_path / "t", chosen={model.find_tensor("stem")})
    listing = json.loads((tmp_path / "t/input.json").read_text())
    assert listing == {"inputs": [{"name": "image", "shape": [1, 3, 48, 48]}], "outputs": ["stem"]}


@pytest.mark.parametrize("shape", [(1, 3, 1, 2), (1, 2, 2, 2)])
@pytest.mark.parametrize(("kind", "axes"), [("mnn", (0, 1, 2, 3)), ("mnnconvert", (0, 2, 3, 1))])
def test_a_packed_input_of_a_tensorflow_model_is_in_each_tools_order(tmp_path, shape, kind, axes):
    array = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    model, _ = holding({"x": array})
    model = replace(
        model, tensors=(replace(model.tensors[0], layout=Layout.NC4HW4),), metadata={"converted from": "TFLITE"}
    )
    export(tmp_path / "t", model, [(0, Value.of(array).with_layout(Layout.NC4HW4))], kind=kind)
    assert np.loadtxt(tmp_path / "t/x.txt").ravel().tolist() == array.transpose(axes).ravel().tolist()
    np.testing.assert_array_equal(fed(model, tmp_path / "t")[0]["x"], array)
    if kind == "mnn" or shape[1] != shape[3]:  # A folder from elsewhere has no manifest.
        (tmp_path / "t/manifest.json").unlink()
        np.testing.assert_array_equal(fed(model, tmp_path / "t")[0]["x"], array)


def test_a_name_cannot_lead_out_of_the_folder(tmp_path):
    with pytest.raises(FileError, match="outside the folder"):
        export(tmp_path / "t", *holding({"../../x": np.ones(2)}), kind="mnn")
    assert list(tmp_path.iterdir()) == []
