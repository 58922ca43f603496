"""The ops behind a difference, with their attributes and weights side by side."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product, zip_longest
from typing import Any

from inspector.compare.constants import MAX_OPS, compare_constants, constants_of
from inspector.compare.match.structure import LINEAR
from inspector.compare.pair import Sides
from inspector.compare.suspect_range import Span, ops_in
from inspector.report import Block, Row, Table
from runtime.call import ControlFlow, run_op
from runtime.errors import NotKnownYet, RunError
from runtime.metrics import is_discrete
from runtime.model import Op
from runtime.primitives.core import recording
from runtime.primitives.elementwise import UNARY
from runtime.record import NO_WORK, RunRecord
from runtime.stats import stats
from runtime.text import plural, short, show_number, show_setting
from runtime.value import Value, is_float, show_shape
from runtime.weight import Weight

MAX_SHOWN_WHOLE = 8  # elements of a constant
COLUMN = 48
MAX_COMPRESSION_ERROR = 0.5  # A weight that is further off is another weight, and not a rounded one.


def described(record: RunRecord, op: Op, weights: bool) -> dict[str, Any]:
    """An op with its attributes and constants, in the form that --json prints."""
    constants = {name: _summary(value, weights) for name, value in constants_of(record, op).items()}
    return {"name": op.name, "type": op.type, "module": op.module, "attributes": dict(op.attrs), "constants": constants}


def side_by_side(sides: Sides, around: Span, weights: bool) -> Iterator[Block]:
    ops = ops_in(sides.actual, around.actual, around.actual_failed)
    others = ops_in(sides.expected, around.expected, around.expected_failed)
    unequal = unequal_attributes(ops[-MAX_OPS:], others[-MAX_OPS:])
    if unequal:
        yield f"The attributes differ: {'; '.join(unequal.values())}."
    for each in compare_constants(sides, around):
        how = "agrees with" if each.error <= sides.tolerance else f"differs by {show_number(each.error, 2)} from"
        yield f"{each.name!r} {how} the reference's {each.reference_name!r}{each.caveat}."
        value = constants_of(sides.actual, each.op).get(each.name)
        encoding = value.data.encoding if value and isinstance(value.data, Weight) else ""
        if encoding and sides.tolerance < each.error < MAX_COMPRESSION_ERROR:
            yield f"It is stored as {encoding}. `opscope sensitivity` measures the harm of such rounding."
    if len(ops) == len(others) == 1 and ops[0].type == others[0].type and weights:
        yield from _other_small_constants(sides, ops[0], others[0])
    if around.actual_failed:
        yield from _shared_constants(sides.actual, around.actual_failed)
    yield from _lost_activation(sides, around)

    def lines(record: RunRecord, shown: list[Op]) -> Iterator[str]:
        if len(shown) > MAX_OPS:
            yield f"({plural(len(shown) - MAX_OPS, 'earlier op')})"
        for op in shown[-MAX_OPS:]:
            yield op.title
            for key, value in sorted(op.attrs.items(), key=lambda item: _plain(item[0]) not in unequal):
                yield f"{'≠' if _plain(key) in unequal else ' '} {key} = {show_setting(value)}"
            for name, value in constants_of(record, op).items():
                yield f"  {short(name, 18)}: {_summary(value, weights)}"

    columns = {
        title: [short(line, COLUMN) for line in lines(record, shown)]
        for title, record, shown in (("model", sides.actual, ops), ("reference", sides.expected, others))
        if shown
    }
    if sum(map(len, columns.values())) > 1:
        yield ""
        yield Table(list(columns), [Row(cells) for cells in zip_longest(*columns.values(), fillvalue="")])


def _other_small_constants(sides: Sides, op: Op, other: Op) -> Iterator[str]:
    """Scalars, axes and integer biases, which are matched by their slots."""
    own, wanted = constants_of(sides.actual, op), constants_of(sides.expected, other)
    for (name, value), other_value in (
        zip(own.items(), wanted.values(), strict=False) if len(own) == len(wanted) else ()
    ):
        here, there = _summary(value, True), _summary(other_value, True)
        if here != there and (value.size != other_value.size or value.size == 1 or is_discrete(value)):
            yield f"{name!r} is {here} here and {there} there."


def _shared_constants(record: RunRecord, op: Op) -> Iterator[str]:
    """A weight that does not fit is often another op's, as when an optimiser gives two of them one name."""
    assert record.stepper is not None
    model = record.stepper.model
    for tensor in op.reads:
        value, others = model.tensors[tensor].stored_value(), sorted(set(model.readers[tensor]) - {op.index})
        if value and value.size > 1 and is_float(value.dtype) and others:
            reader = model.ops[others[0]].title
            yield f"{model.labels[tensor]!r} ({show_shape(value.shape)}) is also read by op {reader}."


