"""The table of ONNX ops. An op outside the default domain is listed as `domain.Type`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import UnionType
from typing import Any, get_args, get_origin

from runtime.formats.table import F, OpFunction, OpTable, Runner
from runtime.model import Trait
from runtime.value import Value
from runtime.weight import Weight

NEWEST_OPSET = 29
_AS_READ: dict[type, Any] = {float: int | float, Value: Weight}


@dataclass(frozen=True, slots=True)
class OpDefinition:
    function: OpFunction
    reading: Sequence[str]  # attributes that the function takes from its node
    ignoring: Sequence[str]  # attributes that change nothing


class StrictTable(OpTable):
    """An op runs only if its function takes every attribute that the file gives it, in the type that it has."""

    def __init__(self) -> None:
        super().__init__()
        self.definitions: dict[tuple[str, int], OpDefinition] = {}  # by name and first opset
        self._attributes: dict[Runner | None, dict[str, Any]] = {}

    def op(
        self,
        *types: str,
        since: int = 0,
        traits: Trait = Trait.NONE,
        reading: Sequence[str] = (),
        ignoring: Sequence[str] = (),
    ) -> Callable[[F], F]:
        register = super().op(*types, since=since, traits=traits)

        def register_attributes(function: F) -> F:
            register(function)
            parameters = inspect.signature(function, eval_str=True).parameters.values()
            taken = {each.name: each.annotation for each in parameters if each.kind is each.KEYWORD_ONLY}
            taken.pop("node", None)
            taken |= dict.fromkeys([*reading, *ignoring], object)
            self._attributes.update({self.find(name, since): taken for name in types})
            self.definitions.update({(name, since): OpDefinition(function, reading, ignoring) for name in types})
            return function

        return register_attributes

    def attributes(self, run: Runner | None) -> Mapping[str, Any]:
        """The attributes that an op takes, each with its annotation."""
        return self._attributes.get(run, {})

    def bind(
        self, domain: str, kind: str, opset: int | None, attributes: Mapping[str, object]
    ) -> tuple[Runner | None, str]:
        """The op's meaning, or None and the reason."""
        name = f"{domain}.{kind}" if domain else kind
        if opset is None and not domain:
            return None, "the file does not say which opset it follows"
        run = self.find(name, opset or 1)
        if run is None:
            return None, f"opscope does not support {name}" + (f" in opset {opset}" if self.find(name, 1 << 62) else "")
        taken = self.attributes(run)
        # Tools keep notes of their own in attributes that begin with two underscores.
        if unknown := sorted(key for key in attributes.keys() - taken.keys() if not key.startswith("__")):
            return None, f"opscope does not support the attribute {unknown[0]!r} of {name}"
        if wrong := [key for key, value in attributes.items() if not _fits(value, taken.get(key, object))]:
            return None, f"its attribute {wrong[0]!r} is of the wrong type"
        return run, ""


def _fits(value: object, annotation: Any) -> bool:
    """Python would take the word "0" for true, and repeat a list that it is asked to multiply."""
    if isinstance(annotation, UnionType):
        return any(_fits(value, each) for each in get_args(annotation))
    if get_origin(annotation) is Sequence:
        return isinstance(value, tuple) and all(_fits(item, *get_args(annotation)) for item in value)
    return isinstance(value, _AS_READ.get(annotation, annotation))


OPS = StrictTable()


def ints(tensor: Value | None, attribute: Sequence[int] | None = None) -> Sequence[int] | None:
    """Numbers that newer opsets take as an input, and older ones as an attribute."""
    return attribute if tensor is None else tensor.ints()
