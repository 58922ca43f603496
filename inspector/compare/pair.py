"""Pairs of tensors, one from the model and one from the reference, and how they are measured."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple, TypeAlias, TypedDict, cast

import numpy as np

from inspector.compare.output_parts import part_scales
from inspector.compare.permutation import SAME_ORDER, Permutation, by_layout, sample_positions
from runtime.metrics import FLOAT32_ROUNDING, MASK, UNRELATED, Measures, is_discrete, measure, numbers
from runtime.record import NO_WORK, RunRecord
from runtime.value import Array, Value, is_float

NOISE = 2e-5  # the relative error of a float32 sum that is taken in another order
MAX_TRIES = 4  # candidates that are compared in full, of those that a cheap test cannot tell apart
_SIGMOID_NOISE = 2.5e-7  # Engines compute it as a half plus a polynomial, so small results have no digits of their own.
_PICKS, _MAX_PICKS = {"reduce_max", "max_pool", "top_k", "gather", "gather_elements", "gather_nd"}, 8
_GELU_NOISE, _MAX_GELU_OPS = 1e-6, 4  # Near x = -5, 1 + erf cancels to its last digits, and x multiplies those.
_EPSILONS = {"float16": 2**-10, "bfloat16": 2**-7}


class Basis(StrEnum):
    """Why two tensors are taken to be the same one."""

    STATED = "stated"  # inputs, outputs, and the files of an engine's dump
    NAME = "name"
    VALUE = "value"
    STRUCTURE = "structure"


class Verdict(StrEnum):
    AGREES = "agrees"
    DIFFERS = "differs"
    TIE = "tie"  # other positions were chosen among equal values
    RANDOM = "random"  # other samples of the same distribution
    ROUNDING = "rounding"  # over the tolerance, but only by rounding here or earlier
    REWRITTEN = "rewritten"  # a step of another formula for the same result


@dataclass(frozen=True, slots=True)
class Pair:
    tensor: int
    reference: int
    permutation: Permutation | None  # None if the shapes differ
    measures: Measures
    basis: Basis
    verdict: Verdict

    @property
    def agrees(self) -> bool:
        return self.verdict is Verdict.AGREES

    @property
    def differs(self) -> bool:
        return self.verdict is Verdict.DIFFERS

    @property
    def error(self) -> float:
        """The measure that decides."""
        return self.measures.scaled


Pairs: TypeAlias = dict[int, Pair]  # by tensor of the model


class Likeness(NamedTuple):
    """How alike two tensors of one size are in a sample of their elements, in the order that fits best."""

    distance: float  # relative to the larger one's length
    related: bool  # whether they are near each other, or at least rise and fall together
    permutation: Permutation


class Allowance(TypedDict):
    rounding: float
    noise: float


@dataclass(frozen=True, eq=False)
class Sides:
    """The two runs that are compared, with the ways to compare a tensor of one with a tensor of the other."""

    actual: RunRecord  # of the model
    expected: RunRecord  # of the reference
    tolerance: float
    carried: frozenset[int] = frozenset()  # the model's inputs that each side feeds from its own run before

    def replayed(self, actual: Mapping[int, Value], expected: Mapping[int, Value] | None = None) -> Sides:
        """The same two runs with some other values."""
        return replace(self, actual=_overlaid(self.actual, actual), expected=_overlaid(self.expected, expected or {}))

    @cached_property
    def is_quantised(self) -> bool:
        """Whether either side computes with quantised tensors."""
        runs = self.actual, self.expected
        return any(value.quant and run.varies(tensor) for run in runs for tensor, value in run.values.items())

    @cached_property
    def has_half_precision(self) -> bool:
        """Whether either side holds results in 16-bit floats. A precision that is only simulated does not count."""
        runs = self.actual, self.expected
        types = {value.dtype for run in runs for tensor, value in run.values.items() if run.varies(tensor)}
        return any(dtype.name in _EPSILONS for dtype in types)

    @cached_property
    def _measured(self) -> dict[tuple[int, int, Permutation], Measures]:
        """Matching tries a pair on several grounds, and it is measured only once."""
        return {}

    def same_size(self, tensor: int, reference: int) -> bool:
        return self.actual.values[tensor].size == self.expected.values[reference].size

    def values(self, tensor: int, reference: int) -> tuple[Value, Value]:
        """Both values. Raw integers on one side take the other side's scale, since dumps and some files have none."""
        got, want = self.actual.values[tensor], self.expected.values[reference]
        if want.dtype.itemsize == 1 and not want.quant and is_float(got.dtype) and tensor in self.actual.origin:
            want = _with_scale_of(want, self.actual.values[self.actual.origin[tensor]])  # It was dequantised since.
        return (_with_scale_of(got, want), _with_scale_of(want, got)) if got.quant or want.quant else (got, want)

    def arrays(self, tensor: int, reference: int) -> tuple[Array, Array]:
        got, want = self.values(tensor, reference)
        return numbers(got), numbers(want)

    def aligned_reference(self, pair: Pair) -> Array | None:
        """The reference's real values, in the shape of the model's tensor."""
        got, want = self.values(pair.tensor, pair.reference)
        return pair.permutation.aligned(numbers(want), got.shape) if pair.permutation else None

    def allowance(self, tensor: int, reference: int) -> Allowance:
        """The differences that the number types explain, as arguments of `measure`."""
        ends = (self.actual, self.actual.origin.get(tensor, tensor)), (self.expected, self.expected.origin[reference])
        types = [record.values[origin].dtype for record, origin in ends]
        types += [precision.dtype] if (precision := self.actual.stepper and self.actual.stepper.precision) else []
        epsilon = max((_EPSILONS.get(dtype.name, 0) for dtype in types if dtype.itemsize == 2), default=0)
        return {
            "rounding": 2 * epsilon or FLOAT32_ROUNDING,
            "noise": _GELU_NOISE
            if _is_gelu(self.actual, tensor)
            else _SIGMOID_NOISE * _holds_sigmoids(self.actual, tensor),
        }

    def compared(self, tensor: int, reference: int, permutation: Permutation | None, basis: Basis) -> Pair:
        if permutation is None:
            return Pair(tensor, reference, None, UNRELATED, basis, Verdict.DIFFERS)
        got, want = self.values(tensor, reference)
        if (measures := self._measured.get(key := (tensor, reference, permutation))) is None:
            aligned, allowance = permutation.aligned(numbers(want), got.shape), self.allowance(tensor, reference)
            measures = measure(numbers(got), aligned, **allowance)
            if 0 < measures.scaled <= self.tolerance and (parts := part_scales(self.actual, tensor)) is not None:
                measures = measure(numbers(got), aligned, **allowance, parts=parts)
            self._measured[key] = measures
        agrees = not measures.absolute if is_discrete(got) and is_discrete(want) else measures.scaled <= self.tolerance
        return Pair(tensor, reference, permutation, measures, basis, Verdict.AGREES if agrees else Verdict.DIFFERS)

    def strictly(self, tensor: int, reference: int, basis: Basis) -> Pair:
        """Compare two tensors as they are, allowing only for layouts and axes of size 1."""
        permutations = by_layout(self.actual.values[tensor], self.expected.values[reference]) or (None,)
        return min(
            (self.compared(tensor, reference, each, basis) for each in permutations), key=lambda pair: pair.error
        )

    def loosely(self, tensor: int, reference: int, basis: Basis) -> Pair:
        """Compare two tensors in whichever order of the elements fits best."""
        permutation = self.likeness(tensor, reference).permutation if self.same_size(tensor, reference) else None
        return self.compared(tensor, reference, permutation, basis)

    def agreeing(self, tensor: int, reference: int, basis: Basis) -> Pair | None:
        """The pair, if the two agree in some order."""
        got, want = self.values(tensor, reference)
        if got.size != want.size:
            return None
        if not got.size:
            return self.compared(tensor, reference, SAME_ORDER, basis)
        samples = sample_positions(got, want)
        sample, rows = map(_without_masks, samples.take(numbers(got), numbers(want)))
        gaps = np.abs(rows - sample).max(1)
        # A sample may miss the largest element, on which the tolerance depends, so this bound is generous.
        near = np.flatnonzero(gaps <= max(30 * self.tolerance, 0.1) * np.abs(rows).max(1) + _SIGMOID_NOISE)
        tries = [samples.permutations[row] for row in near[np.argsort(gaps[near], kind="stable")][:MAX_TRIES]]
        tries.sort(key=lambda each: each not in samples.permutations[: samples.usual])
        return next((pair for each in tries if (pair := self.compared(tensor, reference, each, basis)).agrees), None)

    def likeness(self, tensor: int, reference: int) -> Likeness:
        got, want = self.values(tensor, reference)
        if not got.size:
            return Likeness(0.0, False, SAME_ORDER)
        samples = sample_positions(got, want)
        sample, rows = map(_without_masks, samples.take(numbers(got), numbers(want)))
        products, own, lengths = rows @ sample, float(sample @ sample), np.einsum("ij,ij->i", rows, rows)
        squares = (own + lengths - 2 * products) / np.maximum(lengths, max(own, 1e-60))
        # Among dozens of orders one fits a little by chance, so an unusual one must be twice as near.
        row = int(np.concatenate([squares[: samples.usual], 4 * squares[samples.usual :]]).argmin())
        distance, count = math.sqrt(max(squares[row], 0)), len(sample)
        total, other_total = float(sample.sum()), float(rows[row].sum())
        spreads = (own - total**2 / count) * (lengths[row] - other_total**2 / count)
        correlated = count > 8 and spreads > 0 and (products[row] - total * other_total / count) ** 2 > spreads / 2
        return Likeness(distance, bool(own and (distance < 0.1 or correlated)), samples.permutations[row])


