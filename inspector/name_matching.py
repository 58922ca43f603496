"""Pairing the inputs or outputs of two models: first by name, and then by whatever else fits."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

Names = Mapping[int, Sequence[str]]  # the names that each tensor is known by


def match_names(names: Names, reference_names: Names) -> dict[int, int]:
    """Pair inputs or outputs by name: exactly, or else without what converters add, as in `serving_default_a:0`."""
    found: dict[int, int] = {}
    for spelling in (str, _undecorated):
        taken = set(found.values())
        free = {tensor: each for tensor, each in reference_names.items() if tensor not in taken}
        named = {spelling(name): tensor for tensor in reversed(free) for name in free[tensor]}
        for tensor, own in names.items():
            matches = (named[each] for each in map(spelling, own) if each in named and named[each] not in taken)
            if tensor not in found and (match := next(matches, None)) is not None:
                found[tensor] = match
                taken.add(match)
    return found


def match_rest(
    found: dict[int, int], tensors: Iterable[int], references: Iterable[int], fits: Callable[[int, int], object]
) -> None:
    """Give each tensor that has no partner yet the first free one that fits."""
    taken = set(found.values())
    free = dict.fromkeys(each for each in references if each not in taken)
    for tensor in tensors:
        if tensor not in found and (match := next((each for each in free if fits(tensor, each)), None)) is not None:
            found[tensor] = match
            del free[match]


def _undecorated(name: str) -> str:
    return re.sub(r"^serving_default_|:0$|[\W_]", "", name.lower())
