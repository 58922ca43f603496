"""The warnings of the plan, each given to the op whose result it spoils."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from runtime.formats.format import EngineBug
from runtime.formats.mnn.plan.faults import path_faults
from runtime.formats.mnn.plan.lowering import lower
from runtime.model import Model
from runtime.plan.assemble import lowered, planned_tensors
from runtime.value import Layout, Value

_PROCESSORS = {4: "ARM in float32, or SSE", 8: "ARM in float16, or AVX2", 16: "AVX-512"}  # by their channel pack


def planning_bugs(model: Model, values: Mapping[int, Value]) -> Iterator[EngineBug]:
    draft = lowered(model, values, lower)
    found: list[tuple[int, str]] = []
    for command in draft.commands:
        found += command.raster.region_warnings if command.raster else [(command.op, each) for each in command.warnings]
    # A Raster that the file stores with stray regions is a fault of the file, and a run refuses it.
    yield from (EngineBug(op, message) for op, message in dict.fromkeys(found) if model.ops[op].type != "Raster")

    if not any(value.layout is Layout.NC4HW4 for value in draft.values.values()):
        return
    tensors = planned_tensors(draft, pack=4)  # The pack only sets their sizes in bytes, which no fault depends on.
    messages: dict[int, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for pack in _PROCESSORS:
        for op, message in path_faults(draft.commands, tensors, pack):
            messages[op][pack].append(message)
    for op, by_pack in messages.items():
        where = " or ".join(f"{pack} ({_PROCESSORS[pack]})" for pack in by_pack)
        condition = (
            "" if len(by_pack) == len(_PROCESSORS) else f" This happens only when channels are packed by {where}."
        )
        yield from (EngineBug(op, message + condition) for message in dict.fromkeys(by_pack[min(by_pack)]))
