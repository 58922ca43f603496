"""What MNN's timeProfile.out prints. Its table by name has the mean time of each command."""

import re
from collections.abc import Sequence

from inspector.analysis.times import NodeTime, Profile
from inspector.profile.attribution.mnn import attribute
from inspector.profile.readers.logs import expect_whole, stated
from runtime.model import Model
from runtime.plan.plan import Plan
from runtime.value import show_shape

_TITLE = re.compile(r"Sort\sby\s(node\sname|time\scost)")
_HEADER = re.compile(r"Node Name Op Type Avg\(ms\) % Flops Rate ")
_END = re.compile(r"Print <=\d+ slowest|Sort by time cost|$")
_FIGURES = re.compile(r" (\d+\.\d+) (\d+\.\d+) (?:\d+\.\d+|-?nan\S*)(?: |$)")
_NAME_AND_TYPE = re.compile(r"(?:(.*) )?(\w+)(?: \[ \w+ \])?")
_SETTINGS = {
    "model": r"Open Model (?:.*[/\\])?(.+)",
    "backend": r"Use extra forward type: (\d+)",
    "threads": r"Set ThreadNumber = (\d+)",
    "precision": r"Use precision type: (\d+)",
}
_WORDS = {
    "backend": {"0": "cpu", "1": "metal", "2": "cuda", "3": "opencl", "4": "auto", "6": "opengl", "7": "vulkan"},
    "precision": {"0": "normal", "1": "high", "2": "low"},
}


def recognises(text: str) -> bool:
    return bool(_TITLE.search(text))


def read(lines: Sequence[str], model: Model, plan: Plan, file: str) -> Profile:
    # The tool prints one cell at a time, and logcat makes a line of each. So line breaks mean no more than spaces.
    text = " ".join(" ".join(lines).split())
    _, *tables = _HEADER.split(text)
    if len(tables) != 1:
        raise ValueError(
            f"it holds {len(tables)} profiles. Keep only one"
            if tables
            else "it lacks the table under 'Sort by node name', or that table's header"
        )
    *cells, rest = _FIGURES.split(_END.split(tables[0])[0])
    nodes = []
    for label, milliseconds in zip(cells[::3], cells[1::3], strict=True):
        if not (found := _NAME_AND_TYPE.fullmatch(label)):
            raise ValueError(f"{label[:80]!r} is not a command's name and type")
        nodes.append(NodeTime(found[1] or "", found[2], float(milliseconds) / 1000))
    if not nodes:
        raise ValueError(f"{rest[:80]!r} is not a row with a name, a type and three numbers")
    expect_whole(sum(map(float, cells[2::3])))
    nodes, notes = attribute(model, plan, nodes)
    settings = [f"{key}={_WORDS.get(key, {}).get(value, value)}" for key, value in stated(lines, _SETTINGS)]
    setup = f"({', '.join(settings)})" if settings else ""
    notes = [*_other_shape(text, model, plan), *notes]
    return Profile("MNN", nodes, "the mean over the tool's runs", file, setup, notes=notes, plan=plan)


def _other_shape(text: str, model: Model, plan: Plan) -> list[str]:
    found = re.search(r"inputDims:((?: \d+)+)", text)
    shapes = [plan.tensors[index].shape for index in model.inputs if index in plan.tensors]
    if not found or (shape := tuple(map(int, found[1].split()))) in shapes:
        return []
    typed = "x".join(map(str, shape))
    return [f"The device ran an input of {show_shape(shape)}. Give --shape {typed}, so that bytes and routes fit it."]
