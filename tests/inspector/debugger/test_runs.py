"""Moving through a sequence of runs."""

import json

import numpy as np
import pytest

from inspector import Session
from runtime.errors import UsageError
from tests.models import X, making_nan
from tests.oracles.onnx import make_model, node, save


def test_a_watch_finds_its_run_forwards_and_backwards(tmp_path):
    good, bad = {"x": -abs(X)}, {"x": abs(X)}
    session = Session(making_nan(tmp_path), [good, bad, good, bad, good])
    session.command("watch nan")
    stops = [session.command(line).data for line in ("c", "c", "c", "rc", "rc", "rc")]
    assert [(stop["run"], stop["reason"]) for stop in stops] == [
        (1, "breakpoint"), (3, "breakpoint"), (4, "finished"), (3, "breakpoint"), (1, "breakpoint"), (0, "start"),
    ]  # fmt: skip


def test_without_breakpoints_each_run_ends_by_itself(tmp_path):
    inputs = [{"x": -abs(X) * scale} for scale in (1, 2)]
    session = Session(making_nan(tmp_path), inputs)
    for number, each in enumerate(inputs):
        assert np.allclose(session.run()["y"], np.maximum(np.log(-each["x"]), 0) + each["x"], atol=1e-6)
        assert session.run_number == number


def test_any_run_of_a_stateful_sequence_has_the_state_of_those_before(tmp_path):
    nodes = [node("Add", "x total", "sum"), node("Identity", "sum", "new_total")]
    path = save(make_model(nodes, {"x": X, "total": X}, "new_total"), tmp_path / "sum.onnx")
    session = Session(path, [{"x": np.full_like(X, n)} for n in range(40)], carry={"new_total": "total"})
    session.step()
    for word, number in (("39", 39), ("previous", 38), ("3", 3), ("next", 4), ("0", 0), ("21", 21)):
        session.command(f"switch {word}")
        assert (session.run_number, session.position) == (number, 1)
        assert session["sum"][0, 0] == sum(range(number + 1))
    with pytest.raises(UsageError, match="from 0 to 39"):
        session.switch(40)
    assert "run 5" in session.command("run 5").text() and session["new_total"][0, 0] == 15


def test_a_recording_opens_as_a_sequence_and_diff_searches_all_of_it(opscope):
    command = ["sample:stream_faulty.mnn", "-i", "sample:stream.wav", "--batch", "--json"]
    _, out, err = opscope(*command, "-ex", "diff sample:stream.onnx", "-ex", "next")
    compared, stop = (each["result"] for each in json.loads(out)["results"])
    assert "is used" not in err and stop["run"] == compared["first"]["run"] > 0
