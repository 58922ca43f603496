import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from inspector.debugger.class_names import read_class_names
from inspector.debugger.commands import execute
from inspector.debugger.core import Debugger
from inspector.inputs.feed import InputOptions
from inspector.job import Job
from runtime.display.scores import top_indices
from runtime.errors import OpscopeError
from samples import located
from tests.oracles.onnx import make_model, node, save

NAMES = ["tench", "great white shark", "hen"]


def names_in(folder, name, text):
    (path := folder / name).write_bytes(text.encode())
    return read_class_names(path)


def finished(folder, scores, op="Identity", output="out"):
    scores = np.asarray(scores, np.float32)
    path = save(make_model([node(op, "x", output)], {"x": scores}, output), folder / "model.onnx")
    debugger = Debugger(Job.open(path, InputOptions(arrays={"x": scores})))
    debugger.resume()
    return debugger


def best(debugger, tensor="out"):
    return execute(debugger, f"info value {tensor}").data["best"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "tench\ngreat white shark\nhen"),
        ("a.names", "\ufefftench \r\n\r\ngreat white shark\r\nhen\r\n\r\n"),
        ("a.txt", "0 tench\n1 great white shark\n2 hen\n"),
        ("a.csv", 'id;name\n0;tench\n1;"great white shark"\n2;hen\n;\n'),
        ("a.txt", "{0: 'tench',\n 1: 'great white shark',\n 2: 'hen'}"),
        ("a.csv", "name,id\nhen,2\ntench,0\ngreat\xa0white shark,1"),
        ("a.csv", "0.0,tench\n1.0,great white shark\n2.0,hen"),
        ("a.json", json.dumps(NAMES)),
        ("a.JSON", json.dumps({"2": "hen", "0": "tench", "1": "great white shark"})),
        ("a.json", json.dumps({name: index for index, name in enumerate(NAMES)})),
        ("a.json", json.dumps({index: ["n0144", name] for index, name in enumerate(NAMES)})),
        ("config.json", json.dumps({"depths": [3], "id2label": dict(enumerate(NAMES))})),
    ],
)
def test_every_form_gives_the_same_names(tmp_path, name, text):
    assert names_in(tmp_path, name, text).by_index == dict(enumerate(NAMES))


@pytest.mark.parametrize(
    "lines",
    [["1 star", "2 stars", "3 stars"], ["0", "1", "2"], ["class 0", "class 1"], ["[PAD]", "0 x", ",", "a", "b"]],
)
def test_a_name_may_begin_with_a_number(tmp_path, lines):
    assert list(names_in(tmp_path, "a.txt", "\n".join(lines)).by_index.values()) == lines


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "\n", "no names"),
        ("a.txt", "0 a\n1 b\n1 c", "1 comes twice"),
        ("a.txt", "0 a\n1 b\nc\n3 d", "'c' does not"),
        ("a.json", '{"a": 0, "b": 0}', "both 'a' and 'b'"),
        ("a.json", '{"a": -1}', "not an index"),
        ("a.json", '{"hidden_size": 3, "name": "x"}', "id2label"),
        ("a.json", '["a", null]', "not a name"),
        ("a.json", '{"model": {"vocab": [3]}}', "damaged"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, text, cause):
    with pytest.raises(OpscopeError, match=f"{name}.*{cause}"):
        names_in(tmp_path, name, text)


def test_names_are_used_only_where_their_places_are_certain(tmp_path):
    plain = names_in(tmp_path, "a.txt", "a\nb\nc")
    background = names_in(tmp_path, "b.txt", "background\na\nb")
    assert plain.fitted_to(4) is None and plain.fitted_to(2) is None
    assert background.fitted_to(2).by_index == {0: "a", 1: "b"} and background.fitted_to(4).of(1) == "a"
    debugger = finished(tmp_path, [[-4, 3, 2, 1]])
    debugger.class_names = plain
    assert "3 names for 4 classes" in execute(debugger, "info value out").text()


