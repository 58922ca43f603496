"""Comparing the weights of the ops behind a difference, also where one side has folded a BatchNorm into them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from inspector.compare.match.structure import linear_chain
from inspector.compare.pair import Basis, Sides
from inspector.compare.suspect_range import Span, ops_in
from runtime.metrics import is_numeric, measure, numbers
from runtime.model import Op
from runtime.primitives.core import Kind
from runtime.record import NO_WORK, RunRecord
from runtime.replay import like, replay_part
from runtime.value import Array, Value, is_float

MAX_OPS = 4  # on each side, counted back from the wrong tensor


@dataclass(frozen=True, slots=True)
class ConstantPair:
    op: Op  # of the model
    name: str
    reference_name: str
    error: float
    caveat: str = ""  # the end of the sentence that reports the pair


@dataclass(frozen=True, slots=True)
class _Constant:
    op: Op
    name: str
    array: Array
    folded: bool = False


def constants_of(record: RunRecord, op: Op) -> dict[str, Value]:
    slots = {**{record.labels[each]: each for each in op.reads if not record.varies(each)}, **op.weights}
    values = {name: record.value_of(each) for name, each in slots.items()}
    return {name: value for name, value in values.items() if value and is_numeric(value)}


def compare_constants(sides: Sides, around: Span) -> list[ConstantPair]:
    """Each weight of the model beside the nearest of its size in the reference."""
    records = (
        (sides.actual, around.actual, around.actual_failed),
        (sides.expected, around.expected, around.expected_failed),
    )
    ops = [ops_in(record, tensors, failed)[-MAX_OPS:] for record, tensors, failed in records]
    scaled = [_scaling_after_product(record, tensors) for record, tensors, _ in records]
    unfolded = [bool(own) and not other for own, other in zip(scaled, scaled[::-1], strict=True)]
    own_constants, others = (
        list(_folded(record, side_ops, scaling) if fold else _plain(record, side_ops))
        for (record, _, _), side_ops, scaling, fold in zip(records, ops, scaled, unfolded, strict=True)
    )
    errors = [
        [
            (_error(constant.array, each.array, sides.tolerance), each)
            for each in others
            if each.array.size == constant.array.size > 1
        ]
        for constant in own_constants
    ]
    # A weight that has found its equal is not the counterpart of another, such as a bias that the reference lacks.
    taken = {id(each) for row in errors for error, each in row if error[0] <= sides.tolerance}
    found = []
    for constant, row in zip(own_constants, errors, strict=True):
        measured = [(error, each) for error, each in row if error[0] <= sides.tolerance or id(each) not in taken]
        if not measured:
            continue
        error, other = min(measured, key=lambda each: each[0][0])
        if constant.folded or other.folded:
            found.append(
                ConstantPair(constant.op, constant.name, other.name, error[0], ", with the BatchNorm folded in")
            )
        elif not any(unfolded):
            found.append(ConstantPair(constant.op, constant.name, other.name, error[0]))
        elif error[1] is not None:
            caveat = ", allowing a scale for each channel"
            found.append(ConstantPair(constant.op, constant.name, other.name, error[1], caveat))
    return found


def _plain(record: RunRecord, ops: Sequence[Op]) -> Iterator[_Constant]:
    for op in ops:
        for name, value in constants_of(record, op).items():
            if is_float(value.dtype) or value.quant:
                yield _Constant(op, name, numbers(value))


def _scaling_after_product(record: RunRecord, tensors: list[int]) -> list[int]:
    """A product and the tensors after it that only scale and shift it by constants, if there are any."""
    products = [each for each in tensors if Kind.PRODUCT in record.work.get(each, NO_WORK).kinds]
    chain = [each for each in linear_chain(record, products[-1]) if each in tensors] if products else []
    scales = any(record.work[each].primitives & {"mul", "div", "batch_norm"} for each in chain[1:])
    return chain if scales else []


def _folded(record: RunRecord, ops: Sequence[Op], chain: list[int]) -> Iterator[_Constant]:
    """The product's weights and bias as a converter would fold them. Without a replay they are left as they are."""
    product, value = record.ops[chain[0]], record.values[chain[0]]
    responses = []
    for fill in (0, 1):
        changed = replay_part(record, {chain[0]: like(value, np.full(value.shape, fill))}, [record.ops[chain[-1]]])
        responses.append(numbers(changed[chain[-1]]) if changed and chain[-1] in changed else None)
    shift, one = responses
    axes = [] if shift is None or one is None else [a for a in range(shift.ndim) if np.ptp(one - shift, axis=a).any()]
    if shift is None or one is None or len(axes) != 1:
        yield from _plain(record, [product])
        return
    scale, shift = (
        np.moveaxis(each, axes[0], 0).reshape(each.shape[axes[0]], -1)[:, 0] for each in (one - shift, shift)
    )
    constants = list(_plain(record, [product]))
    biases = [each for each in constants if each.array.size == scale.size]
    yield _Constant(
        product, biases[0].name if biases else "bias", shift + sum(each.array.ravel() * scale for each in biases), True
    )
    for each in (each for each in constants if each.array.size != scale.size):
        for axis in (axis for axis, size in enumerate(each.array.shape) if size == scale.size):
            yield _Constant(product, each.name, np.moveaxis(np.moveaxis(each.array, axis, -1) * scale, -1, axis), True)


def _error(got: Array, want: Array, tolerance: float) -> tuple[float, float | None]:
    """The error of a weight in the order that fits best, and its error once each channel has its best scale."""
    both = Sides(RunRecord([""], {0: Value.of(got)}), RunRecord([""], {0: Value.of(want)}), tolerance)
    pair = both.loosely(0, 0, Basis.VALUE)
    aligned = both.aligned_reference(pair)
    assert aligned is not None

    def along(axis: int) -> float:
        others = tuple(each for each in range(got.ndim) if each != axis)
        factors = (got * aligned).sum(others, keepdims=True) / np.square(aligned).sum(others, keepdims=True)
        return measure(got, aligned * np.nan_to_num(factors)).scaled

    axes = [axis for axis, size in enumerate(got.shape) if 1 < size < got.size]
    return pair.error, min(map(along, axes), default=None)
