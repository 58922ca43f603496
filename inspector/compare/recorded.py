"""Pairing against a dump, which has names and values but no graph."""

from collections.abc import Sequence

import numpy as np

from inspector.compare.anchors import anchors
from inspector.compare.pair import Basis, Pair, Sides
from inspector.compare.permutation import SAME_ORDER
from inspector.references.dumps.entry import Entry, Trust
from runtime.metrics import is_numeric
from runtime.model import Op
from runtime.record import RunRecord
from runtime.value import Value, is_float

MOST_RIVALS = 32  # tensors of one size that a nameless entry is held against
ALIKE = 0.5  # digits


def recorded_side(entries: Sequence[Entry], ours: RunRecord) -> RunRecord:
    by_size = _by_size(ours)
    values = {
        index: _in_our_terms(entry, ours, by_size) for index, entry in enumerate(entries) if is_numeric(entry.value)
    }
    return RunRecord([entry.label for entry in entries], values=values, parents=dict.fromkeys(values, ()))


def _by_size(side: RunRecord) -> dict[int, list[int]]:
    groups: dict[int, list[int]] = {}
    for tensor in filter(side.varies, side.values):
        groups.setdefault(side.values[tensor].size, []).append(tensor)
    return groups


def _in_our_terms(entry: Entry, ours: RunRecord, by_size: dict[int, list[int]]) -> Value:
    """Dumps hold quantised integers without their scale, and text does not tell 2.0 from 2."""
    value, own = entry.value, ours.values.get(-1 if entry.tensor is None else entry.tensor)
    if is_float(value.dtype):
        return value
    if own is None and value.dtype.itemsize == 1:
        alike = (ours.values[each] for each in by_size.get(value.size, ())[:MOST_RIVALS])
        fitting = [each for each in alike if each.shape == value.shape and each.dtype == value.dtype]
        own = min(fitting, key=lambda each: np.abs(each.array - value.array.astype(np.float32)).sum(), default=None)
    if own is None:
        return value
    if is_float(own.dtype) and (own.quant is None or value.dtype.itemsize > 2):
        return Value.of(value.array, np.float32).with_layout(value.layout)
    if own.quant and own.quant.scale.size > 1:
        return Value.of(value.array.reshape(own.shape)).with_quant(own.quant) if own.size == value.size else value
    return value.with_quant(own.quant)


def recorded_pairs(sides: Sides, entries: Sequence[Entry]) -> tuple[dict[int, Pair], set[int]]:
    """The pairs, and the entries that repeat a tensor which is paired with another."""
    ours = sides.ours
    claims = [
        (index, entry.tensor, entry.trust)
        for index, entry in enumerate(entries)
        if entry.tensor is not None and entry.tensor in ours.values and index in sides.theirs.values
    ]
    pairs = {tensor: _stated(sides, tensor, index) for index, tensor, trust in claims if trust is Trust.CERTAIN}
    repeats = {index for index, _, trust in claims if trust in (Trust.CERTAIN, Trust.OPERAND)}
    operands = [(index, tensor, reader) for index, tensor, _ in claims if (reader := entries[index].reader)]
    pairs |= _operand_pairs(sides, operands, pairs)
    assert ours.model is not None
    ends = {*ours.model.inputs, *ours.model.outputs}
    for index, tensor, trust in claims:
        if trust is Trust.NAMED and tensor not in pairs:
            if pair := sides.agreeing(tensor, index, Basis.NAME):
                # In one shape, no layout accounts for another order unless there are channels to move.
                shape = ours.values[tensor].shape
                suspect = shape == sides.theirs.values[index].shape and len(shape) != 4
                pairs[tensor] = sides.strictly(tensor, index, Basis.NAME) if suspect else pair
            elif tensor in ends:
                pairs[tensor] = sides.loosely(tensor, index, Basis.STATED)
    pairs |= {pair.tensor: pair for pair in anchors(sides, pairs)}
    for index, tensor, trust in claims:
        if trust is Trust.NAMED and tensor not in pairs and ours.varies(tensor):
            pairs[tensor] = sides.loosely(tensor, index, Basis.NAME)
    _pair_nameless(sides, entries, pairs)
    _pair_guesses(sides, [(index, tensor) for index, tensor, trust in claims if trust is Trust.GUESS], pairs)
    return pairs, repeats


def _stated(sides: Sides, tensor: int, index: int) -> Pair:
    if sides.theirs.values[index].rank <= 1 and sides.same_size(tensor, index):
        return sides.compared(tensor, index, SAME_ORDER, Basis.STATED)
    return sides.strictly(tensor, index, Basis.STATED)


def _operand_pairs(sides: Sides, operands: list[tuple[int, int, Op]], results: dict[int, Pair]) -> dict[int, Pair]:
    """An operand's file shows a tensor that has no file of its own, or one that was overwritten after it was made.

    It need not hold the operand that the model has in that slot, so a difference counts only if it explains one.
    """
    position = sides.ours.position
    first = min((position[tensor] for tensor, pair in results.items() if not pair.agrees), default=len(position))
    found: dict[int, Pair] = {}
    for index, tensor, op in operands:
        known = found.get(tensor) or results.get(tensor)
        if not sides.same_size(tensor, index) or (known and not known.agrees):
            continue
        if (pair := _stated(sides, tensor, index)).agrees:
            found[tensor] = known or pair
            continue
        wrong = [position[each] for each in op.writes if each in results and not results[each].agrees]
        others = (each for each in op.reads if each != tensor and each in position)
        explains = not position[tensor] < first < min(wrong) if wrong else results.keys().isdisjoint(op.writes)
        recast = wrong and sides.ours.values[tensor].quant  # the engine may have cast it to the reader's own scale
        if explains and not recast and not any(_stated(sides, each, index).agrees for each in others):
            found[tensor] = pair
    return found


def _pair_nameless(sides: Sides, entries: Sequence[Entry], pairs: dict[int, Pair]) -> None:
    """An entry that agrees with nothing goes to the tensor most like it, or else to an output of its size."""
    ours, used = sides.ours, {pair.reference for pair in pairs.values()}
    assert ours.model is not None
    free = {size: dict.fromkeys(each for each in group if each not in pairs) for size, group in _by_size(ours).items()}
    for index, value in sides.theirs.values.items():
        if entries[index].trust is not Trust.NAMED or entries[index].tensor is not None or index in used:
            continue
        group = free.get(value.size, {})
        outputs = [each for each in ours.model.outputs if each in group]
        rivals = [*outputs, *(each for each, _ in zip(group, range(MOST_RIVALS), strict=False))]
        likeness = {each: sides.likeness(each, index)[0] for each in rivals}
        alike = [each for each in rivals if likeness[each] >= ALIKE] or outputs
        if alike:
            tensor = max(alike, key=likeness.__getitem__)
            pairs[tensor] = sides.loosely(tensor, index, Basis.VALUE)
            del group[tensor]


def _pair_guesses(sides: Sides, guesses: list[tuple[int, int]], pairs: dict[int, Pair]) -> None:
    """An op that the engine split up has no file of its own. Its last step counts if something wrong follows."""
    wrong = [tensor for tensor, pair in pairs.items() if not pair.agrees]
    upstream = sides.ours.ancestors(wrong, lambda tensor: tensor not in pairs)
    used = {pair.reference for pair in pairs.values() if pair.agrees}
    for index, tensor in reversed(guesses):
        if tensor in upstream and tensor not in pairs and index not in used and sides.same_size(tensor, index):
            pairs[tensor] = sides.loosely(tensor, index, Basis.STRUCTURE)
