import threading
from collections import Counter

import numpy as np
import pytest

from inspector.debugger.core import Debugger
from inspector.debugger.views.tensors import tensor_facts
from inspector.job import Job
from runtime import execute
from runtime.errors import UsageError
from samples import FOLDER
from tests.models import W, X, array, debugger_for, looping, making_nan, residual, say, with_unknown_op


def test_next_and_reverse_next_move_one_op(tmp_path):
    debugger = debugger_for(residual(tmp_path))
    assert "before #2 Add" in say(debugger, "next 2")
    np.testing.assert_array_equal(array(debugger, "b"), np.maximum(X @ W, 0))
    assert "before #1 Relu" in say(debugger, "rn")
    with pytest.raises(UsageError, match="'b' is not computed yet"):
        array(debugger, "b")


@pytest.mark.parametrize(
    ("where", "stops"),
    [("dense", [0]), ("#3", [3]), ("c", [2]), ("tanh", [3]), ("block/*", [1, 2]), ("`block/add`", [2]), ("M*", [0, 4])],
)
def test_breakpoints_by_name_number_tensor_type_and_glob(tmp_path, where, stops):
    debugger = debugger_for(residual(tmp_path))
    say(debugger, f"break {where}")
    seen = []
    while say(debugger, "continue") and debugger.op:
        seen.append(debugger.op.index)
    assert seen == stops
    say(debugger, "reverse-continue")
    assert debugger.op.index == stops[-1]


def test_conditions_look_at_inputs_before_and_at_results_after(tmp_path):
    debugger = debugger_for(residual(tmp_path))
    say(debugger, "break * if min($in) >= 0", "break Tanh if max($out) > 2", "continue")
    assert debugger.op is None  # no op's first input is all positive, and tanh stays below 1
    say(debugger, "delete", "break * if min($out) >= 0", "run")
    assert (debugger.focus.op, debugger.op.index) == (1, 2)
    say(debugger, "disable", "run")
    assert debugger.op is None


def test_a_condition_that_cannot_be_tested_stops_the_run(tmp_path):
    debugger = debugger_for(residual(tmp_path))
    assert "out of bounds" in say(debugger, "watch $out[5] > 0", "continue")
    assert debugger.op.index == 1


def test_watch_nan_stops_where_it_arises_and_only_there(tmp_path):
    debugger = debugger_for(making_nan(tmp_path))
    assert f"#1 Log. 'b' has {(X > 0).sum()} NaN" in say(debugger, "watch nan", "continue")
    assert "The run is over" in say(debugger, "continue")
    assert "#1 Log" in say(debugger, "reverse-continue")
    assert say(debugger, "print min(a) < 0") == "min(a) < 0 = True"


def test_until_goes_either_way_and_advance_runs_through(tmp_path):
    debugger = debugger_for(residual(tmp_path))
    assert "before #3" in say(debugger, "until d")
    assert "before #1" in say(debugger, "until b")
    assert "before #3" in say(debugger, "advance c")


def test_display_is_printed_at_every_stop(tmp_path):
    debugger = debugger_for(residual(tmp_path))
    assert "not computed yet" in say(debugger, "display b.shape", "next")
    assert "1: b.shape = [2, 8]" in say(debugger, "next")
    assert "b.shape" not in say(debugger, "undisplay 1", "next")


def test_stepping_into_a_loop_and_out(tmp_path):
    debugger = debugger_for(looping(tmp_path))
    assert "Add in body, iteration 0" in say(debugger, "step")
    assert "at the end of body, iteration 0" in say(debugger, "next 3")
    frames = say(debugger, "next", "backtrace").splitlines()
    assert "body, iteration 1" in frames[1] and "Loop 'loop'" in frames[2]
    assert "before #1 Neg" in say(debugger, "finish")
    assert "before #0 Loop" in say(debugger, "reverse-next")
    assert "before #1 Neg" in say(debugger, "next")
    assert "at the end of body, iteration 2" in say(debugger, "reverse-step")


def test_a_breakpoint_inside_a_loop_sees_each_iteration(tmp_path):
    debugger = debugger_for(looping(tmp_path))
    assert "iteration 2" in say(debugger, "break Mul if iteration == 2", "continue")
    assert "The run is over" in say(debugger, "continue")


def test_a_runaway_loop_ends_with_a_message(tmp_path, monkeypatch):
    monkeypatch.setattr(execute, "MAX_ITERATIONS", 50)
    assert "still running after 50 iterations" in say(debugger_for(looping(tmp_path, None)), "continue")


