"""What the rest of the program knows about a file format."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from runtime.model import Model, Op
from runtime.plan.draft import Draft, Section
from runtime.value import Array, Value


@dataclass(frozen=True, slots=True)
class EngineBug:
    """A known way in which the format's own engine departs from what an op of this model means."""

    op: int
    message: str  # whole sentences that name the engine and its version, the cause, and a way around it
    harmless: bool = False  # the engine only clamps where the definition gives NaN or Inf


@dataclass(frozen=True, slots=True, eq=False)
class Cut:
    """A part of a model's entry graph that is to become a model of its own."""

    ops: tuple[int, ...]  # in execution order, with the ops that declare or compute its constants
    inputs: Mapping[int, Value]  # each with the shape, type, layout and quantisation that it had in the full run
    outputs: Mapping[int, Value]  # the same; the new file keeps the order of both
    constants: Mapping[int, Array] = field(default_factory=dict)  # new contents for stored constants
    anonymous: bool = False  # whether the names of ops and tensors are replaced with neutral ones


@dataclass(frozen=True, slots=True)
class Format:
    name: str  # the name of its package, and its file extension
    title: str
    recognises: Callable[[memoryview], bool]
    read: Callable[[Path, memoryview], Model]
    # It is given a shape for every tensor that has one, with the contents of those that the caller has computed.
    engine_bugs: Callable[[Model, Mapping[int, Value]], Iterable[EngineBug]] = lambda model, values: ()
    write_cut: Callable[[Model, Cut], bytes] | None = None  # gives the contents of the new file
    # How its engine turns ops into commands. Without this, the plan has one command for each op.
    lower: Callable[[Draft, Sequence[Section]], None] | None = None
    # For `set`: the attributes that an op takes but the file may leave out, each with a value of the right type.
    optional_attributes: Callable[[Op], Mapping[str, Any]] = lambda op: {}
    # `Op.variant` after an attribute was changed, where that is more than the attribute's own word.
    variant: Callable[[Op], str] = lambda op: op.variant
    # Whether an op's attribute has the value that it would have if the file left it out.
    is_default: Callable[[Op, str], bool] = lambda op, key: False

    def harmful_bugs(self, model: Model, values: Mapping[int, Value]) -> list[EngineBug]:
        return [bug for bug in self.engine_bugs(model, values) if not bug.harmless]


def lazy(name: str) -> Callable[..., Any]:
    """The function `module:function`, imported when it is first called. Readers and op tables are slow to import."""
    return lambda *arguments, **keywords: resolve_name(name)(*arguments, **keywords)
