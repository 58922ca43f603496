"""The ops behind a difference, with their attributes and weights side by side."""

from collections.abc import Iterator, Sequence
from itertools import product, zip_longest
from typing import Any

import numpy as np

from inspector.compare.follow import families
from inspector.compare.pair import Basis, Sides
from inspector.compare.permutation import squeezed
from inspector.compare.span import Span
from inspector.report import Block, Row, Table
from runtime.metrics import is_numeric, measure
from runtime.model import Op
from runtime.record import MOVE, RunRecord
from runtime.stats import stats
from runtime.text import fitted, plural, show_number
from runtime.value import Array, Value, is_float, show_shape

MOST_OPS = 4
SPELT_OUT = 8  # a constant up to this size is shown whole
COLUMN = 48


def ops_in(side: RunRecord, tensors: Sequence[int]) -> list[Op]:
    """The ops that made a span, less those that only rearrange on the way to its end."""
    made = [each for each in tensors if each in side.ops and (side.origin[each] == each or each == tensors[-1])]
    return list({side.ops[each].index: side.ops[each] for each in made}.values())


def _constants(side: RunRecord, op: Op) -> dict[str, Value]:
    assert side.model is not None
    slots = {**{side.labels[each]: each for each in op.reads if not side.varies(each)}, **op.weights}
    values = {name: side.values.get(each) or side.model.tensors[each].stored_value() for name, each in slots.items()}
    return {name: value for name, value in values.items() if value and is_numeric(value)}


def described(side: RunRecord, op: Op, weights: bool) -> dict[str, Any]:
    """For JSON."""
    constants = {name: _summary(value, weights) for name, value in _constants(side, op).items()}
    return {"name": op.name, "type": op.type, "attributes": dict(op.attrs), "constants": constants}


def _summary(value: Value, weights: bool) -> str:
    kind = f"{show_shape(value.shape)} {value.dtype.name}"
    if not weights and (is_float(value.dtype) or value.quant or value.size > SPELT_OUT):
        return kind
    if value.size <= SPELT_OUT:
        return ", ".join(map(show_number, value.real.ravel().tolist())) or "empty"
    found = stats(value.real)
    return f"{show_shape(value.shape)}, {show_number(found.min, 3)} to {show_number(found.max, 3)}"


def _plain(name: str) -> str:
    return name.lower().replace("_", "")


def _unequal(ours: Sequence[Op], theirs: Sequence[Op]) -> dict[str, str]:
    """Attributes that both sides have under one name, with other values. Words differ by format, so need one type."""
    found = {}
    for op, other in product(ours, theirs):
        settings = {_plain(key): value for key, value in other.attrs.items()}
        for key, value in op.attrs.items():
            rival = settings.get(_plain(key))
            alike = type(rival) is type(value) and (op.type == other.type or not isinstance(value, str))
            if alike and repr(rival) != repr(value):
                found[_plain(key)] = (
                    f"{key} is {fitted(str(value), 32).rstrip()} here and {fitted(str(rival), 32).rstrip()} there"
                )
    return found


def side_by_side(sides: Sides, around: Span, weights: bool) -> Iterator[Block]:
    ours, theirs = ops_in(sides.ours, around.ours), ops_in(sides.theirs, around.theirs)
    unequal = _unequal(ours[-MOST_OPS:], theirs[-MOST_OPS:])
    if unequal:
        yield f"The attributes differ: {'; '.join(unequal.values())}."
    yield from _weights_compared(sides, ours[-MOST_OPS:], theirs[-MOST_OPS:])

    def lines(side: RunRecord, ops: list[Op]) -> Iterator[str]:
        if len(ops) > MOST_OPS:
            yield f"({plural(len(ops) - MOST_OPS, 'earlier op')})"
        for op in ops[-MOST_OPS:]:
            yield op.title
            for key, value in sorted(op.attrs.items(), key=lambda item: _plain(item[0]) not in unequal):
                yield f"{'≠' if _plain(key) in unequal else ' '} {key} = {value}"
            for name, value in _constants(side, op).items():
                yield f"  {fitted(name, 18).rstrip()}: {_summary(value, weights)}"

    columns = {
        title: [fitted(line, COLUMN).rstrip() for line in lines(side, ops)]
        for title, side, ops in (("model", sides.ours, ours), ("reference", sides.theirs, theirs))
        if ops
    }
    yield ""
    yield Table(list(columns), [Row(cells) for cells in zip_longest(*columns.values(), fillvalue="")])


def _weights(side: RunRecord, ops: Sequence[Op]) -> RunRecord:
    found = [item for op in ops for item in _constants(side, op).items() if is_float(item[1].real.dtype)]
    return RunRecord([name for name, _ in found], values=dict(enumerate(value for _, value in found)))


def _scales(side: RunRecord, ops: Sequence[Op]) -> bool:
    """Whether there is a batch norm or the like among them, which a converter folds into the weights before it."""
    works = (side.work.get(op.writes[0], MOVE) for op in ops if op.writes)
    return any(not families(work) and work & {"mul", "div"} for work in works)


def _weights_compared(sides: Sides, ours: Sequence[Op], theirs: Sequence[Op]) -> Iterator[str]:
    both = Sides(_weights(sides.ours, ours), _weights(sides.theirs, theirs), sides.tolerance)
    folded = _scales(sides.ours, ours) != _scales(sides.theirs, theirs)
    for tensor, value in both.ours.values.items():
        pairs = [both.loosely(tensor, each, Basis.VALUE) for each in both.theirs.values if both.same_size(tensor, each)]
        if not pairs or value.size <= 1:
            continue
        pair = min(pairs, key=lambda each: each.measures.error)
        error, proviso, want = pair.measures.error, "", both.brought(pair)
        if folded and not pair.agrees:
            if len(squeezed(value.shape)) < 2 or want is None:
                continue  # a bias takes in the mean too
            error, proviso = (
                _error_but_for_scale(both.ours.numbers(tensor), want),
                ", allowing a scale for each channel",
            )
        how = "agrees with" if error <= sides.tolerance else f"differs by {show_number(error, 2)} from"
        yield f"{both.ours.labels[tensor]!r} {how} the reference's {both.theirs.labels[pair.reference]!r}{proviso}."


def _error_but_for_scale(got: Array, want: Array) -> float:
    def along(axis: int) -> float:
        others = tuple(each for each in range(got.ndim) if each != axis)
        factors = (got * want).sum(others, keepdims=True) / np.square(want).sum(others, keepdims=True)
        return measure(got, want * np.nan_to_num(factors)).error

    return min(along(axis) for axis in range(got.ndim) if got.shape[axis] < got.size)