def test_a_runaway_loop_can_be_interrupted_and_inspected(tmp_path):
    debugger = debugger_for(looping(tmp_path, None))
    say(debugger, "step 5")
    threading.Timer(0.05, debugger.interrupt.set).start()
    assert debugger.resume().reason == "interrupted"
    debugger.interrupt.clear()
    np.testing.assert_allclose(array(debugger, "s"), X)


def test_an_op_that_cannot_run_is_passed_by_supplying_its_result(tmp_path):
    debugger = debugger_for(with_unknown_op(tmp_path))
    assert "Mystery" in say(debugger, "continue") and debugger.failure
    say(debugger, "set b = a * 2", "continue")
    np.testing.assert_array_equal(array(debugger, "y"), -2 * np.maximum(X, 0))
    say(debugger, "undo")
    assert debugger.op.index == 1 and not debugger.has_value(debugger.model.find_tensor("b"))


def test_only_runs_just_the_ancestors(tmp_path):
    debugger = debugger_for(residual(tmp_path), only=["b"])
    say(debugger, "continue")
    assert [moment.op.index for moment in debugger.history.moments[:-1]] == [0, 1]
    with pytest.raises(UsageError, match="no tensor named 'nope'"):
        debugger_for(residual(tmp_path), only=["nope"])


def test_counts_fall_region_by_region_and_then_release():
    debugger = debugger_for(FOLDER / "shapes.mnn")
    debugger.ensure_analysis()

    def refs(name):
        return tensor_facts(debugger, debugger.model.find_tensor(name)).refs

    say(debugger, "advance stem")
    assert (refs("stem"), refs("left1")) == ("2/2", "virtual")
    say(debugger, "until shrink2")
    assert refs("stem") == "1/2"
    assert "region 1 of 2" in say(debugger, "step") and refs("stem") == "1/2"
    assert "region 2 of 2" in say(debugger, "step") and refs("stem") == "released"
    assert array(debugger, "stem").shape == (1, 12, 24, 24)
    assert "region 2 of 2" in say(debugger, "step", "reverse-step")


def test_stepping_visits_the_same_ops_as_a_run(tmp_path):
    debugger = debugger_for(looping(tmp_path))
    visits = Counter()
    while debugger.op:
        visits[debugger.op.type] += not (debugger.moment.returning or debugger.regions_done)
        debugger.step()
    assert visits == {"Loop": 1, "Add": 3, "Mul": 3, "Identity": 3, "Neg": 1}


def test_a_breakpoint_does_not_hide_a_watch(tmp_path):
    text = say(debugger_for(making_nan(tmp_path)), "break Relu", "watch nan", "continue")
    assert "Watch 2 (nan) at #1" in text and "Breakpoint 1 (Relu) at #2" in text


def test_advance_runs_through_an_op_that_has_a_breakpoint(tmp_path):
    assert "before #3" in say(debugger_for(residual(tmp_path)), "break 2", "advance 2")


def test_until_goes_back_into_a_loop_that_has_ended(tmp_path):
    assert "Mul in body, iteration 2" in say(debugger_for(looping(tmp_path)), "next", "until Mul")


def test_a_capital_key_means_at_the_prompt_what_it_means_on_the_screen(tmp_path):
    assert "before #1" in say(debugger_for(residual(tmp_path)), "NEXT 2", "N")


def test_a_value_from_an_earlier_turn_says_so(tmp_path):
    debugger = debugger_for(looping(tmp_path))
    assert "next (from body, iteration 0)" in say(
        debugger, "break Mul if iteration == 1", "continue", "print max(next)"
    )
    assert "from" not in say(debugger, "next", "print max(next)")


def test_quantised_values_state_their_units():
    debugger = debugger_for(FOLDER / "stripes.tflite")
    assert "real min" in say(debugger, "next")
    assert "stored integers" in say(debugger, "print max($out)")
    say(debugger, "set #0 = 0.0")
    assert not debugger.read(debugger.model.find_tensor("#0")).real.any()


def test_a_comparison_that_brings_its_inputs_takes_the_run_with_it(tmp_path):
    recorded = debugger_for(residual(tmp_path))
    say(recorded, "continue", f"dump {tmp_path / 'ref.npz'}")
    debugger = Debugger(Job.open(residual(tmp_path)))
    say(debugger, "continue", f"diff {tmp_path / 'ref.npz'}", "continue")
    np.testing.assert_array_equal(array(debugger, "y"), array(recorded, "y"))
