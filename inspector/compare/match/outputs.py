"""Pairing the outputs. They must agree as they are, so they are tied to each other before any search by value."""

import math
from dataclasses import replace
from itertools import islice

from inspector.compare.match.fingerprint import FingerprintIndex
from inspector.compare.pair import Basis, Pair, Pairs, Sides
from inspector.compare.permutation import SAME_ORDER, by_layout
from inspector.name_matching import match_names, match_rest
from runtime.grouping import grouped

MAX_CANDIDATES = 16  # free outputs of the right size that one output is compared with


def declared_pairs(sides: Sides) -> Pairs:
    """For a reference that says which of its tensors are outputs: by name, then by value, then by order."""
    actual, expected = sides.actual, sides.expected
    found = match_names(*({tensor: record.names(tensor) for tensor in record.outputs} for record in (actual, expected)))
    tensors = [each for each in actual.outputs if each in actual.values]
    references = [each for each in expected.outputs if each in expected.values]
    named = set(found.values())
    free = dict.fromkeys(each for each in references if each not in named)
    index = FingerprintIndex(expected, free)
    for tensor in (each for each in tensors if each not in found):
        near = (each for each in index.near(actual.values[tensor], sides.tolerance) if each in free)
        if (reference := next((i for i in near if sides.strictly(tensor, i, Basis.STATED).agrees), None)) is not None:
            found[tensor] = reference
            del free[reference]
    by_size = {size: dict.fromkeys(each) for size, each in grouped((expected.values[i].size, i) for i in free).items()}
    for tensor in (each for each in tensors if each not in found):
        candidates = by_size.get(actual.values[tensor].size, {})
        if (reference := _closest(sides, tensor, candidates)) is not None:
            found[tensor] = reference
            del candidates[reference]
    # With unequal counts, an output that is left may be an inner tensor on the other side.
    if len(actual.outputs) == len(expected.outputs):
        match_rest(found, tensors, references, sides.same_size)
        if not actual.failure and not expected.failure and len(tensors) == len(actual.outputs):
            match_rest(found, tensors, references, lambda *_: True)
    return {
        tensor: sides.strictly(tensor, reference, Basis.STATED)
        for tensor, reference in found.items()
        if tensor in actual.values and reference in expected.values
    }


def _closest(sides: Sides, tensor: int, candidates: dict[int, None]) -> int | None:
    """Outputs mostly keep their order, so the first free one is taken at once if it is near."""
    best, least = None, math.inf
    for reference in islice(candidates, MAX_CANDIDATES):
        likeness = sides.likeness(tensor, reference)
        if likeness.related and likeness.distance < least:
            best, least = reference, likeness.distance
        if least < 0.01:
            break
    return best


def as_outputs(sides: Sides, pairs: Pairs) -> Pairs:
    """An inner tensor may hold its elements in any order, but an app reads an output as it is.

    So each output is compared again, also one that is only a copy or a conversion of a paired tensor.
    """
    actual, found = sides.actual, dict[int, Pair | None]()
    for tensor in (each for each in actual.outputs if each in actual.values):
        source: int | None = tensor
        while source is not None and source not in pairs and source not in actual.repeated:
            source = actual.converted_from(source)
        found[tensor] = None if source is None else pairs.get(source)
    return {
        tensor: _as_output(sides, pair if pair.tensor == tensor else sides.loosely(tensor, pair.reference, Basis.VALUE))
        for tensor, pair in found.items()
        if pair
    }


def _as_output(sides: Sides, pair: Pair) -> Pair:
    if pair.basis is Basis.STATED:
        return pair
    got, want = sides.values(pair.tensor, pair.reference)
    if by_layout(got, want):
        return replace(sides.strictly(pair.tensor, pair.reference, pair.basis), basis=Basis.STATED)
    is_flat = want.rank <= 1 or not sides.expected.has_edges  # A dump may have lost the shape, but not the order.
    permutation = SAME_ORDER if is_flat and got.size == want.size else pair.permutation
    return sides.compared(pair.tensor, pair.reference, permutation, Basis.STATED)