def _holds_sigmoids(record: RunRecord, tensor: int) -> bool:
    """Whether its elements are results of a sigmoid that were at most moved or picked out since."""
    for _ in range(_MAX_PICKS):
        primitives, parents = record.work.get(tensor, NO_WORK).primitives, record.parents.get(tensor)
        if "sigmoid" in primitives or not parents or not primitives <= _PICKS:
            return "sigmoid" in primitives
        tensor = parents[0]
    return False


def _is_gelu(record: RunRecord, tensor: int) -> bool:
    """Whether it is the result of a GELU, which may be written as one op or as x * (1 + erf(x / √2)) / 2."""
    tensors = [record.origin.get(tensor, tensor)]
    for _ in range(_MAX_GELU_OPS):
        work = {each: record.work.get(each, NO_WORK).primitives for each in tensors}
        if any(primitives & {"gelu", "erf"} for primitives in work.values()):
            return True
        tensors = [
            parent for each in tensors if work[each] <= {"add", "mul"} for parent in record.parents.get(each, ())
        ]
    return False


def _overlaid(record: RunRecord, values: Mapping[int, Value]) -> RunRecord:
    if not values:
        return record
    record.origin  # noqa: B018  (The copy shares what the record has worked out.)
    other = copy(record)
    other.values = ChainMap(cast("dict[int, Value]", values), cast("dict[int, Value]", record.values))
    return other


def _with_scale_of(value: Value, other: Value) -> Value:
    quant = other.quant
    if value.quant or quant is None or is_float(value.dtype) or value.dtype.kind == "b":
        return value
    if is_float(other.dtype) and value.dtype.itemsize > 2:  # Text does not tell 2.0 from 2.
        return Value.of(value.array, np.float32).with_layout(value.layout)
    if quant.scale.size > 1:
        return Value.of(value.array.reshape(other.shape)).with_quant(quant) if value.size == other.size else value
    if {value.dtype.name, other.dtype.name} == {"int8", "uint8"}:  # Converters move between the two by adding 128.
        shifted = value.array.astype(np.int16) + (128 if value.dtype == np.int8 else -128)
        return Value.of(shifted).with_layout(value.layout).with_quant(quant)
    return value.with_quant(quant)


def _without_masks(sample: Array) -> Array:
    return np.where((sample > MASK) & (sample < 1e30), sample, 0).astype(np.float64)
