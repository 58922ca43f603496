import re

import numpy as np
import pytest

from inspector.debugger.commands import execute
from inspector.debugger.core import Debugger
from inspector.job import Job
from runtime.errors import UsageError
from samples import located
from tests.models import X, array, debugger_for, say
from tests.oracles.onnx import make_model, node, save


def sample(name):
    return Debugger(Job.open(located(f"sample:{name}")))


def leaky(folder):
    nodes = [node("LeakyRelu", "x", "a", name="net.0/act"), node("LeakyRelu", "a", "y", name="net.1/act", alpha=0.5)]
    return debugger_for(save(make_model(nodes, {"x": X}, "y"), folder / "leaky.onnx"))


def test_the_error_goes_with_the_fix_and_comes_back_with_undo():
    debugger = sample("shapes_faulty.mnn")
    depth = debugger.model.find_tensor("depth2")
    say(debugger, f"diff {located('sample:shapes.onnx')}", "continue")
    assert debugger.valid_comparison.first == depth
    assert "changes by up to" in say(debugger, "set depth2.conv.pads = 1, 1, 1, 1")
    assert debugger.valid_comparison is None and debugger.op.index == debugger.model.producer[depth] + 1
    np.testing.assert_allclose(array(debugger, "depth2"), debugger.comparison.reference_of(depth), atol=5e-3)
    report = execute(debugger, "diff")
    assert debugger.valid_comparison.agrees and "went from" in report.text() and len(report.data["edits"]) == 1
    say(debugger, "undo", "diff")
    assert debugger.valid_comparison.first == depth


def test_diff_takes_an_edited_tensor_into_account():
    debugger = sample("shapes.mnn")
    say(debugger, f"diff {located('sample:shapes.onnx')}", "set depth2.conv.bias = 3", "diff")
    assert debugger.valid_comparison.first == debugger.model.find_tensor("depth2")


def test_a_glob_sets_attributes_whether_or_not_the_file_gives_them(tmp_path):
    debugger = leaky(tmp_path)
    say(debugger, "continue", "set net.*.alpha = 1/4", "continue")
    np.testing.assert_allclose(array(debugger, "y"), np.where(X < 0, X / 16, X))
    say(debugger, "undo", "continue")
    np.testing.assert_allclose(array(debugger, "y"), np.where(X < 0, X * 0.005, X), 1e-6)
    assert "alpha" not in debugger.model.ops[0].attrs


def test_names_are_taken_as_the_op_pane_shows_them():
    debugger = sample("shapes.mnn")
    say(debugger, "until depth2.conv", "set depth2.conv.pad mode = same, stride = 2x1, relu = yes")
    attrs = debugger.op.attrs
    assert [attrs[name] for name in ("padMode", "strideY", "strideX", "relu")] == ["SAME", 2, 1, True]
    assert say(debugger, "next") and array(debugger, "depth2").shape == (1, 12, 12, 24)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#16.strde = 1", "no attribute 'strde'. It has padX"),
        ("#16.padMode = SAEM", "one of CAFFE, VALID, SAME"),
        ("#16.relu = maybe", "yes or no"),
        ("#16.relu = yes, group = 1.5", "a whole number"),
        ("#16.pads = a b", "each item is a whole number"),
        ("#16.pads =", "takes a value"),
        ("#16.pads[0] = 1", "set whole"),
        ("#16.stride = 0", "would then fail"),
        ("#999.axis = 1", "no op named '#999'"),
        ("#0.dims = 1", "cannot be set"),
    ],
)
def test_a_wrong_edit_is_explained_and_changes_nothing(text, message):
    debugger = sample("shapes.mnn")
    model = debugger.model
    with pytest.raises(UsageError, match=re.escape(message)):
        say(debugger, f"set {text}")
    assert debugger.model is model and not debugger.edits
