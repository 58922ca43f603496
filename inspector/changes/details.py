"""How an op differs from its partner: in attributes, constants, operands and results."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np

from inspector.changes.match import OpMatching
from inspector.changes.op_graph import OpGraph, grid_key
from inspector.compare.explain.operands import MAX_SHOWN_WHOLE, unequal_settings
from inspector.compare.match.fingerprint import fingerprint
from inspector.compare.permutation import squeezed
from runtime.display.snapshot import describe_quantization
from runtime.formats.registry import FORMATS
from runtime.graph.weights import is_weight
from runtime.grouping import grouped
from runtime.metrics import is_discrete, is_numeric, numbers
from runtime.model import Op
from runtime.text import short, show_number, show_setting
from runtime.value import Array, Value, show_shape

GAINS_CONSTANT, GAINS_OPERAND = "gains a constant", "gains an operand"
MAX_SKIPPED = 16  # unpaired ops between an op and the paired one that it reads from


@dataclass(frozen=True, slots=True)
class Detail:
    topic: str  # Changes with the same topics are summed, and then this stands for their texts.
    text: str
    error: float | None = None  # of a weight: the largest difference, over its largest value
    of_result: bool = False  # It is about the op's result: its shape, type, layout or quantisation.


def details_of(matching: OpMatching, index: int, other: int) -> Iterator[Detail]:
    op, new_op = matching.old.model.ops[index], matching.new.model.ops[other]
    if matching.is_identical(index, other) and not op.subgraphs:
        return
    same_type = matching.same_format and op.type == new_op.type
    yield from _attributes(matching, op, new_op)
    for tensor, counterpart in (_by_slot if same_type else _by_size)(matching, index, other):
        yield from _constant(matching, tensor, counterpart, same_type)
    yield from _operands(matching, index, other, same_type)
    yield from (replace(each, of_result=True) for each in _results(matching, op, new_op, same_type))


def _attributes(matching: OpMatching, op: Op, new_op: Op) -> Iterator[Detail]:
    """Formats name and count their attributes differently, so across formats only those of one name are compared."""
    if not matching.same_format:
        before, after = matching.old.result(op.index), matching.new.result(new_op.index)
        is_transposed = before and after and before.shape != after.shape and sorted(before.shape) == sorted(after.shape)
        found = [each for each in unequal_settings(op, new_op) if not (is_transposed and each[0] in ("axis", "axes"))]
    else:
        found = [(key, op.attrs[key], new_op.attrs[key]) for key in op.attrs if key in new_op.attrs]
        found = [each for each in found if repr(each[1]) != repr(each[2])]
        is_default = FORMATS[matching.old.model.format].is_default
        gained = (key for key in new_op.attrs if key not in op.attrs and not is_default(new_op, key))
        found += [(key, None, new_op.attrs[key]) for key in gained if op.type == new_op.type or new_op.attrs[key]]
        if op.type == new_op.type:
            lost = (key for key in op.attrs if key not in new_op.attrs and not is_default(op, key))
            found += [(key, op.attrs[key], None) for key in lost]
            found += [("version", op.version, new_op.version)] * (op.version != new_op.version)
    for key, was, now in found:
        text = f"{key}={_setting(now)}" if was is None else f"{key} {_setting(was)} → {_setting(now)}"
        yield Detail(f"{key} set" if was is None else f"other {key}", text)


def _setting(value: Any) -> str:
    if isinstance(value, tuple):
        return short(f"[{', '.join(map(str, value))}]", 32)
    return "unset" if value is None else short(show_setting(value), 32)


def _by_slot(matching: OpMatching, index: int, other: int) -> Iterator[tuple[int | None, int | None]]:
    """Pair the constants of two ops by slot.

    A constant that paired ops compute is left out, since its change is reported at those ops.
    """
    old, new = matching.old, matching.new
    constants, others = old.constants(index), new.constants(other)
    for slot in {**constants, **others}:
        tensor, counterpart = constants.get(slot), others.get(slot)
        source, new_source = old.source(tensor), new.source(counterpart)
        if source is None or new_source is None or matching.partner.get(source) != new_source:
            yield tensor, counterpart


def _by_size(matching: OpMatching, index: int, other: int) -> Iterator[tuple[int | None, int | None]]:
    """Pair the weights of two ops by size, since ops of different types keep them in different slots."""
    old, new = matching.old, matching.new
    main = old.weight(index), new.weight(other)
    if max(_size(old, main[0]) or 0, _size(new, main[1]) or 0) <= MAX_SHOWN_WHOLE:
        main = None, None
    if None not in main:
        yield main

    def rest(side: OpGraph, op: int, weight: int | None) -> dict[int, list[int]]:
        shapes = {each: side.shape_of(each) for each in side.constants(op).values() if None in main or each != weight}
        return grouped((shape.size, tensor) for tensor, shape in shapes.items() if shape and is_weight(shape))

    others = rest(new, other, main[1])
    for size, tensors in rest(old, index, main[0]).items():
        if len(tensors) == len(others.get(size, ())):
            yield from zip(tensors, others[size], strict=True)


def _constant(matching: OpMatching, tensor: int | None, other: int | None, same_type: bool) -> Iterator[Detail]:
    old, new = matching.old, matching.new
    if tensor is None or other is None:
        topic, shape = (
            (GAINS_CONSTANT, new.shape_of(other)) if tensor is None else ("loses a constant", old.shape_of(tensor))
        )
        yield Detail(topic, f"{topic} ({show_shape(shape.shape if shape else None)})")
        return
    if old.digest(tensor) is not None and old.digest(tensor) == new.digest(other):
        return
    before, after = old.contents(tensor), new.contents(other)
    if (tensor in old.unreadable or other in new.unreadable) and _size(old, tensor) == _size(new, other):
        return
    if before is None or after is None or not (is_numeric(before) and is_numeric(after)):
        yield Detail("another constant", "another constant")
        return
    is_plain = not is_weight(before) or before.size == 1
    noun = "constant" if is_plain else "1-D weights" if before.rank == 1 else "weights"
    storage = old.storage(tensor), new.storage(other)
    if is_recoded := not is_plain and all(storage) and storage[0] != storage[1]:
        yield Detail(f"{noun} {_kind(storage[0])} → {_kind(storage[1])}", f"{noun} {storage[0]} → {storage[1]}")
        if is_discrete(before) != is_discrete(after):  # These integers get their scale from another op.
            return
    same_order = before.shape == after.shape or squeezed(before.shape) == squeezed(after.shape)
    error = _error(numbers(after), numbers(before).reshape(after.shape)) if same_order else None
    if error == 0 and is_discrete(before) == is_discrete(after):
        if same_type and (before.shape != after.shape or (before.dtype != after.dtype and is_plain)):
            yield Detail(f"{noun} of another form", f"{noun} {_form(before)} → {_form(after)}")
    elif max(before.size, after.size) <= MAX_SHOWN_WHOLE and (same_order or same_type) and not is_recoded:
        yield Detail("another constant", f"constant {_elements_text(before)} → {_elements_text(after)}")
    elif before.size != after.size:
        if same_type or not is_recoded:  # Otherwise they are packed, and have been reported as that.
            yield Detail(f"{noun} of another shape", f"{noun} {show_shape(before.shape)} → {show_shape(after.shape)}")
    else:
        yield from _other_values(matching, noun, numbers(before), numbers(after), error)


def _other_values(
    matching: OpMatching, noun: str, before: Array, after: Array, error: float | None
) -> Iterator[Detail]:
    """`error` is None if the elements lie in another order. Then only the sorted values can be compared."""
    if error is None or not matching.same_format or fingerprint(before)[2:] == fingerprint(after)[2:]:
        unordered = _error(np.sort(after, None), np.sort(before, None))
        if unordered == 0:
            yield from [Detail(f"{noun} reordered", f"{noun} reordered")] * matching.same_format
            return
        # A square filter may have been transposed and rounded.
        error = unordered if error is None or (not matching.same_format and error > 0.5) else error
    yield Detail(f"other {noun}", f"{noun} off by {show_number(error, 2)}", error)


def _error(got: Array, want: Array) -> float:
    if np.array_equal(got, want, equal_nan=True):
        return 0.0
    with np.errstate(all="ignore"):
        peak = float(np.abs(want).max(initial=0, where=np.isfinite(want))) or 1
        gaps = np.nan_to_num(np.abs(got - want), nan=np.inf, posinf=np.inf)
        return float(gaps.max(where=got != want, initial=0)) / peak


def _operands(matching: OpMatching, index: int, other: int, same_type: bool) -> Iterator[Detail]:
    old, new = matching.old, matching.new
    if same_type:
        for tensor, counterpart in zip_longest(old.operands(index), new.operands(other)):
            if reads_another(matching, tensor, counterpart):
                before, after = (
                    "nothing" if each is None else repr(short(side.model.labels[each], 40))
                    for side, each in ((old, tensor), (new, counterpart))
                )
                topic = GAINS_OPERAND if tensor is None else "another operand"
                yield Detail(topic, f"reads {after} in place of {before}")
        return
    tensors, others = (
        [each for each in side.model.ops[op].reads if each not in side.constants(op).values()]
        for side, op in ((old, index), (new, other))
    )
    for tensor in tensors:
        if others and all(reads_another(matching, tensor, each) for each in others):
            yield Detail("another operand", f"no longer reads {short(old.model.labels[tensor], 40)!r}")


def reads_another(matching: OpMatching, tensor: int | None, other: int | None) -> bool:
    """Whether two tensors are known to come from ops that are not each other's partners."""
    old, new = matching.old, matching.new
    if tensor is None or other is None:
        return old.source(tensor) in old.main or new.source(other) in new.main
    (node, slot), (new_node, new_slot) = _paired_source(matching, old, tensor), _paired_source(matching, new, other)
    if node is None or new_node is None:
        return False
    partner, identity = matching.partner[node], matching.new_identity
    same_op = identity[partner] == identity[new_node] or matching.is_identical(node, new_node)
    return not same_op or (matching.same_format and slot != new_slot)