def _lost_activation(sides: Sides, around: Span) -> Iterator[str]:
    def activations(record: RunRecord, tensors: list[int]) -> list[int]:
        works = {each: record.work.get(each, NO_WORK) for each in tensors}
        return [
            each for each, work in works.items() if work.primitives & UNARY.keys() - LINEAR or "clip" in work.primitives
        ]

    own, others = activations(sides.actual, around.actual), activations(sides.expected, around.expected)
    is_quantised = any(sides.actual.values[each].quant for each in around.actual)  # Its range can be the activation.
    if is_quantised or not around.actual:
        return
    clips, other_clips = _clipping(sides.actual, around.actual), _clipping(sides.expected, around.expected)
    if clips and other_clips and clips != other_clips:
        yield f"The model clips to {clips} here, and the reference to {other_clips}."
    elif others and not own and not clips:
        yield f"The reference has op {sides.expected.ops[others[0]].title} here, and the model has no activation."


def _clipping(record: RunRecord, tensors: list[int]) -> str | None:
    """The range that the last of these ops to clip leaves, whether it is an activation or has one fused into it."""
    if record.stepper is None:
        return None
    with recording() as tape:
        for op in ops_in(record, tensors)[-MAX_OPS:]:
            with suppress(RunError, ControlFlow, NotKnownYet):
                run_op(record.stepper.model, op, record.value_of)
    for each in reversed(tape):
        low, high = {"relu": (0, None), "relu6": (0, 6)}.get(each.name) or each.limits or (None, None)
        low, high = -math.inf if low is None or low < -1e38 else low, math.inf if high is None or high > 1e38 else high
        if math.isfinite(low) or math.isfinite(high):
            return f"the range from {show_number(low, 4)} to {show_number(high, 4)}"
    return None


def unequal_attributes(ops: Sequence[Op], others: Sequence[Op]) -> dict[str, str]:
    found = (each for op, other in product(ops, others) for each in unequal_settings(op, other))
    return {
        _plain(key): f"{key} is {short(show_setting(here), 32)} here and {short(show_setting(there), 32)} there"
        for key, here, there in found
    }


def unequal_settings(op: Op, other: Op) -> Iterator[tuple[str, Any, Any]]:
    """Attributes of one name whose values differ. Formats spell words differently, so those need the same op type."""
    settings = {_plain(key): value for key, value in other.attrs.items()}
    for key, value in op.attrs.items():
        if _plain(key) in settings and _are_unequal(value, settings[_plain(key)], op.type == other.type):
            yield key, value, settings[_plain(key)]


def _are_unequal(value: object, other: object, same_type: bool) -> bool:
    """Numbers are compared as numbers: 1, 1.0, True and (1, 1) are one setting, and so are 1e-5 and its float32."""
    own, wanted = _as_numbers(value), _as_numbers(other)
    if own is None or wanted is None:
        return same_type and type(value) is type(other) and value != other
    if len(own) != len(wanted) and 1 not in (len(own), len(wanted)):
        return same_type and bool(own and wanted)
    pairs = product(own, wanted) if len(own) != len(wanted) else zip(own, wanted, strict=True)
    return not all(math.isclose(a, b, rel_tol=1e-6) or (math.isnan(a) and math.isnan(b)) for a, b in pairs)


def _as_numbers(setting: Any) -> list[float] | None:
    items = setting if isinstance(setting, tuple | list) else [setting]
    return [float(each) for each in items] if all(isinstance(each, int | float) for each in items) else None


def _summary(value: Value, weights: bool) -> str:
    if not weights and (is_float(value.dtype) or value.quant or value.size > MAX_SHOWN_WHOLE):
        return f"{show_shape(value.shape)} {value.dtype.name}"
    if value.size <= MAX_SHOWN_WHOLE:
        digits = 6 if value.size == 1 else 4
        return ", ".join(show_number(each, digits) for each in value.real.ravel().tolist()) or "empty"
    found = stats(value.real)
    return f"{show_shape(value.shape)}, {show_number(found.min, 3)} to {show_number(found.max, 3)}"


def _plain(name: str) -> str:
    plain = name.lower().replace("_", "")
    return "epsilon" if plain == "eps" else plain  # as PyTorch and MegEngine spell it
