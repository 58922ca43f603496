"""Pairing by what a dump offers: names that point to the model's tensors, and the order in which it was written."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from inspector.compare.pair import Basis, Pair, Pairs, Sides
from inspector.compare.permutation import SAME_ORDER
from inspector.references.base import Claim, Trust
from runtime.grouping import grouped
from runtime.metrics import numbers
from runtime.model import Op
from runtime.record import RunRecord
from runtime.value import Value

MAX_CANDIDATES = 32  # tensors of one size that a nameless entry is compared with

Claims = Mapping[int, Claim]


def stated_pairs(sides: Sides, claims: Claims, wanted: tuple[int, ...]) -> Pairs:
    """The pairs that a name settles: for certain, or because the two agree, or because it is an input or output."""
    pairs = {tensor: _stated(sides, tensor, entry) for entry, tensor in _claimed(sides, claims, Trust.CERTAIN)}
    operands = [
        (*each, reader) for each in _claimed(sides, claims, Trust.OPERAND) if (reader := claims[each[0]].reader)
    ]
    pairs |= _operand_pairs(sides, operands, pairs)
    actual = sides.actual
    for entry, tensor in _claimed(sides, claims, Trust.NAMED):
        if tensor in pairs:
            continue
        if pair := sides.agreeing(tensor, entry, Basis.NAME):
            # In one shape, no layout accounts for another order unless there are channels to move.
            shape = actual.values[tensor].shape
            suspect = shape == sides.expected.values[entry].shape and len(shape) != 4
            pairs[tensor] = sides.strictly(tensor, entry, Basis.NAME) if suspect else pair
        elif tensor not in actual.ops or (tensor in wanted and sides.expected.labels[entry] in actual.names(tensor)):
            pairs[tensor] = sides.loosely(tensor, entry, Basis.NAME if tensor in actual.ops else Basis.STATED)
    return pairs


def named_pairs(sides: Sides, claims: Claims, pairs: Pairs) -> Pairs:
    """Pair each tensor that agrees with nothing with the entry of its name.

    If several entries have that name, as those of a module and its parent do, the nearest in value is taken.
    If most of the dump's names are unknown, one that leads to a tensor of another size is a coincidence.
    """
    proven = with_repeats(sides, (pair.reference for pair in pairs.values() if pair.agrees))
    mostly_known = 2 * sum(claim.tensor is not None for claim in claims.values()) >= len(sides.expected.values)
    entries = grouped(
        (tensor, entry)
        for entry, tensor in _claimed(sides, claims, Trust.NAMED)
        if entry not in proven and (mostly_known or sides.same_size(tensor, entry))
    )
    return {
        tensor: min((sides.loosely(tensor, entry, Basis.NAME) for entry in named), key=lambda pair: pair.error)
        for tensor, named in entries.items()
        if tensor not in pairs and sides.actual.varies(tensor)
    }


def nameless_pairs(sides: Sides, claims: Claims, pairs: Pairs, wanted: tuple[int, ...]) -> Pairs:
    """Pair the entries that agree with nothing: the last ones with the outputs, the others with similar tensors."""
    actual, expected = sides.actual, sides.expected
    partner = {pair.reference: pair.tensor for pair in pairs.values()}
    used = with_repeats(sides, partner)
    unpaired = dict.fromkeys(
        entry
        for entry in expected.values
        if entry not in used
        if (claim := claims.get(entry)) is None or (claim.trust is Trust.NAMED and claim.tensor not in pairs)
    )
    paired = {actual.origin[tensor] for tensor in pairs}
    free = grouped(
        (actual.values[each].size, each) for each in actual.copies if actual.varies(each) and each not in paired
    )
    outputs = [tensor for tensor in wanted if tensor in actual.values and actual.origin[tensor] not in paired]
    has_inner = any(pair.agrees and tensor in actual.ops for tensor, pair in pairs.items())
    found = _to_outputs(sides, list(unpaired), outputs, in_order=has_inner and is_in_order(sides, pairs))
    partner |= {pair.reference: tensor for tensor, pair in found.items()}
    used = with_repeats(sides, partner)
    unpaired = {entry: None for entry in unpaired if entry not in used and expected.origin[entry] == entry}
    taken, place = {actual.origin[tensor] for tensor in found}, -1  # The place is how far the dump has come.
    for entry in (each for each in expected.values if each in partner or each in unpaired):
        if entry in partner:
            place = actual.position[partner[entry]]
            continue
        group = free.get(expected.values[entry].size, [])
        start = min(bisect_right(group, place, key=actual.position.__getitem__), max(len(group) - MAX_CANDIDATES, 0))
        untaken = [each for each in group[start : start + MAX_CANDIDATES] if each not in taken]
        if sides.is_quantised and _lies_on_a_grid(expected.values[entry]):
            untaken = [each for each in untaken if not _is_about_to_be_quantised(actual, each)]
        candidates = {each: sides.likeness(each, entry) for each in untaken}
        if related := [each for each in candidates if candidates[each].related and (each in actual.ops or place < 0)]:
            tensor = min(related, key=lambda each: candidates[each].distance)
            found[tensor], place = sides.loosely(tensor, entry, Basis.VALUE), actual.position[tensor]
            taken.add(tensor)
    return found


def _lies_on_a_grid(value: Value) -> bool:
    """Whether it holds 8-bit values, which a hook may have saved as floats."""
    levels = np.unique(numbers(value))
    if not 4 < len(levels) <= 256:
        return False
    steps = (levels - levels[0]) / np.diff(levels).min()
    return bool(steps[-1] < 256 and np.allclose(steps, np.rint(steps), atol=0.05))


def _is_about_to_be_quantised(record: RunRecord, tensor: int) -> bool:
    readers = [each for each in record.children.get(tensor, ()) if each in record.values]
    quantisers = [each for each in readers if record.converted_from(each) == tensor and record.values[each].quant]
    return not record.values[tensor].quant and len(quantisers) == len(readers) > 0


def with_repeats(sides: Sides, entries: Iterable[int]) -> set[int]:
    """These entries of the reference, and every other entry that holds the same numbers."""
    expected = sides.expected
    return {each for origin in {expected.origin[entry] for entry in entries} for each in expected.copies[origin]}


def is_in_order(sides: Sides, pairs: Pairs) -> bool:
    """Whether the dump was written as the model ran: each entry that is right comes after those that it is made from.

    The inputs do not count, since a script may save them last.
    """
    actual, expected, latest = sides.actual, sides.expected, dict[int, int]()
    for tensor in (each for each in actual.values if each in actual.ops):
        latest[tensor] = max((latest.get(parent, -1) for parent in actual.parents.get(tensor, ())), default=-1)
        if (pair := pairs.get(tensor)) and pair.agrees and actual.varies(tensor):
            places = [expected.position[each] for each in expected.copies[expected.origin[pair.reference]]]
            if places[-1] < latest[tensor]:
                return False
            latest[tensor] = max(latest[tensor], places[0])
    return True


def _to_outputs(sides: Sides, unpaired: list[int], outputs: list[int], *, in_order: bool) -> Pairs:
    """Pair each output with an unpaired entry, preferably one that agrees with it.

    Otherwise an output takes one of the last entries if the dump is in execution order, or else the nearest in value,
    or any of its shape. A model's only output takes the very last entry even if the sizes differ.
    """
    expected, found = sides.expected, Pairs()
    ends = list(expected.values)[-len(outputs) :]
    for tensor in reversed(outputs):
        own = sides.actual.values[tensor]
        sized = [entry for entry in reversed(unpaired) if sides.same_size(tensor, entry)][:MAX_CANDIDATES]
        likeness = {entry: sides.likeness(tensor, entry) for entry in sized}
        related = sorted((each for each in sized if likeness[each].related), key=lambda each: likeness[each].distance)
        choices = [each for each in sized if sides.strictly(tensor, each, Basis.VALUE).agrees]
        last = [each for each in sized if each in ends]
        if in_order:
            choices += [each for each in related if each in ends] + last + related
        else:
            choices += related + last + [each for each in sized if expected.values[each].shape == own.shape]
        if len(outputs) == 1:
            choices += [each for each in ends if each in unpaired and expected.values[each].rank == own.rank]
        if choices:
            found[tensor] = sides.loosely(tensor, choices[0], Basis.VALUE)
            unpaired.remove(choices[0])
    return found


def with_own_entries(sides: Sides, pairs: Pairs, wanted: tuple[int, ...]) -> Pairs:
    """By value, an output also finds the entry of a tensor that it is a copy of, or of another output that it repeats.

    It takes one of the last entries in its place, if that has its shape and is free. Failing that, an output that only
    rearranges what a hook saw has no entry, since a module often permutes its result after its last child.
    """
    actual, expected, found = sides.actual, sides.expected, dict(pairs)
    outputs = [tensor for tensor in wanted if tensor in pairs and tensor in actual.ops]
    ends, origins = list(expected.values)[-len(wanted) :], {actual.origin[each] for each in outputs}
    right = [pair for pair in pairs.values() if pair.agrees]
    holders = grouped((expected.origin[pair.reference], pair.tensor) for pair in right)
    has_inner = any(
        actual.origin[pair.tensor] in actual.ops and actual.origin[pair.tensor] not in origins for pair in right
    )
    for tensor in reversed(outputs):
        entry, shape = pairs[tensor].reference, actual.values[tensor].shape
        others = [pairs[each] for each in holders.get(expected.origin[entry], ()) if each != tensor]
        is_shared = any(each.tensor in outputs and each.reference == entry for each in others)
        in_order = (actual.values[each.tensor].shape for each in others if each.permutation == SAME_ORDER)
        is_earlier = shape != expected.values[entry].shape and expected.values[entry].shape in in_order
        if not (is_shared or is_earlier) or expected.labels[entry] in actual.names(tensor):
            continue
        taken = {found[each].reference for each in outputs if each in found}
        free = [
            sides.strictly(tensor, each, Basis.STATED)
            for each in ends
            if each not in taken and expected.values[each].shape == shape
            if all(actual.origin[holder] == actual.origin[tensor] for holder in holders.get(expected.origin[each], ()))
        ]
        if free:
            found[tensor] = min(free, key=lambda each: each.error)
        elif is_earlier and has_inner and not pairs[tensor].agrees:
            del found[tensor]
    return found


def guessed_pairs(sides: Sides, claims: Claims, pairs: Pairs) -> Pairs:
    """An op that the engine split up has no file. If something wrong follows it, it is paired with its last step."""
    guesses = list(_claimed(sides, claims, Trust.GUESS))
    wrong = [tensor for tensor, pair in pairs.items() if guesses and not pair.agrees]
    upstream = sides.actual.ancestors(wrong, lambda tensor: tensor not in pairs) - pairs.keys()
    proven = {pair.reference for pair in pairs.values() if pair.agrees}
    return {
        tensor: sides.loosely(tensor, entry, Basis.STRUCTURE)
        for entry, tensor in guesses
        if tensor in upstream and entry not in proven and sides.same_size(tensor, entry)
    }


def _claimed(sides: Sides, claims: Claims, trust: Trust) -> Iterator[tuple[int, int]]:
    for entry, claim in claims.items():
        if claim.trust is trust and claim.tensor is not None and claim.tensor in sides.actual.values:
            yield entry, claim.tensor


def _stated(sides: Sides, tensor: int, entry: int) -> Pair:
    if sides.expected.values[entry].rank <= 1 and sides.same_size(tensor, entry):
        return sides.compared(tensor, entry, SAME_ORDER, Basis.STATED)
    return sides.strictly(tensor, entry, Basis.STATED)


def _operand_pairs(sides: Sides, operands: list[tuple[int, int, Op]], results: Pairs) -> Pairs:
    """An operand's file shows a tensor that has no file of its own, or one that was overwritten after it was made.

    It need not hold the operand that the model has in that slot, so a difference counts only if it explains one.
    """
    position = sides.actual.position
    first = min((position[tensor] for tensor, pair in results.items() if not pair.agrees), default=len(position))
    found: Pairs = {}
    for entry, tensor, op in operands:
        known = found.get(tensor) or results.get(tensor)
        if not sides.same_size(tensor, entry) or (known and not known.agrees):
            continue
        if (pair := _stated(sides, tensor, entry)).agrees:
            found[tensor] = known or pair
            continue
        wrong = [position[each] for each in op.writes if each in results and not results[each].agrees]
        others = (each for each in op.reads if each != tensor and each in position)
        explains = not position[tensor] < first < min(wrong) if wrong else results.keys().isdisjoint(op.writes)
        recast = wrong and sides.actual.values[tensor].quant  # The engine may have cast it to the reader's own scale.
        if explains and not recast and not any(_stated(sides, each, entry).agrees for each in others):
            found[tensor] = pair
    return found