def _paired_source(matching: OpMatching, side: OpGraph, tensor: int) -> tuple[int | None, int]:
    """The paired node that a tensor comes from, past unpaired ops with one operand, and which of its results it is."""
    for _ in range(MAX_SKIPPED):
        if (node := side.source(tensor)) is None:
            break
        op = side.model.ops[node] if node >= 0 else None
        if op and tensor not in op.writes:  # an input of a subgraph, which some formats pass and others capture
            break
        if (paired := matching.paired_duplicate(side, node)) is not None:
            return paired, op.writes.index(tensor) if op else 0
        if op is None or len(operands := [each for each in op.reads if side.source(each) in side.main]) != 1:
            break
        tensor = operands[0]
    return None, 0


def _results(matching: OpMatching, op: Op, new_op: Op, same_type: bool) -> Iterator[Detail]:
    """A new shape is reported where it first appears, and not at every op after that."""
    old, new = matching.old, matching.new

    def operand_sizes(side: OpGraph, each: Op) -> list[list[int] | None]:
        shapes = (side.shape_of(tensor) for tensor in each.reads if side.source(tensor) in side.main)
        return [sorted(squeezed(shape.shape)) if shape else None for shape in shapes]

    for tensor, other in zip(op.writes, new_op.writes, strict=False):
        before, after = old.shape_of(tensor), new.shape_of(other)
        if before is None or after is None:
            continue
        if before.size != after.size and operand_sizes(old, op) == operand_sizes(new, new_op):
            yield Detail("results of another shape", f"result {show_shape(before.shape)} → {show_shape(after.shape)}")
        if before.dtype != after.dtype and (matching.same_format or not (is_discrete(before) and is_discrete(after))):
            yield Detail(text := f"result {before.dtype.name} → {after.dtype.name}", text)
        elif grid_key(before.quant) != grid_key(after.quant) and matching.same_format:
            yield Detail(
                "results quantised anew" if before.quant else "results quantised",
                f"result {describe_grid(before)} → {describe_grid(after)}",
            )
        elif same_type and before.layout != after.layout and before.rank == 4:
            yield Detail(text := f"result {before.layout} → {after.layout}", text)


def describe_grid(value: Value) -> str:
    return describe_quantization(value.quant) if value.quant else "not quantised"


def _kind(storage: str) -> str:
    """The type of storage, without the details that differ from op to op, such as the number of scales."""
    return storage.partition(",")[0]


def _size(side: OpGraph, tensor: int | None) -> int | None:
    return shape.size if (shape := side.shape_of(tensor)) else None


def _form(value: Value) -> str:
    return f"{show_shape(value.shape)} {value.dtype.name}"


def _elements_text(value: Value) -> str:
    text = ", ".join(show_number(each, 7) for each in value.real.ravel().tolist())
    return text if value.size == 1 else f"[{short(text, 48)}]"
