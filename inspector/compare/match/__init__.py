"""Which tensor of the reference each tensor of the model stands for. It uses whatever the reference knows."""

from collections.abc import Mapping

from inspector.compare.match import dump, outputs, structure, values
from inspector.compare.match.confirm import confirmed
from inspector.compare.pair import Pairs, Sides
from inspector.references.base import Claim


def match(sides: Sides, claims: Mapping[int, Claim], wanted: tuple[int, ...]) -> Pairs:
    """The pairs in the model's order. `wanted` are the tensors that count as outputs."""
    pairs = dump.stated_pairs(sides, claims, wanted) | outputs.declared_pairs(sides)
    pairs |= values.agreeing_pairs(sides, pairs)
    pairs |= dump.named_pairs(sides, claims, pairs)
    if sides.expected.has_edges:
        pairs |= structure.structural_pairs(sides, pairs)
    else:
        pairs |= dump.nameless_pairs(sides, claims, pairs, wanted)
    pairs |= dump.guessed_pairs(sides, claims, pairs)
    pairs |= structure.copies_of_differing(sides, pairs)
    pairs |= outputs.as_outputs(sides, pairs)
    if not sides.expected.has_edges:
        pairs = dump.with_own_entries(sides, pairs, wanted)
    return confirmed(sides, {tensor: pairs[tensor] for tensor in sides.actual.values if tensor in pairs}, wanted)
