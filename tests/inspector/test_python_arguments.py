"""The arguments of the Python interface, which no command-line parser has checked."""

import numpy as np
import pytest

import inspector
from samples import FOLDER

MODEL = FOLDER / "shapes.mnn"
IMAGE = np.zeros((1, 3, 48, 48), np.float32)


@pytest.mark.parametrize("inputs", [IMAGE, (IMAGE,), [IMAGE]], ids=["array", "tuple", "list"])
def test_inputs_without_names_are_not_ignored(inputs):
    with pytest.raises(inspector.OpscopeError, match="Give the inputs by name"):
        inspector.open(MODEL, inputs)


def test_a_sample_is_an_input_as_it_is_for_the_command():
    by_name, by_path = (inspector.open(MODEL, each)["image"] for each in ("sample:shapes.png", FOLDER / "shapes.png"))
    np.testing.assert_array_equal(by_name, by_path)


@pytest.mark.parametrize("name", ["float16", "FP16", "fp32"])
def test_an_unknown_precision_is_refused(name):
    with pytest.raises(inspector.OpscopeError, match=f"fp16 or bf16, not '{name}'"):
        inspector.open(MODEL, precision=name)
    with pytest.raises(inspector.OpscopeError, match="fp16 or bf16"):
        inspector.diff(MODEL, MODEL, precision=name)


def test_only_takes_one_name_or_several():
    assert inspector.open(MODEL, only="stem").outputs == ["stem"]
    assert inspector.open(MODEL, only=["stem", "mix1"]).outputs == ["stem", "mix1"]
