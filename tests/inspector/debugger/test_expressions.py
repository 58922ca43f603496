import numpy as np
import pytest
from PIL import Image

from inspector.debugger.commands import COMMANDS
from inspector.debugger.completion import Completer
from inspector.debugger.core import Debugger
from inspector.debugger.expressions import Expression
from inspector.debugger.functions import FUNCTIONS
from inspector.inputs.feed import InputOptions
from inspector.job import Job
from inspector.quoting import quoted
from runtime.errors import OpscopeError
from runtime.value import Value
from samples import FOLDER
from tests.models import array, say
from tests.oracles.onnx import make_model, node, noise, opened

NAMES = ["x", "conv.weight", "/net/a:0", "b[batch]", "in", "tick`", "bytes"]
X = noise(3, 4)
MODEL = opened(make_model([node("Sum", NAMES, ["y"], name="total")], dict.fromkeys(NAMES, X), "y"))
VALUES = {MODEL.find_tensor(name): Value.of(X + number) for number, name in enumerate([*NAMES, "y"])}
VALUES[MODEL.find_tensor("bytes")] = Value.of([100, -100], np.int8)


def value_of(text):
    return Expression(MODEL, text).evaluate(VALUES.__getitem__)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x[1, ::2]", X[1, ::2]),
        ("x[..., -1] * 2 - 1", X[..., -1] * 2 - 1),
        ("max(abs(x), axis=1)", np.abs(X).max(1)),
        ("np.mean(x)", X.mean()),
        ("x.T.sum(0)", X.T.sum(0)),
        ("conv.weight.max()", X.max() + 1),
        ("/net/a:0", X + 2),
        ("/net/a:0[0]", X[0] + 2),
        ("`b[batch]` + `in`", (X + 3) + (X + 4)),
        ("b[batch]", X + 3),
        ("%0 + (%1)", X + (X + 1)),
        ("7 %4 + x.size % 5", 5),
        ("#0", X + 7),
        ("total[0, 0]", X[0, 0] + 7),
        ("x[0 < x < 1]", X[(X > 0) & (X < 1)]),
        ("not any(isnan(x)) and x.shape[0] == 3", True),
        ("x.reshape(2, -1).shape", [2, 6]),
        ("bytes * 2", [200, -200]),
        ("2 ** -1", 0.5),
        ("9 ** 9 ** 9", np.inf),
        ("1 / 0 > -inf", True),
    ],
)
def test_values(text, expected):
    np.testing.assert_array_equal(value_of(text), expected)


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os')",
        "x.__class__",
        "x.tofile('stolen')",
        "sum(x, out=x)",
        "abs(x, x)",
        "[i for i in x]",
        "(lambda: 1)()",
        "'a' * 9",
        "x[9]",
        "x +",
        "",
        "$out",
        "ones(99999, 1) * ones(1, 99999)",
        "ones(99999, 1)[zeros_like(argsort(ones(99999, 1))), zeros_like(argsort(ones(1, 99999)))]",
        "-" * 5000 + "x",
        "(" * 5000,
    ],
    ids=lambda text: text[:30],
)
def test_everything_else_is_refused(text):
    with pytest.raises(OpscopeError):
        value_of(text)


def test_a_mistyped_name_gets_a_suggestion():
    with pytest.raises(OpscopeError, match=r"Did you mean 'conv\.weight'"):
        value_of("max(conv.wieght)")


def test_every_tensor_can_be_written():
    for tensor in VALUES:
        assert Expression(MODEL, f"({quoted(MODEL, tensor)})").tensor == tensor


def test_help_lists_every_function():
    assert set(FUNCTIONS) <= set(COMMANDS.find("print").details.split())


@pytest.mark.parametrize(
    ("typed", "first"),
    [
        ("reverse-c", "reverse-continue"),
        ("info mov", "info moves"),
        ("p max(con", "p max(conv.weight"),
        ("p `/ne", "p `/net/a:0`"),
        ("b tot", "b total"),
        ("b Su", "b Sum"),
    ],
)
def test_completion(typed, first):
    assert Completer(MODEL)(typed)[0] == first


@pytest.mark.parametrize("command", ["dump", "diff", "profile", "changes", "labels", "cut"])
def test_a_path_is_completed(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "older.onnx").touch()
    assert Completer(MODEL)(f"{command} old") == [f"{command} older.onnx"]


@pytest.mark.parametrize("extension", ["tif", "ppm", "gif"])
def test_set_reads_every_kind_of_image_that_i_does(tmp_path, extension):
    path = tmp_path / f"white.{extension}"
    Image.new("RGB", (48, 48), "white").save(path)
    debugger = Debugger(Job.open(FOLDER / "shapes.mnn"))
    say(debugger, f"set image = {path}")
    assert (array(debugger, "image") == 1).all()


def test_an_image_that_is_set_is_prepared_like_one_given_with_i(tmp_path):
    Image.new("RGB", (48, 48), (255, 0, 51)).save(path := tmp_path / "cat.png")
    debugger = Debugger(Job.open(FOLDER / "shapes.mnn", InputOptions((str(path),), mean="0.5", std="0.25")))
    say(debugger, "set image = 0", f"set image = {path}")
    assert np.allclose(array(debugger, "image")[0, :, 7, 7], [2, -2, -1.2])
