"""Pairing the inputs or outputs of two models: first by name, and then by whatever else fits."""

import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from string import digits

from runtime.grouping import grouped

Names = Mapping[int, Sequence[str]]  # the names that each tensor is known by
_NUMBERED = re.compile(r"(\D*)(\d{1,9})")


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


def match_stems(found: dict[int, int], names: Names, reference_names: Names) -> None:
    """Pair the rest by names that are the same but for a number at the end, as Keras makes `mask_1` of `mask`."""

    def by_stem(side: Names, taken: Container[int]) -> dict[str, list[int]]:
        free = (tensor for tensor in side if tensor not in taken and side[tensor])
        return grouped((_undecorated(side[tensor][0]).rstrip(digits), tensor) for tensor in free)

    others = by_stem(reference_names, set(found.values()))
    for stem, tensors in by_stem(names, found).items():
        if stem and len(tensors) == len(others.get(stem, ())) == 1:
            found[tensors[0]] = others[stem][0]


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


def in_call_order(names: Names) -> list[int]:
    """The tensors by their numbers, if their names differ only in those. A converter may list `args_1` first."""
    parts = {tensor: _NUMBERED.fullmatch(_undecorated(own[0]) if own else "") for tensor, own in names.items()}
    numbers = {tensor: int(found[2]) for tensor, found in parts.items() if found}
    if len(numbers) < len(names) or len({found[1] for found in parts.values() if found}) > 1:
        return list(names)
    return sorted(numbers, key=numbers.__getitem__)


def _undecorated(name: str) -> str:
    return re.sub(r"^serving_default_|:0$|[\W_]", "", name.lower())
