"""The arguments of the Python interface, which no command-line parser has checked."""

import pytest

import inspector
from samples import FOLDER

MODEL = FOLDER / "shapes.mnn"


@pytest.mark.parametrize("name", ["float16", "FP16", "fp32"])
def test_an_unknown_precision_is_refused(name):
    with pytest.raises(inspector.OpscopeError, match=f"fp16 or bf16, not '{name}'"):
        inspector.open(MODEL, precision=name)
    with pytest.raises(inspector.OpscopeError, match="fp16 or bf16"):
        inspector.diff(MODEL, MODEL, precision=name)


def test_only_takes_one_name_or_several():
    assert inspector.open(MODEL, only="stem").outputs == ["stem"]
    assert inspector.open(MODEL, only=["stem", "mix1"]).outputs == ["stem", "mix1"]
