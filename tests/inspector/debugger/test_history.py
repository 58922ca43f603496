"""Runs in which many tensors are alive at once."""

import numpy as np

from inspector.debugger.history import RunHistory
from runtime.execute import Stepper
from runtime.value import Value
from tests.oracles.onnx import make_model, node, noise, opened

X = noise(4)


def mirrored(half, budget):
    """The first half of the ops count up, and the second half add their results in reverse order."""
    ups = [node("Add", f"x{i} one", f"x{i + 1}") for i in range(half)]
    sums = [node("Add", f"x{half - i} x{half + i}", f"x{half + i + 1}") for i in range(half)]
    model = opened(make_model(ups + sums, {"x0": X}, f"x{2 * half}", {"one": np.float32(1)}))
    history = RunHistory(Stepper(model, {model.inputs[0]: Value.of(X)}), budget, lambda: None)
    history.moment(2 * half)
    return model, history


def test_values_that_wait_long_are_found_and_then_let_go():
    model, history = mirrored(400, 200_000)
    total = history.value(model.outputs[0], 800).array
    np.testing.assert_allclose(total, 401 * X + 400 + 400 * 401 / 2, rtol=1e-5)
    early = model.find_tensor("x7")
    assert history.stepper.lookup(history.state(700), early) is not None
    assert history.stepper.lookup(history.state(799), early) is None
    assert not history.state(800).frames[0].shelves


def test_memory_grows_with_the_ops_and_not_with_their_square():
    small, large = (mirrored(half, 1 << 30)[1].held for half in (500, 2000))
    assert large < 5 * small


def test_forgetting_everything_frees_everything():
    _, history = mirrored(300, 1 << 30)
    history.rewrite(history.stepper, 0)
    assert history.held == 0
