"""How far a run's outputs are from those of float32, or from a test case that the model stores."""

import math
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from inspector.check.finding import Finding, Problem
from runtime.metrics import is_discrete, is_numeric, measure, numbers
from runtime.model import Example, Model
from runtime.precision import Precision
from runtime.text import show_number
from runtime.value import Value, show_shape

EXAMPLE_TOLERANCE = 1e-3
# Rounding alone moves the logits of a pretrained MobileNetV3 by half of this.
WRONG_ABOVE = {"fp16": 0.02, "bf16": 0.16}
WRONG_ABOVE_IF_QUANTISED = 0.16  # the least rounding then moves some values by a whole step


def is_wrong(error: float, precision: Precision, tensors: Iterable[Value]) -> bool:
    """`tensors` are those of the run."""
    return error > (WRONG_ABOVE_IF_QUANTISED if any(each.quant for each in tensors) else WRONG_ABOVE[precision.name])


def output_error(got: Value | None, want: Value, precision: Precision) -> float:
    """The scaled error beyond the type's rounding or, for indices and truth values, the share that differs."""
    if got is None or got.shape != want.shape:
        return math.inf
    if not is_numeric(want) or not want.size:
        return 0.0
    if is_discrete(want):
        return float(np.mean(got.array != want.array))
    exact = numbers(want)
    # Small probabilities round to the smallest numbers of the type, which matters only if nothing else is left.
    noise = 2 * precision.smallest if (np.abs(exact) > precision.smallest).any() else 0.0
    return measure(numbers(got), exact, rounding=2 * precision.epsilon, noise=noise).scaled


def worst_output(
    got: Mapping[int, Value], exact: Mapping[int, Value], precision: Precision
) -> tuple[float, int | None]:
    """The largest error, and the output that has it."""
    errors = ((output_error(got.get(index), want, precision), index) for index, want in exact.items())
    return max(errors, key=lambda each: each[0], default=(0.0, None))


def wrong_output(model: Model, index: int, got: Value | None, want: Value, error: float) -> Finding:
    if got is None:
        reason = "is computed only in float32"
    elif got.shape != want.shape:
        reason = f"has the shape {show_shape(got.shape)}, where float32 gives {show_shape(want.shape)}"
    elif is_discrete(want):
        reason = f"differs from float32 in {error:.0%} of its elements"
    else:
        gaps = np.nan_to_num(np.abs(numbers(got) - numbers(want)) / (np.abs(numbers(want)) + _typical(want)))
        place = tuple(map(int, np.unravel_index(gaps.argmax(), gaps.shape)))
        half, exact = (show_number(float(numbers(each)[place])) for each in (got, want))
        reason = f"is finite but wrong, by {show_number(error, 2)}: {half} at {list(place)} is {exact} in float32"
    return Finding(Problem.PRECISION, index, model.producer.get(index), reason)


def _typical(value: Value) -> float:
    return float(np.median(np.abs(numbers(value)))) or 1e-30


def examples_of(model: Model, inputs: Mapping[int, Value]) -> list[Example]:
    """The stored test cases that have these inputs."""
    return [
        example
        for example in model.examples
        if example.expected
        and all(
            index in example.inputs and np.array_equal(example.inputs[index].array(), value.array)
            for index, value in inputs.items()
        )
    ]


def unexpected_outputs(model: Model, example: Example, outputs: Mapping[int, Value]) -> Iterator[Finding]:
    for index, expected in example.expected.items():
        if got := outputs.get(index):
            want = Value.of(expected.array()).with_quant(got.quant)
            if got.shape != want.shape:
                how = f"in shape, {show_shape(want.shape)}"
            elif (error := measure(numbers(got), numbers(want)).scaled) > EXAMPLE_TOLERANCE:
                how = f"by {show_number(error, 2)}"
            else:
                continue
            reason = f"differs from what the test case in the file expects, {how}"
            yield Finding(Problem.EXAMPLE, index, model.producer.get(index), reason)
