"""What can be selected."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class SelectedModule:
    name: str
    ops: tuple[int, ...]  # in execution order


@dataclass(frozen=True, slots=True)
class Target:
    """An op, a tensor, or an op together with one of its tensors. For a module, these are those of its result."""

    op: int | None = None
    tensor: int | None = None
    command: int | None = None  # one of the op's rasters, by its place among the plan's commands
    module: SelectedModule | None = None
