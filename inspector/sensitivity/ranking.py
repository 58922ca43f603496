"""Rank layers by the harm that each does alone, measuring modules first and looking only into the harmful ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from inspector.sensitivity.quality import Quality
from runtime.grouping import grouped
from runtime.patterns import Scope, common_scope

Selection: TypeAlias = tuple[int, ...]  # positions in the list of layers, in order
Measure: TypeAlias = Callable[[Sequence[Selection]], list[Quality]]  # one pass over the data set

FAN_OUT = 8  # a group of at most this many is split straight into layers


@dataclass(frozen=True, slots=True)
class Ranking:
    layers: list[tuple[int, Quality]]  # those that were measured alone, the most harmful first
    modules: list[tuple[Scope, Quality]]
    unmeasured_below: float  # the greatest harm of a group that was not split


def rank(scopes: Sequence[Scope], measure: Measure, top: int) -> Ranking:
    """Split groups until none that is left whole does more harm than the `top`-th layer.

    Errors add up, so a layer is taken to do no more harm than the group that holds it.
    """
    singles: dict[int, Quality] = {}
    groups: dict[Selection, Quality] = {}
    modules: dict[Scope, Quality] = {}
    fresh = _split(tuple(range(len(scopes))), scopes)
    while fresh:
        for (module, part), quality in zip(fresh, measure([part for _, part in fresh]), strict=True):
            if len(part) == 1:
                singles[part[0]] = quality
            else:
                groups[part] = quality
                modules |= {module: quality} if module else {}
        harms = sorted((each.harm for each in singles.values()), reverse=True)
        threshold = harms[top - 1] if len(harms) >= top else -1.0
        to_split = sorted(
            (part for part in groups if groups[part].harm > threshold), key=lambda part: -groups[part].harm
        )
        fresh = []
        # Opening the worst third first raises the threshold for the others, and each round costs only two more runs.
        for part in to_split[: max(len(to_split) // 3, 3)]:
            del groups[part]
            fresh += _split(part, scopes) if len(part) > FAN_OUT else [((), (each,)) for each in part]
    return Ranking(
        sorted(singles.items(), key=lambda each: -each[1].harm),
        sorted(modules.items(), key=lambda each: -each[1].harm),
        max((each.harm for each in groups.values()), default=0.0),
    )


def _split(group: Selection, scopes: Sequence[Scope]) -> list[tuple[Scope, Selection]]:
    """The group's submodules and own layers or, where modules do not divide it, runs of neighbouring layers."""
    depth = len(common_scope(scopes[each] for each in group))
    by_module = grouped((scopes[each][: depth + 1], each) for each in group)
    own = by_module.pop(scopes[group[0]][:depth], []) if group else []
    size = 1 if len(own) <= 2 * FAN_OUT else -(-len(own) // FAN_OUT)
    parts: list[tuple[Scope, Selection]] = [
        ((), tuple(own[start : start + size])) for start in range(0, len(own), size)
    ]
    for members in map(tuple, by_module.values()):
        if len(members) > max(FAN_OUT, 0.8 * len(group)):  # Measuring nearly the whole group again would tell nothing.
            parts += _split(members, scopes)
        else:
            parts.append((common_scope(scopes[each] for each in members), members))
    return parts
