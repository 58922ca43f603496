"""A test model: a function that draws its shapes and attributes at random, and yields named outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import megengine as mge
import numpy as np
from megengine.core._imperative_rt.core2 import apply
from megengine.core.ops import builtin

Tensor = Any
Outputs = Iterator["tuple[str, Tensor]"]

floats, ints = partial(np.array, dtype="float32"), partial(np.array, dtype="int32")


class RandomInputs:
    """Seeded choices. A case is played twice: once to learn its inputs, and once to be traced with them."""

    def __init__(self, seed: int, traced: Sequence[Tensor] = ()) -> None:
        self.random = np.random.RandomState(seed)
        self.inputs: list[Tensor] = list(traced)
        self._taken = 0

    def size(self, low: int, high: int) -> int:
        return int(self.random.randint(low, high + 1))

    def sizes(self, low: int, high: int, count: int = 2) -> tuple[int, ...]:
        return tuple(self.size(low, high) for _ in range(count))

    def floats(self, *shape: int, low: float = -1, high: float = 1) -> Any:
        return self.random.uniform(low, high, shape).astype("float32")

    def ints(self, *shape: int, low: int, high: int) -> Any:
        return self.random.randint(low, high + 1, shape).astype("int32")

    def weight(self, *shape: int, low: float = -1, high: float = 1) -> Tensor:
        return mge.tensor(self.floats(*shape, low=low, high=high))

    def input(self, array: Any) -> Tensor:
        if self._taken == len(self.inputs):
            self.inputs.append(mge.tensor(array))
        self._taken += 1
        return self.inputs[self._taken - 1]

    def image(self, channels: int, low: int = 4, high: int = 6, batch: int = 1) -> Tensor:
        return self.input(self.floats(batch, channels, *self.sizes(low, high)))

    def module(self, net: Any) -> Any:
        """A module for inference, with seeded weights."""
        for parameter in net.parameters():
            parameter[...] = self.floats(*parameter.shape)
        net.eval()
        return net


def op(name: str, *inputs: Tensor, **params: Any) -> Any:
    """One operator as it is, where the functional interface has no way to ask for it."""
    results = apply(getattr(builtin, name)(**params), *inputs)
    return results[0] if len(results) == 1 else results


def named(names: Sequence[str], tensors: Sequence[Tensor]) -> Outputs:
    return ((name, tensors[position]) for position, name in enumerate(names))


@dataclass(frozen=True)
class Case:
    play: Callable[[RandomInputs], Outputs]
    variants: Sequence[str]  # ways to dump it, all with the same results


CASES: dict[str, Case] = {}


def case(*variants: str) -> Callable[[Callable[[RandomInputs], Outputs]], None]:
    def register(play: Callable[[RandomInputs], Outputs]) -> None:
        CASES[play.__name__] = Case(play, variants)

    return register
