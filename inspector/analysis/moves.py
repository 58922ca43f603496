"""Where data is moved without being computed on: every raster, ranked by the bytes that it writes."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any

from inspector.analysis.plan import describe_plan, form, route, warning_lines
from inspector.report import Block, Report, Row, Table, first_rows, heading
from runtime.layout import batch_channel_area
from runtime.model import Model, Usage
from runtime.plan.compose import Strided, composed
from runtime.plan.plan import Command, Plan, PlannedTensor, Raster
from runtime.plan.region import Axis, merged
from runtime.plan.tape import Use, record
from runtime.text import Line, plural, short, show_bytes
from runtime.value import Value

RANKED_FIRST = 12  # the others come last, so that they do not push the summaries out of sight
EXPLAINED = 3  # the worst rasters, whose reasons are spelt out
SHOWN_GROUPS = 12
DEEPEST_PREFIX = 6  # in parts of a name
RESHAPE = "reshape"
_RELABELLING = ("reshape", "squeeze", "flatten", "expanddims", "identity")

_PASSES = {
    "pack": "plain memory into NC4HW4",
    "unpack": "NC4HW4 into plain memory",
    "copy": "strided copies",
    "blit": "copies of whole channel blocks",
    "zero": "clearing the result",
    "sum": "copies that add up",
    RESHAPE: "counted as free, as engines mostly reuse the memory",
}


@dataclass(frozen=True, slots=True)
class Move:
    position: int
    command: Command
    raster: Raster
    route: str
    nbytes: int  # written, over all of its passes


@dataclass(frozen=True, slots=True)
class Cancelling:
    first: int  # positions of commands; the same one, if a raster's own ops undo each other
    second: int
    kind: str  # conversion or transpose


def moves_report(model: Model, plan: Plan) -> Report:
    moves = sorted(_moves(plan), key=lambda move: -move.nbytes)
    total = sum(move.nbytes for move in moves)
    computed = sum(plan.tensors[index].nbytes for each in plan.commands if not each.raster for index in each.outputs)
    routes, prefixes = _grouped(moves, lambda move: move.route), _by_prefix(model, moves, total)
    pairs = list(_cancelling(model, plan))
    data = {
        "bytes": total,
        "computed_bytes": computed,
        "moves": [_move_json(model, plan, move) for move in moves],
        "routes": _groups_json(routes),
        "prefixes": _groups_json(prefixes),
        "cancelling": [asdict(pair) for pair in pairs],
    }
    blocks: list[Block] = [Line(f"Data movement in {model.path.name}: {describe_plan(plan)}.", "heading")]
    if not moves:
        return Report([*blocks, "No op of this model only moves data."], data)
    blocks.append(
        Line(
            f"{plural(len(moves), 'raster')} write {show_bytes(total)}, {_share(total, total + computed)} of all "
            "that the commands write. These are bytes, not time."
        )
    )
    blocks += warning_lines(model, plan)
    blocks += [*heading("Worst first"), _ranking(model, plan, moves[:RANKED_FIRST], total)]
    used = dict.fromkeys(name for each in routes for name in each.split("+"))
    blocks.append(Line("; ".join(f"{name}: {_PASSES[name]}" for name in used) + ".", "note"))
    for move in moves[:EXPLAINED] if plan.engine else ():
        blocks += _explanation(model, plan, move)
    if pairs:
        blocks += [*heading("Moves that cancel"), *(_advice(model, plan, pair) for pair in pairs)]
    blocks += _group_table("By route", routes, total) if len(routes) > 1 else ()
    blocks += _group_table("By name prefix", prefixes, total) if len(prefixes) > 1 else ()
    if rest := moves[RANKED_FIRST:]:
        blocks += [*heading(f"The other {plural(len(rest), 'raster')}"), _ranking(model, plan, rest, total)]
    return Report(blocks, data)


def _moves(plan: Plan) -> Iterator[Move]:
    for position, command in enumerate(plan.commands):
        if (raster := command.raster) is None:
            continue
        output, path = plan.tensors[command.outputs[0]], raster.path
        dense, written = output.size * output.itemsize, sum(region.count for region in raster.regions) * output.itemsize
        if path is None:
            whole = [merged(region.axes) for region in raster.regions] in ([[]], [[Axis(output.size, 1, 1)]])
            if whole and plan.tensors[raster.regions[0].origin].size == output.size:
                yield Move(position, command, raster, RESHAPE, 0)
                continue
            written = dense
        elif path.convert:
            written = output.nbytes
        elif path.path == "fast_blit":
            blocks = sum(region.count for region in path.final_regions)
            written = blocks * plan.pack * output.itemsize + output.nbytes * path.need_zero
        else:
            written += sum(plan.tensors[index].size * plan.tensors[index].itemsize for index in path.temps_made)
            written += dense * path.need_zero + output.nbytes * path.temp_output
        yield Move(position, command, raster, route(plan, command), written)


def _share(part: int, whole: int) -> str:
    return f"{part / max(whole, 1):.0%}"


def _op_types(model: Model, ops: Iterable[int], width: int = 80) -> str:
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


def _ranking(model: Model, plan: Plan, moves: Sequence[Move], total: int) -> Table:
    def row(move: Move) -> Row:
        command = move.command
        cells = (show_bytes(move.nbytes), _share(move.nbytes, total), f"#{command.op}", move.route)
        ops = _op_types(model, move.raster.fused, 24)
        return Row((*cells, ops, short(plan.tensors[command.outputs[0]].name, 18)), command.op)

    return Table((">bytes", ">share", ">op", "route", "source ops", "result"), [row(move) for move in moves])


def _explanation(model: Model, plan: Plan, move: Move) -> Iterator[Block]:
    op, output = move.command.op, plan.tensors[move.command.outputs[0]]
    sources = dict.fromkeys(form(plan.tensors[region.origin]) for region in move.raster.regions)
    yield ""
    yield Line(f"Why {show_bytes(move.nbytes)} at op {model.ops[op].title}", "heading", op)
    change = f"{_op_types(model, move.raster.fused)}: {', '.join(list(sources)[:3]) or 'nothing'} → {form(output)}."
    for sentence in (change, *(move.raster.path.reasons if move.raster.path else ())):
        yield Line(f"  {sentence}", op=op)


def _advice(model: Model, plan: Plan, pair: Cancelling) -> Line:
    first, second = plan.commands[pair.first], plan.commands[pair.second]
    result = plan.tensors[second.outputs[0]]
    if first is second and second.raster:
        ops = _op_types(model, second.raster.fused)
        text = f"#{second.op}: the {pair.kind}s in {ops} undo each other, but a copy of {form(result)} remains."
    else:
        text = f"#{second.op} undoes the {pair.kind} of #{first.op}; only elementwise ops lie between."
    return Line(f"  {text}", op=second.op)


def _grouped(moves: Sequence[Move], key: Callable[[Move], str]) -> dict[str, list[Move]]:
    groups: dict[str, list[Move]] = defaultdict(list)
    for move in moves:
        groups[key(move)].append(move)
    return dict(sorted(groups.items(), key=lambda group: -_bytes(group[1])))


def _bytes(moves: Sequence[Move]) -> int:
    return sum(move.nbytes for move in moves)


def _by_prefix(model: Model, moves: Sequence[Move], total: int) -> dict[str, list[Move]]:
    """By the shortest prefixes of which none holds more than a third of the bytes in many rasters."""

    def at(depth: int) -> dict[str, list[Move]]:
        def prefix(move: Move) -> str:
            op = model.ops[move.command.op]
            name = op.name or "".join(model.tensors[index].name for index in op.writes[:1])
            parts = re.findall(r"[/.]*[^/.]+", name)
            return "".join(parts[: min(depth, len(parts) - 1)]) or re.split(r"[_:]*\d", name)[0] or op.type

        return _grouped(moves, prefix)

    levels = (at(depth) for depth in range(1, DEEPEST_PREFIX))
    balanced = (
        groups for groups in levels if all(_bytes(group) * 3 <= total or len(group) < 4 for group in groups.values())
    )
    return next(balanced, None) or at(DEEPEST_PREFIX)


def _group_table(title: str, groups: dict[str, list[Move]], total: int) -> list[Block]:
    rows = [
        Row((show_bytes(_bytes(group)), _share(_bytes(group), total), str(len(group)), name), group[0].command.op)
        for name, group in groups.items()
    ]
    return [*heading(title), *first_rows((">bytes", ">share", ">rasters", ""), rows, SHOWN_GROUPS)]


def _groups_json(groups: dict[str, list[Move]]) -> list[dict[str, Any]]:
    return [{"name": name, "bytes": _bytes(group), "rasters": len(group)} for name, group in groups.items()]


def _move_json(model: Model, plan: Plan, move: Move) -> dict[str, Any]:
    command, path = move.command, move.raster.path
    return {
        "position": move.position,
        "op": model.ops[command.op].name,
        "op_index": command.op,
        "name": command.name or model.ops[command.op].name,
        "tensor": plan.tensors[command.outputs[0]].name,
        "bytes": move.nbytes,
        "route": move.route,
        "path": path and path.path,
        "source_ops": [
            {"index": op, "name": model.ops[op].name, "type": model.ops[op].type} for op in move.raster.fused
        ],
        "reasons": path.reasons if path else (),
        "warnings": move.raster.warnings,
    }


def _cancelling(model: Model, plan: Plan) -> Iterator[Cancelling]:
    """Pairs of rasters that give back the order they started from, with only elementwise ops in between."""
    ordered_by: dict[int, int] = {}  # the raster whose order of elements a tensor still has
    for position, command in enumerate(plan.commands):
        if move := _rearrangement(plan, command):
            source, result = plan.tensors[move.origin], plan.tensors[command.outputs[0]]
            earlier = ordered_by.get(move.origin)
            if _keeps_order(move) and _same_packing(source, result):
                if earlier is not None:
                    ordered_by[result.index] = earlier
                if kind := _undone_within(plan, model, command):
                    yield Cancelling(position, position, kind)
            elif earlier is not None and (kind := _undone(plan, plan.commands[earlier], move, result)):
                yield Cancelling(earlier, position, kind)
            else:
                ordered_by[result.index] = position
        elif len(command.outputs) == 1 and not command.raster:
            varying = (plan.tensors[index] for index in command.inputs)
            orders = {ordered_by.get(each.index) for each in varying if each.usage is not Usage.CONSTANT}
            if len(orders) == 1 and (order := orders.pop()) is not None and _elementwise(model, plan, command):
                ordered_by[command.outputs[0]] = order


def _rearrangement(plan: Plan, command: Command) -> Strided | None:
    """The one region of a raster that takes each element of its origin once."""
    if command.raster is None or len(command.raster.regions) != 1:
        return None
    region = command.raster.regions[0]
    whole = region.count == plan.tensors[region.origin].size == plan.tensors[command.outputs[0]].size
    return Strided.of(region) if whole else None


def _keeps_order(move: Strided) -> bool:
    return move.axes in ((), (Axis(move.count, 1, 1),))


def _same_packing(a: PlannedTensor, b: PlannedTensor) -> bool:
    if a.is_packed and b.is_packed:
        return batch_channel_area(a.shape or ()) == batch_channel_area(b.shape or ())
    return a.is_packed == b.is_packed


def _undone(plan: Plan, earlier: Command, second: Strided, result: PlannedTensor) -> str | None:
    first = _rearrangement(plan, earlier)
    both = first and composed(first, second)
    if not both or len(both) != 1 or not _keeps_order(both[0]):
        return None
    if not _same_packing(plan.tensors[both[0].origin], result):
        return None
    return "conversion" if _keeps_order(second) else "transpose"


def _undone_within(plan: Plan, model: Model, command: Command) -> str | None:
    """For a raster that comes down to a plain copy: whether the ops fused into it meant to do more."""
    assert command.raster
    between = [plan.tensors[index] for op in command.raster.fused for index in model.ops[op].writes]
    for tensor in between:
        regions = tensor.own_regions or ()
        if len(regions) == 1 and not regions[0].is_copy and regions[0].count == plan.tensors[regions[0].origin].size:
            return "transpose"
    packed = plan.tensors[command.outputs[0]].is_packed
    return "conversion" if any(tensor.is_packed != packed for tensor in between) else None


def _elementwise(model: Model, plan: Plan, command: Command) -> bool:
    def outline(index: int) -> Value | None:
        tensor = plan.tensors[index]
        if model.tensors[index].data is not None or tensor.shape is None or tensor.dtype is None:
            return None
        return Value(tensor.shape, tensor.dtype, None, tensor.layout, model.tensors[index].quant)

    shape = plan.tensors[command.outputs[0]].shape
    tape = record(model, model.ops[command.op], outline)
    on_data = [use for use in tape.uses if use.application.result.data is None] if tape else []
    return bool(on_data) and all(use.application.result.shape == shape and _pointwise(use) for use in on_data)


def _pointwise(use: Use) -> bool:
    application = use.application
    if application.reads is None or application.copies is not None or not application.result.size:
        return False
    middle = tuple(range(size // 2, size // 2 + 1) for size in application.result.shape)
    return all(box is None or all(len(span) == 1 for span in box) for box in application.reads(middle))
