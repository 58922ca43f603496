"""How far a run's outputs are from those of float32, or from a test case that the model stores."""

import math
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from inspector.check.finding import Finding, Problem
from inspector.check.nonfinite import first_index
from runtime.metrics import is_discrete, is_numeric, masked, measure, numbers, scaled_errors
from runtime.model import Example, Model
from runtime.precision import Precision
from runtime.text import show_number
from runtime.value import Array, Value, show_shape

EXAMPLE_TOLERANCE = 1e-3
# Rounding alone moves the logits of a pretrained MobileNetV3 by half of this.
WRONG_ABOVE = {"fp16": 0.02, "bf16": 0.16}
WRONG_ABOVE_IF_QUANTISED = 0.16  # the least rounding then moves some values by a whole step
# A steep function magnifies rounding in a few places, such as the edges of a segmentation mask.
RARE_SHARE = 0.01
RARE_MARGIN = 5


def is_wrong(error: float, precision: Precision, tensors: Iterable[Value]) -> bool:
    """Whether an output's error is a fault. The limit is higher if any of the run's `tensors` is quantised."""
    return error > (WRONG_ABOVE_IF_QUANTISED if any(each.quant for each in tensors) else WRONG_ABOVE[precision.name])


def output_error(got: Value | None, want: Value, precision: Precision) -> float:
    """The scaled error beyond the type's rounding or, for indices and truth values, the share that differs."""
    if got is None or got.shape != want.shape:
        return math.inf
    if not is_numeric(want) or not want.size:
        return 0.0
    if is_discrete(want):
        return float(np.mean(got.array != want.array))
    errors = _element_errors(got, want, precision)
    if not 0 < (largest := float(errors.max())) < math.inf:
        return largest
    return max(float(np.quantile(errors, 1 - RARE_SHARE, method="higher")), largest / RARE_MARGIN)


@np.errstate(all="ignore")
def _element_errors(got: Value, want: Value, precision: Precision) -> Array:
    half, exact = numbers(got), numbers(want)
    alike = (~np.isfinite(exact) & ((half == exact) | np.isnan(half) & np.isnan(exact))) | masked(half, exact)
    half, exact = np.where(alike, 0, half), np.where(alike, 0, exact)
    gaps = np.abs(half - exact)
    if not np.isfinite(gaps).all():
        return np.where(np.isfinite(gaps), 0, np.inf)
    # Small probabilities round to the smallest numbers of the type, which matters only if nothing else is left.
    noise = 2 * precision.smallest if (np.abs(exact) > precision.smallest).any() else 0.0
    return scaled_errors(half, exact, gaps, rounding=2 * precision.epsilon, noise=noise)


def worst_output(
    got: Mapping[int, Value], exact: Mapping[int, Value], precision: Precision
) -> tuple[float, int | None]:
    """The largest error, and the output that has it."""
    errors = ((output_error(got.get(index), want, precision), index) for index, want in exact.items())
    return max(errors, key=lambda each: each[0], default=(0.0, None))


def wrong_output(model: Model, index: int, got: Value | None, want: Value, precision: Precision) -> Finding:
    error = output_error(got, want, precision)
    if got is None:
        reason = "is computed only in float32"
    elif got.shape != want.shape:
        reason = f"has the shape {show_shape(got.shape)}, where float32 gives {show_shape(want.shape)}"
    elif is_discrete(want):
        reason = f"differs from float32 in {error:.0%} of its elements"
    else:
        place = first_index(_element_errors(got, want, precision))
        half, exact = (show_number(float(numbers(each)[place])) for each in (got, want))
        reason = f"is finite but wrong, by {show_number(error, 2)}: {half} at {list(place)} is {exact} in float32"
    return Finding(Problem.PRECISION, index, model.producer.get(index), reason)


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
