from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import samples
from inspector.analysis.trace import trace_report
from inspector.job import Job
from runtime.errors import UsageError
from runtime.execute import run
from runtime.value import Value
from tests.runtime.plan.nets import Net, random_net


def trace(net, tensor, *index):
    return trace_report(net.model(), net.values.get, tensor, index)


def test_an_element_is_followed_through_moves_to_the_op_that_computed_it():
    net = Net()
    x = net.input(2, 3)
    moved = net.permute(net.op("Concat", x, net.negate(x), axis=0), 1, 0)
    report = trace(net, moved, 2, -1)
    assert [(hop["tensor"], hop["index"], hop["value"]) for hop in report.data["path"]] == [
        ("t3", (2, 3), -6),
        ("t2", (3, 2), -6),
        ("t1", (1, 2), -6),
    ]
    assert report.data["input_windows"] == [{"tensor": "t0", "window": [(1, 2), (2, 3)], "at_most": False}]
    assert "Op #0 UnaryOp 't1' computed it." in report.text()
    assert trace(net, moved, 0, 0).data["end"] == "input"


def test_padding_comes_from_nowhere():
    net = Net()
    assert trace(net, net.pad(net.input(2, 2), [[1, 0], [0, 0]]), 0, 1).data["end"] == "filled"


def test_a_shape_is_no_dependence_on_the_elements():
    net = Net()
    x = net.input(4, 4)
    scaled = net.add(x, net.op("Cast", net.op("Size", x), dstT="DT_FLOAT"))
    assert trace(net, scaled, 1, 2).data["input_windows"][0]["window"] == [(1, 2), (2, 3)]


@pytest.mark.parametrize(("index", "words"), [((0,), "takes 2 indices, not 1"), ((0, 3), r"\[0, 3\] is outside")])
def test_a_bad_index_is_refused(index, words):
    net = Net()
    with pytest.raises(UsageError, match=words):
        trace(net, net.negate(net.input(2, 3)), *index)


@given(st.randoms(use_true_random=True))
def test_every_hop_holds_the_same_number_and_the_window_holds_its_source(rng):
    net = random_net(rng)
    moved = net.ops[-1].inputs[0]
    data = trace(net, moved, *(rng.randrange(size) for size in net.shape(moved))).data
    (number,) = {hop["value"] for hop in data["path"]}
    assert (data["end"] == "filled") <= (number in (0, 0.5))
    if data["end"] == "computed" and abs(number) >= 1:
        (window,) = data["input_windows"]
        assert abs(number) in net.values[net.inputs[0]].array[tuple(slice(*span) for span in window["window"])]


def test_nothing_outside_the_input_window_changes_the_element():
    job = Job.open(Path(samples.__file__).with_name("shapes.mnn"))
    model, ((source, image),) = job.model, job.feed.values.items()
    values, tensor, index = run(model, job.feed.values), model.find_tensor("shuffled1"), (0, 3, 9, 14)
    report = trace_report(model, values.get, tensor, index, job.shapes())
    (window,) = report.data["input_windows"]
    inside = tuple(slice(*span) for span in window["window"])
    assert "at most 147 of 6,912 elements" in report.text()
    spoilt = np.full_like(image.array, np.nan)
    spoilt[inside] = image.array[inside]
    assert run(model, {source: Value.of(spoilt)})[tensor].array[index] == pytest.approx(values[tensor].array[index])
