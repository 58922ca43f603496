"""A format's table of ops."""

import inspect
from collections.abc import Callable, Iterator
from typing import TypeAlias, TypeVar

from runtime.control import Result
from runtime.errors import Unsupported
from runtime.model import Node, Trait

OpFunction: TypeAlias = Callable[..., Result]
Runner: TypeAlias = Callable[[Node], Result]
F = TypeVar("F", bound=OpFunction)


class OpTable:
    """Op types and the plain functions that give them their meaning.

        @OPS.op("Concat")
        def concat(*parts: Value, axis: int = 0) -> Value: ...

    Inputs arrive by position, None where omitted. A keyword-only parameter takes the attribute or embedded weight
    of its name, and keeps its default if the op has none; one named `node` takes the whole `Node`.
    """

    def __init__(self) -> None:
        self._runners: dict[str, dict[int, Runner]] = {}
        self._traits: dict[str, Trait] = {}

    def op(self, *types: str, since: int = 0, traits: Trait = Trait.NONE) -> Callable[[F], F]:
        def register(function: F) -> F:
            for name in types:
                self._runners.setdefault(name, {})[since] = runner(function)
                self._traits[name] = traits
            return function

        return register

    def find(self, name: str, version: int = 0) -> Runner | None:
        """The newest meaning of an op type at or below `version`."""
        meanings = self._runners.get(name, {})
        since = max((since for since in meanings if since <= version), default=None)
        return None if since is None else meanings[since]

    def traits(self, name: str) -> Trait:
        return self._traits.get(name, Trait.NONE)

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._runners))


def runner(function: OpFunction) -> Runner:
    parameters = inspect.signature(function).parameters.values()
    keywords = [each for each in parameters if each.kind is each.KEYWORD_ONLY]
    names = [each.name for each in keywords]
    required = [each.name for each in keywords if each.default is each.empty]
    positional = [each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    fewest = sum(each.default is each.empty for each in positional)
    most = None if any(each.kind is each.VAR_POSITIONAL for each in parameters) else len(positional)

    def run(node: Node) -> Result:
        inputs = node.inputs
        while len(inputs) > fewest and inputs[-1] is None:
            inputs = inputs[:-1]
        if len(inputs) < fewest or (most is not None and len(inputs) > most):
            raise Unsupported(f"it has {len(inputs)} inputs, and opscope does not support that number")
        offered = {**node.op.attrs, **node.weights, "node": node}
        for name in required:
            if name not in offered:
                raise Unsupported(f"the file gives it no {name}")
        return function(*inputs, **{name: offered[name] for name in names if name in offered})

    return run
