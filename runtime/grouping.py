"""Grouping items by a key. Unlike `itertools.groupby`, it does not need them sorted."""

from collections.abc import Iterable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def grouped(items: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    """The values of each key. Keys and values keep the order in which they came."""
    groups: dict[K, list[V]] = {}
    for key, item in items:
        groups.setdefault(key, []).append(item)
    return groups
