"""MNN names a command after its op, or `<op>_raster_<i>` if the command is only a step on the way to that op."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from inspector.analysis.moves import raster_cause
from inspector.analysis.times import NodeTime
from runtime.model import Model
from runtime.plan.plan import Command, Plan

_STEP = re.compile(r"(.+)_raster_\d+")
_DATA_TYPE = re.compile(r" \[ \w+ \] ?$")  # as in `Convolution [ DT_INT8 ] `


def attribute(model: Model, plan: Plan, nodes: Sequence[NodeTime]) -> tuple[list[NodeTime], list[str]]:
    """The nodes with their ops, and notes. A Raster's time counts towards the op that causes it.

    Another version or back end may plan an op differently, and then the numbers in the names mean other commands.
    So the plan is trusted for an op only if the engine ran exactly the commands that the plan has for that op.
    """
    named = {op.name: op.index for op in reversed(model.ops) if op.name}
    planned: dict[int, list[int]] = defaultdict(list)
    for position, command in enumerate(plan.commands):
        planned[command.op].append(position)
        named.setdefault(command.name, command.op)
    found = [replace(node, type=_DATA_TYPE.sub("", node.type)) for node in nodes]
    owned: dict[int, list[int]] = defaultdict(list)
    for place, node in enumerate(found):
        step = _STEP.fullmatch(node.name)
        if (owner := named.get(node.name, named.get(step[1]) if step else None)) is not None:
            owned[owner].append(place)
    unexplained = 0
    for owner, places in owned.items():
        # timeProfile sorts by name. The sort is stable, so commands of one name stay in the order in which they ran.
        places.sort(key=lambda place: _key(found[place]))
        positions = sorted(planned[owner], key=lambda position: _key(plan.commands[position]))
        if [_key(found[place]) for place in places] == [_key(plan.commands[at]) for at in positions]:
            for place, position in zip(places, positions, strict=True):
                found[place] = _as_planned(model, plan, found[place], position)
        else:
            unexplained += sum(found[place].type == "Raster" for place in places)
            for place in places:
                found[place] = replace(found[place], op=owner, covers=(owner,) * (found[place].type != "Raster"))
    note = (
        f"MNN planned {unexplained:,} of the Rasters differently from opscope, so their causes are not known. "
        "Each counts towards the op that it is named after."
    )
    return found, [note] * bool(unexplained)


def _key(command: NodeTime | Command) -> tuple[str, bool]:
    """Some builds call a BinaryOp by its operation, so the type tells only whether it is a Raster."""
    return command.name, command.type == "Raster"


def _as_planned(model: Model, plan: Plan, node: NodeTime, position: int) -> NodeTime:
    command = plan.commands[position]
    if command.raster:
        return replace(node, op=raster_cause(model, plan, command), covers=command.raster.fused, command=position)
    return replace(node, op=command.op, covers=(command.op,), command=position)
