"""Tensors that carry little or nothing of the input: dead, constant or saturated."""

from collections.abc import Iterator

import numpy as np

from inspector.check.channels import clipped
from inspector.check.finding import Event, Finding
from runtime.metrics import is_discrete, is_numeric
from runtime.text import show_number
from runtime.value import Value

FEWEST_ELEMENTS = 4
CLIPPED = 0.05  # of a quantised tensor's elements
FLAT = 0.9  # of an activation's
_PLATEAUS = {"sigmoid": (0, 1), "hard_sigmoid": (0, 1), "tanh": (-1, 1), "relu6": (6,)}


def _is_constant(value: Value) -> bool:
    array = value.array
    return value.size > 0 and bool(array.flat[0] == array.flat[-1] and array.min() == array.max())


def idle(event: Event) -> Iterator[Finding]:
    """Only where it begins: what is made from a dead tensor is no news."""
    if not event.varies or not event.tape:
        return
    for index, value in event.results.items():
        if not is_numeric(value) or is_discrete(value) or value.size < FEWEST_ELEMENTS:
            continue
        operands = [event.operands[each] for each in event.varying if each in event.operands]
        if _is_constant(value):
            if not any(is_numeric(each) and _is_constant(each) for each in operands):
                number = float(value.real.flat[0])
                kind, reason = (
                    ("constant", f"is {show_number(number)} everywhere") if number else ("dead", "is all zeros")
                )
                yield Finding(kind, index, event.op, reason)
        elif value.quant:
            if event.work and (share := float(clipped(value).mean())) >= CLIPPED:
                yield Finding("saturated", index, event.op, f"has {share:.0%} of its elements at the ends of its range")
        elif plateaus := _PLATEAUS.get(event.tape[-1].name):
            share = sum(float((np.abs(value.array - each) < 1e-3).mean()) for each in plateaus)
            if share >= FLAT:
                yield Finding(
                    "saturated",
                    index,
                    event.op,
                    f"has {share:.0%} of its elements at {' or '.join(map(str, plateaus))}",
                )
