"""From a model and its shapes to a Plan, with the lowering that the model's format registers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from runtime.formats.registry import FORMATS
from runtime.layout import padded_size
from runtime.model import Model
from runtime.plan import plain
from runtime.plan.assemble import assemble
from runtime.plan.plan import Plan, PlannedTensor
from runtime.value import Value


def make_plan(
    model: Model, values: Mapping[int, Value], *, pack: int = 4, threads: int = 1, only: Sequence[int] = ()
) -> Plan:
    """`values` gives shapes, and the contents of small tensors. An op that lacks one gets a plain command."""
    known = FORMATS.get(model.format)
    return assemble(model, values, (known and known.lower) or plain.lower, pack, threads, only)


def for_device(plan: Plan, pack: int, threads: int) -> Plan:
    """The plan at another pack or thread count. These change sizes and paths, but no command or count."""
    tensors = {index: _sized(tensor, pack) if tensor.is_packed else tensor for index, tensor in plan.tensors.items()}
    commands = tuple(plan.choose_paths(plan.commands, tensors, pack, threads)) if plan.choose_paths else plan.commands
    return replace(plan, pack=pack, threads=threads, tensors=tensors, commands=commands)


def _sized(tensor: PlannedTensor, pack: int) -> PlannedTensor:
    if tensor.shape is None:
        return tensor
    return replace(tensor, nbytes=padded_size(tensor.shape, tensor.layout, pack) * tensor.itemsize)
