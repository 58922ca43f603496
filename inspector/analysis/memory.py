"""Where the memory goes: live bytes along the run, what is held at the peak, and each op's weights and arithmetic."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from inspector.analysis.plan import describe_plan, form
from inspector.report import Block, Report, Row, first_rows, heading
from runtime.graph.location import source_type
from runtime.graph.selection import group_repeats
from runtime.model import Model
from runtime.patterns import common_glob, repeat_key
from runtime.plan.counts import Buffer, Counts
from runtime.plan.plan import Plan
from runtime.plan.tape import record
from runtime.text import Line, plural, short, show_bytes, show_count
from runtime.value import Layout, Value

CHART_ROWS, CHART_COLUMNS = 6, 68
SHOWN = 12  # rows of each table in the text; the JSON has them all
_GLYPHS = " ▁▂▃▄▅▆▇█"


@dataclass(frozen=True, slots=True)
class Cost:
    op_index: int
    flops: int | None  # None where the op could not be sized
    weight_bytes: int  # as the file stores them; a shared constant counts for its first reader
    decoded_bytes: int


def memory_report(model: Model, plan: Plan, values: Mapping[int, Value]) -> Report:
    counts, costs = Counts(plan), list(_op_costs(model, plan, values))
    held = sorted(_held_at(counts, counts.peak_at), key=lambda buffer: -buffer.nbytes) if plan.commands else []
    stored, decoded = sum(cost.weight_bytes for cost in costs), sum(cost.decoded_bytes for cost in costs)
    flops, left_out = sum(cost.flops or 0 for cost in costs), list(_left_out(plan))
    blocks: list[Block] = [Line(f"Memory of {model.path.name}: {describe_plan(plan)}.", "heading")]
    peak_op = plan.commands[counts.peak_at].op if plan.commands else None
    if peak_op is not None:
        where = f"command {counts.peak_at}, op {model.ops[peak_op].title}"
        blocks.append(Line(f"Tensors peak at {show_bytes(counts.peak)}, in {where}.", op=peak_op))
    weights = f"Weights take {show_bytes(stored)} in the file"
    weights += f" and {show_bytes(decoded)} decoded" if decoded != stored else ""
    blocks.append(Line(f"{weights}. One run is {show_count(flops)} FLOPs."))
    if peak_op is not None:
        blocks += ["", *chart(counts.live_bytes), *heading("Held at the peak")]
        rows = [_held_row(plan, counts, group) for group in _similar_groups(plan, held)]
        blocks += first_rows((">bytes", "tensor", "shape", "commands", "still read by"), rows, SHOWN)
    blocks += _cost_table(model, "Most arithmetic", [(cost.flops or 0, cost) for cost in costs])
    blocks += _cost_table(model, "Most weights", [(cost.weight_bytes, cost) for cost in costs])
    blocks += [
        *heading("Left out of the peak"),
        *(Line(f"  {text}", "note") for text in left_out),
    ]
    data = {
        "peak_bytes": counts.peak,
        "peak_command": None if peak_op is None else counts.peak_at,
        "peak_op_index": peak_op,
        "live_bytes": counts.live_bytes,
        "at_peak": [_held_json(plan, counts, buffer) for buffer in held],
        "flops": flops,
        "weight_bytes": stored,
        "decoded_bytes": decoded,
        "ops": [{"op": model.ops[cost.op_index].name, **asdict(cost)} for cost in costs],
        "left_out": left_out,
    }
    return Report(blocks, data)


def _op_costs(model: Model, plan: Plan, values: Mapping[int, Value]) -> Iterator[Cost]:
    running = {command.op for command in plan.commands if not command.raster}
    planned = {command.op for command in plan.commands} | {constant.op for constant in plan.constant_ops}
    planned.update(op for command in plan.commands if command.raster for op in command.raster.fused)
    counted: set[int] = set()
    for op in (model.ops[index] for index in sorted(planned)):
        fresh = {*op.reads, *op.weights.values()} - counted
        counted |= fresh
        weights = [data for index in fresh if (data := model.tensors[index].data)]
        flops: int | None = 0
        if op.index in running and not op.subgraphs:
            tape = record(model, op, values.get)
            flops = tape.flops if tape else None
        decoded = sum(Value(weight.shape, weight.dtype).nbytes for weight in weights)
        yield Cost(op.index, flops, sum(weight.stored_bytes for weight in weights), decoded)


def chart(live_bytes: Sequence[int]) -> Iterator[Line]:
    """Each column is the highest of the commands that it stands for, so the peak always shows."""
    count, peak = len(live_bytes), max(live_bytes)
    columns = min(CHART_COLUMNS, count * max(CHART_COLUMNS // count, 1))
    heights = np.maximum.reduceat(np.array(live_bytes, float), np.arange(columns) * count // columns)
    eighths = np.ceil(heights / max(peak, 1) * CHART_ROWS * 8).astype(int)
    for row in reversed(range(CHART_ROWS)):
        label = show_bytes(peak) if row == CHART_ROWS - 1 else ""
        yield Line(
            f"{label:>8} │" + "".join(_GLYPHS[level] for level in (eighths - row * 8).clip(0, 8)).rstrip(), "row"
        )
    top = int(heights.argmax())
    yield Line(f"{0:>8} └" + "─" * top + "▲" + "─" * (columns - top - 1), "row")
    yield Line(f"{'':10}command 0" + str(count - 1).rjust(columns - len("command 0")), "row")


def _held_at(counts: Counts, position: int) -> Iterator[Buffer]:
    """The buffers that are live at a command. Inside a subgraph, these include those of the enclosing graphs."""
    commands = counts.plan.commands
    yield from (buffer for buffer in counts.buffers if buffer.first <= position <= buffer.last)
    callers = [earlier for earlier in range(position) if commands[position].graph in commands[earlier].enters]
    outer = [earlier for earlier in callers if commands[earlier].graph != commands[position].graph]
    if outer:
        yield from _held_at(counts, outer[-1])


def _readers(plan: Plan, counts: Counts, buffer: Buffer) -> list[int]:
    """The ops that read the buffer at the peak or after it."""
    positions = counts.readers_after(buffer.tensor, counts.peak_at) if buffer.kind == "tensor" else []
    return list(dict.fromkeys(plan.commands[position].op for position in positions))


def _name_parts(plan: Plan, buffer: Buffer) -> tuple[str, ...]:
    return tuple(re.split(r"[./]", plan.tensors[buffer.tensor].name.lstrip("/")))


def _similar_groups(plan: Plan, held: Sequence[Buffer]) -> list[list[Buffer]]:
    """Group the buffers into rows.

    Three or more share a row if they have one shape and their names differ only in numbers, as those of a cache do.
    """
    groups: dict[Hashable, list[Buffer]] = {}
    for buffer in held:
        key = (buffer.kind, buffer.nbytes, form(plan.tensors[buffer.tensor]), repeat_key(_name_parts(plan, buffer)))
        groups.setdefault(key, []).append(buffer)
    rows = [row for group in groups.values() for row in ([group] if len(group) > 2 else ([each] for each in group))]
    return sorted(rows, key=lambda row: -len(row) * row[0].nbytes)


def _held_row(plan: Plan, counts: Counts, group: Sequence[Buffer]) -> Row:
    buffer = group[0]
    tensor, readers = plan.tensors[buffer.tensor], _readers(plan, counts, buffer)
    why = short(" ".join(f"#{op}" for op in readers), 16) or f"({tensor.usage.lower()})"
    if buffer.kind == "temp":
        tensor, why = replace(tensor, layout=Layout.NCHW), "(a raster's temp)"
    name = short(tensor.name, 20)
    if len(group) > 1:
        name = f"{len(group)}× {short(common_glob(_name_parts(plan, each) for each in group), 24)}"
    span = f"{min(each.first for each in group)}-{max(each.last for each in group)}"
    cells = (show_bytes(buffer.nbytes * len(group)), name, form(tensor), span, why)
    return Row(cells, plan.commands[buffer.first].op)


def _held_json(plan: Plan, counts: Counts, buffer: Buffer) -> dict[str, Any]:
    return {
        "tensor": plan.tensors[buffer.tensor].name,
        "kind": buffer.kind,
        "bytes": buffer.nbytes,
        "first_command": buffer.first,
        "last_command": buffer.last,
        "remaining_readers": _readers(plan, counts, buffer),
    }


def _cost_table(model: Model, title: str, amounts: Sequence[tuple[int, Cost]]) -> list[Block]:
    """The same op of each repeated block shares one row, which leads to the first."""
    costs = {cost.op_index: (amount, cost) for amount, cost in amounts if amount}
    total = sum(amount for amount, _ in costs.values())
    groups = group_repeats(model, costs, lambda index: (costs[index][1].flops, costs[index][1].decoded_bytes))

    def row(module: str, ops: list[int]) -> Row:
        op, (amount, cost) = model.ops[ops[0]], costs[ops[0]]
        flops = "?" if cost.flops is None else show_count(cost.flops * len(ops))
        weights = show_bytes(sum(costs[index][1].weight_bytes for index in ops))
        kind = f"{len(ops)}× " * (len(ops) > 1) + op.type
        kind += f" ({source})" if (source := source_type(model, op)).lower() not in op.type.lower() else ""
        name = module if len(ops) > 1 or op.scope else op.name or "".join(model.labels[each] for each in op.writes[:1])
        return Row(
            (f"{amount * len(ops) / total:.0%}", flops, weights, f"#{op.index}", kind, short(name, 36)), op.index
        )

    rows = [row(*group) for group in sorted(groups, key=lambda group: -costs[group[1][0]][0] * len(group[1]))]
    columns = (">share", ">FLOPs", ">weights", ">op", "type", "module or name")
    return [*heading(title), *first_rows(columns, rows, SHOWN)] if rows else []


def _left_out(plan: Plan) -> Iterator[str]:
    yield "Weights and other constants, and the engine's rearranged copies of them."
    yield "Scratch space inside kernels, such as a convolution's tiles."
    yield "Alignment, gaps between reused blocks, and the engine's own code and state."
    yield "Savings from half precision: elements are counted at their size in the file's types."
    if not plan.engine:
        yield "Savings from ops that the engine fuses or runs in place, reshapes included."
    if any(command.enters for command in plan.commands):
        yield "What a loop gathers over its iterations. A subgraph counts once, in FLOPs too, and is charted last."
    unknown = {index for command in plan.commands for index in command.outputs if plan.tensors[index].shape is None}
    if unknown:
        yield f"{plural(len(unknown), 'tensor')} of unknown shape."
