import numpy as np
import pytest

from inspector import Session
from inspector.debugger.reload import change_notice
from runtime.errors import FileError
from tests.models import W, X, array, debugger_for, residual, say
from tests.oracles.onnx import make_model, node, save


def converted_again(folder):
    """`residual` with an op in front, so that every number shifts, and without its Tanh."""
    nodes = [
        node("Neg", "x", "minus"),
        node("MatMul", "minus w", "a", name="dense"),
        node("Relu", "a", "b", name="block/relu"),
        node("Add", "a b", "c", name="block/add"),
        node("Mul", "c x", "y"),
    ]
    save(make_model(nodes, {"x": X}, "y", {"w": W}), folder / "residual.onnx")


def test_breakpoints_inputs_and_the_position_are_kept_by_name(tmp_path):
    old = debugger_for(residual(tmp_path))
    say(old, "set x = x * 2", "set w = w * 0", "break Tanh", "break #4", "watch nan", "disable 3", "until block/add")
    assert not change_notice(old)
    converted_again(tmp_path)
    assert "residual.onnx changed" in change_notice(old)
    answer = say(old, "reload")
    new = old.successor
    assert "Breakpoint 1 (Tanh) is dropped" in answer and "Dropped 1 edit" in answer and not change_notice(new)
    assert new.op.name == "block/add" and np.allclose(array(new, "a"), -2 * X @ W, atol=1e-5)
    assert [(each.number, each.enabled) for each in new.breakpoints.all.values()] == [(2, True), (3, False)]
    assert "Breakpoint 2" in say(new, "continue") and new.op.type == "Mul"


def test_a_position_that_is_gone_falls_back_to_the_op_before(tmp_path):
    old = debugger_for(residual(tmp_path))
    say(old, "until Tanh")
    converted_again(tmp_path)
    assert "has no op like #3 Tanh" in say(old, "reload") and old.successor.op.name == "block/add"


def test_a_file_that_is_half_written_loses_nothing(tmp_path):
    session = Session(path := residual(tmp_path), {"x": X})
    session.step()
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(FileError):
        session.command("reload")
    assert session.position == 1 and np.allclose(session["a"], X @ W, atol=1e-5)
    converted_again(tmp_path)
    session.command("reload")
    assert np.allclose(session["a"], -X @ W, atol=1e-5)
