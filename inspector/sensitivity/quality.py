"""How much a model's outputs have suffered, in a form that adds up over a data set."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from runtime.metrics import (
    class_agreement,
    is_class_scores,
    is_discrete,
    is_numeric,
    mean_slice_error,
    measure,
    numbers,
    sqnr,
)
from runtime.model import Model
from runtime.value import Array, Value

LARGEST_LOGIT = 100.0


@dataclass(frozen=True, slots=True)
class Quality:
    """Each field is a sum over the inputs."""

    inputs: int = 0
    total_harm: float = 0.0
    rows: int = 0  # of class scores
    agreeing_rows: int = 0
    total_kl: float = 0.0
    signal: float = 0.0
    noise: float = 0.0
    other_outputs: int = 0  # those that are not class scores

    def __add__(self, other: Quality) -> Quality:
        return Quality(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def harm(self) -> float:
        """What the ranking goes by: the KL divergence of class scores, plus the relative noise of the other outputs."""
        return self.total_harm / max(self.inputs, 1)

    def data(self) -> dict[str, Any]:
        return {
            "harm": self.harm,
            "kl": self.total_kl / self.rows if self.rows else None,
            "top1": self.agreeing_rows / self.rows if self.rows else None,
            "sqnr": sqnr(self.signal, self.noise),
        }


def class_score_outputs(model: Model, outputs: Mapping[int, Value]) -> frozenset[int]:
    """The outputs that are taken for logits or probabilities. KL divergence would overlook errors in the others."""

    def holds_scores(index: int, value: Value) -> bool:
        sizes = [size for size in value.shape if size != 1]
        if not is_numeric(value) or is_discrete(value) or not is_class_scores(array := numbers(value)):
            return False
        are_probabilities = array.min() >= 0 and np.allclose(array.reshape(-1, sizes[-1]).sum(1), 1, atol=0.02)
        is_batch_of_rows = value.rank <= 2 or len(sizes) == 1
        could_be_logits = is_batch_of_rows and -LARGEST_LOGIT < array.min() < 0 and 1 < array.max() < LARGEST_LOGIT
        return bool(are_probabilities or could_be_logits or "logit" in model.labels[index].lower())

    return frozenset(index for index, value in outputs.items() if holds_scores(index, value))


@np.errstate(all="ignore")
def quality_of(got: Mapping[int, Value], exact: Mapping[int, Value], class_scores: Collection[int]) -> Quality:
    """For one input. An output that is missing or has another shape counts as wholly wrong."""
    total = Quality(inputs=1, other_outputs=sum(index not in class_scores for index in exact))
    for index, want in exact.items():
        if not is_numeric(want):
            continue
        if index not in got or got[index].shape != want.shape:
            rows = math.prod(want.shape[:-1]) if index in class_scores else 0
            total += Quality(total_harm=math.inf, rows=rows, total_kl=math.inf) if rows else Quality(total_harm=1.0)
        elif want.size:
            total += _of_output(got[index], want, index in class_scores)
    return total


def _of_output(got: Value, want: Value, holds_scores: bool) -> Quality:
    a, b = numbers(got), numbers(want)
    if is_discrete(want):
        return Quality(total_harm=float(np.mean(a != b)))
    measures = measure(a, b, rounding=math.inf)  # No scaled error is needed, and this spares its work.
    signal, noise = measures.signal, measures.noise
    if holds_scores:
        agrees, kl = class_agreement(a, b)
        return Quality(0, float(kl.mean()), len(kl), int(agrees.sum()), float(kl.sum()), signal, noise)
    return Quality(total_harm=relative_error(a, b) ** 2, signal=signal, noise=noise)


@np.errstate(all="ignore")
def relative_error(got: Array, want: Array) -> float:
    """The relative L2 error of the whole array or of a typical slice, whichever is larger."""
    measures = measure(got, want, rounding=math.inf)
    noise = measures.noise
    overall = noise / measures.signal if measures.signal else math.inf if math.isinf(noise) else float(noise > 0)
    return max(math.sqrt(overall), mean_slice_error(got, want))
