"""No engine's random numbers can be repeated, so every format draws opscope's own, and says so."""

import numpy as np
import pytest

from runtime.execute import run
from runtime.load import load
from tests.oracles.onnx import make_model, node
from tests.runtime.formats.mnn.nets import op

LAWS = {"RandomUniform": {"low": 2.0, "high": 5.0}, "RandomNormal": {"mean": 2.0, "scale": 5.0}}


@pytest.fixture(params=LAWS)
def models(request, tmp_path):
    """One draw, as ONNX and as MNN state it."""
    net = op(request.param, [3, 4], RandomUniform={"low": 2, "high": 5, "seed": 7})
    draw = node(request.param, "", net.outputs[0], shape=[3, 4], **LAWS[request.param])
    (tmp_path / "draw.onnx").write_bytes(make_model([draw], {}, net.outputs).SerializeToString())
    return [load(tmp_path / "draw.onnx"), load(net.save(tmp_path / "draw.mnn"))]


def test_formats_draw_alike_and_say_that_the_numbers_are_not_the_engines(models):
    onnx, mnn = (run(model, {})[model.outputs[0]].array for model in models)
    assert np.unique(onnx).size == 12
    np.testing.assert_array_equal(onnx, mnn)
    for model in models:
        (note,) = model.notes
        assert "draws random numbers" in note and "not the engine's" in note