def test_logits_are_ranked_by_softmax_and_probabilities_stay_as_they_are(tmp_path):
    logits = np.array([[-3.9, 1.0, 0.5]])
    wanted = (np.exp(logits) / np.exp(logits).sum())[0, [1, 2, 0]]
    (tmp_path / "names.txt").write_text("\n".join(NAMES))
    for op in ("Identity", "Softmax"):
        debugger = finished(tmp_path, logits, op)
        execute(debugger, f"labels {tmp_path / 'names.txt'}")
        assert [each["name"] for each in best(debugger)] == ["great white shark", "hen", "tench"]
        np.testing.assert_allclose([each["probability"] for each in best(debugger)], wanted, 1e-5)


@pytest.mark.parametrize(
    ("output", "numbers"), [("out", [0.6, -0.8]), ("out", [120, 64]), ("embedding", [3, -2]), ("scores", [[3], [-2]])]
)
def test_embeddings_coordinates_and_anchors_are_not_ranked(tmp_path, output, numbers):
    assert best(finished(tmp_path, [numbers], output=output), output) == []


def test_the_logits_before_a_final_softmax_are_ranked_too():
    debugger = Debugger(Job.open(located("sample:shapes.mnn")))
    debugger.resume()
    logits, classes = ([each["probability"] for each in best(debugger, name)] for name in ("logits", "classes"))
    assert len(logits) == 4 and logits == pytest.approx(classes, rel=1e-4)


def test_the_tokenizer_beside_the_model_names_the_last_position(tmp_path):
    vocabulary = {f"t{index}": index for index in range(30)} | {"ĠMÃ¼nchen": 30}
    added = [{"id": 31, "content": "<eos>"}]
    description = {"model": {"vocab": vocabulary}, "added_tokens": added, "decoder": {"type": "ByteLevel"}}
    (tmp_path / "tokenizer.json").write_text(json.dumps(description))
    logits = np.zeros((1, 2, 33))
    logits[0, 0, 3], logits[0, 1, 30:32] = 20, (9, 8)
    debugger = finished(tmp_path, logits)
    assert [each["name"] for each in best(debugger)[:2]] == ["' München'", "'<eos>'"]
    top = execute(debugger, "print topk(softmax(out), 1)")
    assert top.data["indices"].tolist() == [[[3], [30]]] and "' München'" in top.text() and "t3" in top.json()
    assert "München" not in execute(debugger, "print topk(out[0, 1, 1:], 3)").text()


def test_a_detector_counts_a_class_together_with_its_objectness(tmp_path):
    table = np.zeros((1, 100, 8))
    table[0, :, :4] = 300
    table[0, 7, 4:], table[0, 9, 4:] = (0.01, 0.99, 0, 0), (0.9, 0, 0, 0.5)
    debugger = finished(tmp_path, table)
    debugger.class_names = names_in(tmp_path, "a.txt", "\n".join(NAMES))
    first = best(debugger)[0]
    assert (first["name"], first["at"], first["probability"]) == ("hen", [0, 9, 7], pytest.approx(0.45))


def test_queries_that_find_nothing_are_passed_over(tmp_path):
    logits = np.tile([0.0, 0, 9], (1, 10, 1))
    logits[0, 6] = 0, 5, 0
    assert [each["at"] for each in best(finished(tmp_path, logits, output="logits"), "logits")] == [[0, 6, 1]]


@given(arrays(np.int8, (3, 6), elements=st.integers(-2, 2)), st.integers(1, 7), st.integers(0, 1))
def test_top_indices_are_the_start_of_a_stable_sort(scores, count, axis):
    whole = np.argsort(-scores, axis, kind="stable")
    assert top_indices(scores, count, axis).tolist() == whole.take(range(min(count, whole.shape[axis])), axis).tolist()


def test_long_runs_of_separators_take_no_quadratic_time(tmp_path):
    names = ["a" + " " * 300_000 + "b", "0 a" + "," * 300_000 + "b"]
    (tmp_path / "labels.txt").write_text("\n".join(names))
    assert list(read_class_names(tmp_path / "labels.txt").by_index.values()) == names
