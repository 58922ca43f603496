"""Ops whose MNN kernel gives a finite number where the definition gives NaN or Inf."""

from collections.abc import Iterator

import numpy as np

from runtime.formats.mnn.bugs.rule import Rule
from runtime.model import Op
from runtime.value import Value

_EXP_OVERFLOW = np.log(np.finfo(np.float32).max)


def exponential(op: Op, x: Value) -> Iterator[str]:
    if op.variant == "EXP" and (x.array > _EXP_OVERFLOW).any():
        yield "MNN 3.6.1 clamps the argument of EXP to 87, so it gives 6e37 here in place of Inf."


def relu(op: Op, x: Value) -> Iterator[str]:
    if np.isnan(x.array).any():
        yield f"On x86, MNN 3.6.1's {op.type} turns NaN into a finite number, so the NaN does not show after this op."


def softmax(op: Op, x: Value) -> Iterator[str]:
    if np.isneginf(x.array).all(op.attrs.get("axis", 1)).any():
        yield "MNN 3.6.1 clamps the exponents in Softmax, so a row of only -Inf gives finite numbers in place of NaN."


RULES: dict[str, Rule] = {"UnaryOp": exponential, "ReLU": relu, "ReLU6": relu, "Softmax": softmax}
