"""Ending the inference of a loop whose number of iterations is unknown."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import reduce

from runtime.graph.inferred import UNKNOWN, UNSHAPED, Inferred, common, emptied, outline
from runtime.value import Opaque, TensorList, Value

PATIENCE = 8  # visits with new shapes, before a dimension that has changed counts as free
LEAP = 1000  # iterations


class Visits:
    """The arguments that one subgraph has had."""

    def __init__(self, repeats: int = 0) -> None:
        self._repeats = repeats  # visits to allow that bring nothing new
        self._last: Sequence[Value] = ()
        self._seen: set[Hashable] = set()
        self._range: list[Inferred] = []
        self._leapt = False

    def admit(self, arguments: Sequence[Value]) -> Sequence[Value] | None:
        """The arguments to visit with, or None if another visit would show nothing new."""
        before, self._last = self._last, _widened(arguments, self._last)
        signature = tuple((outline(value), value.data is None) for value in self._last)
        if signature in self._seen:
            self._repeats -= 1
            return self._last if self._repeats >= 0 else None
        self._seen.add(signature)
        if self._extend_range() or len(self._seen) <= PATIENCE:
            return self._last
        if self._leapt:
            return None
        # A size that moves only every hundred iterations has looked constant so far.
        self._leapt = True
        return _leap(before, self._last)

    def _extend_range(self) -> bool:
        """Whether the arguments changed in a dimension that had been constant."""
        old, new = self._range, list(map(_extent, self._last))
        self._range = [a.join(b) for a, b in zip(old, new, strict=True)] if old else new
        return _facts(old) != _facts(self._range)


def _widened(arguments: Sequence[Value], last: Sequence[Value]) -> Sequence[Value]:
    """Contents that have changed are forgotten, so that a counter stops making visits differ."""

    def widen(new: Value, old: Value) -> Value:
        shared = common(new, old)
        if shared is not UNSHAPED:
            return shared
        return UNSHAPED if isinstance(new, Opaque) and not isinstance(new, TensorList) else emptied(new)

    return [widen(new, old) for new, old in zip(arguments, last, strict=True)] if last else arguments


def _extent(value: Value) -> Inferred:
    """A list counts as its tensors stacked."""
    if not isinstance(value, TensorList):
        return Inferred.of(value)
    items = [_extent(item) for item in value.items if item]
    shape = reduce(Inferred.join, items).shape if items else None
    return UNKNOWN if shape is None else Inferred((len(value.items), *shape))


def _facts(extents: Sequence[Inferred]) -> list[Hashable]:
    return [(each.shape, each.value is None or each.value.data is None) for each in extents]


def _leap(before: Sequence[Value], now: Sequence[Value]) -> Sequence[Value]:
    """The loop's arguments many iterations later, if each size keeps changing at the same rate.

    No size goes below 1.
    """
    steps = {
        position: [size - earlier for size, earlier in zip(new.shape, old.shape, strict=True)]
        for position, (old, new) in enumerate(zip(before, now, strict=True))
        if not isinstance(old, Opaque)
        and not isinstance(new, Opaque)
        and old.rank == new.rank
        and old.shape != new.shape
    }
    moves = [move for position, each in steps.items() for move in zip(now[position].shape, each, strict=True)]
    iterations = min([LEAP, *(max(size - 1, 0) // -step for size, step in moves if step < 0)])
    return [
        replace(
            value,
            shape=tuple(size + iterations * step for size, step in zip(value.shape, steps[i], strict=True)),
            data=None,
        )
        if i in steps
        else value
        for i, value in enumerate(now)
    ]
