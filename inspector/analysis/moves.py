"""Where data is moved without being computed on: every raster, ranked by the bytes that it writes."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from inspector.analysis.moves_cancel import Cancelling, cancelling
from inspector.analysis.plan import warning_lines
from inspector.analysis.plan_words import first_rows, form, heading, op_types, route, short, whose
from inspector.report import Block, Report, Row, Table
from runtime.model import Model
from runtime.plan.plan import Command, Plan, Raster
from runtime.plan.region import Axis, merged
from runtime.text import Line, plural, show_bytes

RANKED_FIRST = 12  # the others come last, so that they do not push the summaries out of sight
EXPLAINED = 3  # the worst rasters, whose reasons are spelt out
SHOWN_GROUPS = 12
DEEPEST_PREFIX = 6  # in parts of a name
RESHAPE = "reshape"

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


def moves_report(model: Model, plan: Plan) -> Report:
    moves = sorted(_moves(plan), key=lambda move: -move.nbytes)
    total = sum(move.nbytes for move in moves)
    computed = sum(plan.tensors[index].nbytes for each in plan.commands if not each.raster for index in each.outputs)
    routes, prefixes = _grouped(moves, lambda move: move.route), _by_prefix(model, moves, total)
    pairs = list(cancelling(model, plan))
    data = {
        "bytes": total,
        "computed_bytes": computed,
        "moves": [_move_json(model, plan, move) for move in moves],
        "routes": _groups_json(routes),
        "prefixes": _groups_json(prefixes),
        "cancelling": [asdict(pair) for pair in pairs],
    }
    blocks: list[Block] = [Line(f"Data movement in {model.path.name}: {whose(plan)}.", "heading")]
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


def _ranking(model: Model, plan: Plan, moves: Sequence[Move], total: int) -> Table:
    def row(move: Move) -> Row:
        command = move.command
        cells = (show_bytes(move.nbytes), _share(move.nbytes, total), f"#{command.op}", move.route)
        ops = op_types(model, move.raster.fused, 24)
        return Row((*cells, ops, short(plan.tensors[command.outputs[0]].name, 18)), command.op)

    return Table((">bytes", ">share", ">op", "route", "source ops", "result"), [row(move) for move in moves])


def _explanation(model: Model, plan: Plan, move: Move) -> Iterator[Block]:
    op, output = move.command.op, plan.tensors[move.command.outputs[0]]
    sources = dict.fromkeys(form(plan.tensors[region.origin]) for region in move.raster.regions)
    yield ""
    yield Line(f"Why {show_bytes(move.nbytes)} at op {model.ops[op].title}", "heading", op)
    change = f"{op_types(model, move.raster.fused)}: {', '.join(list(sources)[:3]) or 'nothing'} → {form(output)}."
    for sentence in (change, *(move.raster.path.reasons if move.raster.path else ())):
        yield Line(f"  {sentence}", op=op)


def _advice(model: Model, plan: Plan, pair: Cancelling) -> Line:
    first, second = plan.commands[pair.first], plan.commands[pair.second]
    result = plan.tensors[second.outputs[0]]
    if first is second and second.raster:
        ops = op_types(model, second.raster.fused)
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
