"""An unfinished plan. A format's lowering fills it in, and `assemble` adds the use counts and freezes it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from runtime.model import Model, Op, Usage
from runtime.plan.plan import Command, ConstantOp, PathChooser
from runtime.plan.region import Region
from runtime.value import Value


@dataclass(frozen=True, slots=True)
class Section:
    """The part of one graph that runs."""

    graph: int
    ops: Sequence[Op]  # without those that only declare a tensor
    outputs: Sequence[int]


@dataclass(eq=False)
class Draft:
    model: Model
    values: dict[int, Value]  # a shape for each tensor that has one
    usage: dict[int, Usage]  # of each tensor that is not NORMAL
    commands: list[Command] = field(default_factory=list)  # with nothing released yet
    constant_ops: list[ConstantOp] = field(default_factory=list)
    added: dict[int, str] = field(default_factory=dict)  # the names of the engine's own tensors
    own_regions: dict[int, tuple[Region, ...]] = field(default_factory=dict)
    constant_counts: dict[int, int] = field(default_factory=dict)
    const_uses: dict[int, int] = field(default_factory=dict)  # has each CONSTANT that an op computes
    approximate: set[int] = field(default_factory=set)
    engine: str = ""
    choose_paths: PathChooser | None = None

    def add(self, name: str, value: Value) -> int:
        index = len(self.model.tensors) + len(self.added)
        self.added[index], self.values[index] = name, value
        return index

    def name(self, tensor: int) -> str:
        return self.added[tensor] if tensor in self.added else self.model.labels[tensor]

    def mark(self, tensors: Iterable[int], usage: Usage) -> None:
        """Give a usage to those that have none."""
        for index in tensors:
            self.usage.setdefault(index, usage)


Lower: TypeAlias = Callable[[Draft, Sequence[Section]], None]


def start(model: Model, values: Mapping[int, Value], sections: Sequence[Section]) -> Draft:
    draft = Draft(model, dict(values), {})
    for tensor in model.tensors:
        if tensor.data is not None or tensor.variable:
            draft.usage[tensor.index] = Usage.TRAINABLE if tensor.trainable or tensor.variable else Usage.CONSTANT
            if tensor.index not in values and (stored := tensor.stored_value()):
                draft.values[tensor.index] = stored
    draft.usage.update(dict.fromkeys(model.inputs, Usage.INPUT))
    computed = {index for op in model.ops if not op.declares for index in op.writes}
    for section in sections:
        draft.mark((index for index in model.graphs[section.graph].inputs if index not in computed), Usage.INPUT)
    return draft
