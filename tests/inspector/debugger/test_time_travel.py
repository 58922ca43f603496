"""Whatever the user does, the values are those of a fresh run with the same edits."""

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from runtime.errors import UsageError
from samples import FOLDER
from tests.models import W, X, array, debugger_for, looping, residual, say


def residual_by_hand(edits):
    values = {"x": X, "w": W} | {name: value for name, value in edits.items() if name in "xw"}
    formulas = {
        "a": lambda: values["x"] @ values["w"],
        "b": lambda: np.maximum(values["a"], 0),
        "c": lambda: values["a"] + values["b"],
        "d": lambda: np.tanh(values["c"]),
        "y": lambda: values["d"] * values["x"],
    }
    for name, formula in formulas.items():
        values[name] = edits[name] if name in edits else formula()
    return values


def loop_by_hand(edits):
    values = {"x": X, "half": np.float32(0.5)} | {name: edits[name] for name in ("x", "half") if name in edits}
    carried = values["x"]
    for _ in range(3):
        carried = (carried + values["x"]) * values["half"]
    values["last"] = edits.get("last", carried)
    return values | {"y": edits.get("y", -values["last"])}


@pytest.mark.parametrize("memory", [1 << 30, 4000, 0])
@pytest.mark.parametrize(("make", "by_hand"), [(residual, residual_by_hand), (looping, loop_by_hand)])
def test_any_walk_agrees_with_a_fresh_run(tmp_path, make, by_hand, memory):
    path, original = make(tmp_path), by_hand({})

    class Walk(RuleBasedStateMachine):
        @initialize()
        def start(self):
            self.debugger, self.edits = debugger_for(path, memory), []

        @rule(command=st.sampled_from(["next", "step", "rn", "rs", "restart", "continue", "rc"]))
        def move(self, command):
            say(self.debugger, command)

        @rule(name=st.sampled_from(sorted(original)), number=st.integers(-3, 3))
        def edit(self, name, number):
            say(self.debugger, f"set {name} = {number}")
            self.edits.append((name, np.full_like(original[name], number)))

        @precondition(lambda self: self.edits)
        @rule()
        def undo(self):
            say(self.debugger, "undo")
            self.edits.pop()

        @invariant()
        def agrees(self):
            for name, expected in by_hand(dict(self.edits)).items():
                if self.debugger.op is None or self.debugger.has_value(self.debugger.model.find_tensor(name)):
                    np.testing.assert_array_equal(array(self.debugger, name), expected, err_msg=name)

    run_state_machine_as_test(Walk, settings=settings(max_examples=25, stateful_step_count=25))


def test_history_stays_within_its_budget_and_recomputes_the_same_bits():
    roomy, tight = debugger_for(FOLDER / "shapes.mnn"), debugger_for(FOLDER / "shapes.mnn", 100_000)
    for debugger in (roomy, tight):
        debugger.resume()
    assert tight.history.held <= 100_000 < roomy.history.held / 2
    for tensor in reversed(roomy.history.writes):
        assert tight.read(tensor).array.tobytes() == roomy.read(tensor).array.tobytes()
        assert tight.history.held <= 100_000


def test_an_edit_inside_a_loop_holds_for_that_iteration_only(tmp_path):
    debugger = debugger_for(looping(tmp_path))
    say(debugger, "break Mul if iteration == 1", "continue", "set sum = 0", "delete", "continue")
    np.testing.assert_array_equal(array(debugger, "y"), -X * 0.5)


def test_an_edit_goes_back_to_the_first_reader_and_leaves_the_old_array_alone(tmp_path):
    debugger = debugger_for(residual(tmp_path))
    say(debugger, "continue")
    old = array(debugger, "b")
    assert "before #2 Add" in say(debugger, "set b[0, :2] = [7, 8]")
    assert array(debugger, "b")[0, :2].tolist() == [7, 8]
    np.testing.assert_array_equal(old, np.maximum(X @ W, 0))


def test_set_reads_a_file(tmp_path):
    debugger = debugger_for(residual(tmp_path))
    np.save(tmp_path / "d.npy", W[:2])
    say(debugger, f"set d = {tmp_path / 'd.npy'}", "continue")
    np.testing.assert_array_equal(array(debugger, "y"), W[:2] * X)


@pytest.mark.parametrize(
    ("line", "cause"),
    [("set trips = 1.5", "int64"), ("set x = [1, 2]", "is 2×8"), ("set x[9] = 1", "2×8"), ("set x", "set TENSOR")],
)
def test_a_bad_edit_changes_nothing(tmp_path, line, cause):
    debugger = debugger_for(looping(tmp_path))
    with pytest.raises(UsageError, match=cause):
        say(debugger, line)
    assert not debugger.edits


def test_an_edit_ahead_in_a_running_loop_is_for_the_turn_under_way(tmp_path):
    debugger = debugger_for(looping(tmp_path))
    assert "only in body, iteration 1" in say(debugger, "break Mul if iteration == 1", "continue", "set next = 0")
    assert debugger.moment.iterations[-1][1] == 1
    say(debugger, "delete", "continue")
    np.testing.assert_array_equal(array(debugger, "y"), -X * 0.5)
