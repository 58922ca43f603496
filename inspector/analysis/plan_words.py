"""Wording that the plan, moves, memory and trace reports share."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from inspector.report import Row, Table
from runtime.model import Model
from runtime.plan.plan import Command, Plan, PlannedTensor
from runtime.text import Line, fitted
from runtime.value import show_shape

_RELABELLING = ("reshape", "squeeze", "flatten", "expanddims", "identity")


def heading(text: str) -> list[Line]:
    return [Line(""), Line(text, "heading")]


def short(name: str, width: int = 24) -> str:
    return fitted(name, width).rstrip()


def first_rows(columns: Sequence[str], rows: Sequence[Row], limit: int) -> list[Table | Line]:
    more = [Line(f"… and {len(rows) - limit:,} more", "note")] if len(rows) > limit else []
    return [Table(columns, rows[:limit]), *more]


def form(tensor: PlannedTensor) -> str:
    return f"{show_shape(tensor.shape)} {tensor.layout or ''}".rstrip()


def op_types(model: Model, ops: Iterable[int], width: int = 80) -> str:
    """As in "Reshape, 2×Permute". If that is too wide, those that say least are only counted."""
    kinds = [model.ops[op].type for op in ops]
    for dropped in ((), _RELABELLING, (*_RELABELLING, "convert")):
        shown = [kind for kind in kinds if not any(word in kind.lower() for word in dropped)] or kinds[-1:]
        runs = ((kind, len(list(run))) for kind, run in groupby(shown))
        text = ", ".join(kind if count == 1 else f"{count}×{kind}" for kind, count in runs)
        text += f" +{len(kinds) - len(shown)}" if len(shown) < len(kinds) else ""
        if len(text) <= width:
            return text
    return short(shown[-1], width - 4) + (f" +{len(kinds) - 1}" if len(kinds) > 1 else "")


def route(plan: Plan, command: Command) -> str:
    """A raster's passes over memory, in a word or two."""
    if command.raster is None or (path := command.raster.path) is None:
        return "" if command.raster is None else "copy"
    if path.convert:
        return "pack" if plan.tensors[command.outputs[0]].is_packed else "unpack"
    passes = {
        "unpack": path.temps_made,
        "zero": path.need_zero,
        "blit" if path.path == "fast_blit" else "sum" if path.reduce else "copy": command.raster.regions,
        "pack": path.temp_output,
    }
    return "+".join(name for name, happens in passes.items() if happens)


def whose(plan: Plan) -> str:
    if not plan.engine:
        return "one command for each op; the engine's own plan is not modelled for this format"
    threads = f"{plan.threads} threads" if plan.threads > 1 else "1 thread"
    return f"as {plan.engine} plans it on a CPU, pack {plan.pack}, {threads}"
