"""Tensors that carry little or nothing of the input: dead, constant or saturated."""

from collections.abc import Iterator

import numpy as np

from inspector.check.channels import clipped
from inspector.check.finding import Finding, Problem
from inspector.check.op_runs import OpRun
from runtime.metrics import is_discrete, is_numeric
from runtime.text import show_number
from runtime.value import Value

DEGENERATE = (Problem.DEAD, Problem.CONSTANT, Problem.SATURATED)
MIN_ELEMENTS = 4
CLIPPED_SHARE = 0.05  # of a quantised tensor's elements
FLAT_SHARE = 0.9  # of an activation's elements
_PLATEAUS = {"sigmoid": (0, 1), "hard_sigmoid": (0, 1), "tanh": (-1, 1), "relu6": (6,)}


def _is_constant(value: Value) -> bool:
    array = value.array
    return value.size > 0 and bool(array.flat[0] == array.flat[-1] and array.min() == array.max())


def degenerate_results(run: OpRun) -> Iterator[Finding]:
    """A tensor that is computed from a dead one is not reported again."""
    if not run.varies or not run.tape or run.op.subgraphs:
        return
    for index, value in run.results.items():
        if not is_numeric(value) or is_discrete(value) or value.size < MIN_ELEMENTS:
            continue
        if _is_constant(value):
            operands = (run.operands[each] for each in run.varying if each in run.operands)
            if not any(is_numeric(each) and _is_constant(each) for each in operands):
                if number := float(value.real.flat[0]):
                    yield Finding(Problem.CONSTANT, index, run.op.index, f"is {show_number(number)} everywhere")
                else:
                    yield Finding(Problem.DEAD, index, run.op.index, "is all zeros")
        elif reason := _saturation(run, value):
            yield Finding(Problem.SATURATED, index, run.op.index, reason)


def _saturation(run: OpRun, value: Value) -> str | None:
    if value.quant:
        if run.computations and (share := float(clipped(value).mean())) >= CLIPPED_SHARE:
            return f"has {share:.0%} of its elements at the ends of its range"
    elif plateaus := _PLATEAUS.get(run.tape[-1].name):
        share = sum(float((np.abs(value.array - each) < 1e-3).mean()) for each in plateaus)
        if share >= FLAT_SHARE:
            return f"has {share:.0%} of its elements at {' or '.join(map(str, plateaus))}"
    return None
