"""Where data is moved without being computed on: every raster, ranked by its time or by the bytes it writes."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import groupby
from typing import Any

from inspector.analysis.plan import describe_plan, form, route, warning_lines
from inspector.analysis.times import Profile, show_seconds
from inspector.report import Block, Report, Row, Table, first_rows, heading
from runtime.graph.location import locate, source_type
from runtime.layout import batch_channel_area
from runtime.model import Model, Usage
from runtime.patterns import common_glob, repeat_key
from runtime.plan.compose import Strided, composed
from runtime.plan.plan import Command, Plan, PlannedTensor, Raster
from runtime.plan.region import Axis, merged
from runtime.plan.tape import Use, record
from runtime.text import Line, plural, short, show_bytes
from runtime.value import Value

RANKED_FIRST = 12  # the others come last, so that they do not push the summaries out of sight
EXPLAINED = 3  # the worst rasters, whose reasons are spelt out
SHOWN_GROUPS = 12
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
    cause: int  # the op that makes it necessary
    seconds: float | None = None  # if a profile has its time


@dataclass(frozen=True, slots=True)
class Cancelling:
    first: int  # positions of commands; the same one, if a raster's own ops undo each other
    second: int
    kind: str  # conversion or transpose


@dataclass(frozen=True, slots=True)
class _Shares:
    """The first columns of every table. With measured times, the shares are of the model's whole time."""

    nbytes: int
    seconds: float | None

    @property
    def columns(self) -> tuple[str, ...]:
        return (">bytes", ">share") if self.seconds is None else (">time", ">share", ">bytes")

    def cells(self, moves: Sequence[Move]) -> tuple[str, ...]:
        nbytes, seconds = _bytes(moves), _seconds(moves)
        if self.seconds is None:
            return show_bytes(nbytes), _share(nbytes, self.nbytes)
        timed = ("–", "–") if seconds is None else (show_seconds(seconds), _share(seconds, self.seconds))
        return *timed, show_bytes(nbytes)


def moves_report(model: Model, plan: Plan, profile: Profile | None = None) -> Report:
    times = profile.by_command(plan) if profile else {}
    moves = [replace(move, seconds=times.get(move.position)) for move in _moves(model, plan)]
    moves.sort(key=lambda move: _cost([move]), reverse=True)
    total, seconds = _bytes(moves), _seconds(moves)
    shares = _Shares(total, profile.total if profile and seconds is not None else None)
    computed = sum(plan.tensors[index].nbytes for each in plan.commands if not each.raster for index in each.outputs)
    routes, modules = _grouped(moves, lambda move: move.route), _by_module(model, moves)
    pairs = list(_cancelling(model, plan))
    data = {
        "bytes": total,
        "computed_bytes": computed,
        "seconds": seconds,
        "measured": profile.where if profile and seconds is not None else None,
        "moves": [_move_json(model, plan, move) for move in moves],
        "routes": [{"name": group[0].route, **_totals(group)} for group in routes],
        "modules": [{"name": name, "source_op": kind, **_totals(group)} for name, kind, group in modules],
        "cancelling": [asdict(pair) for pair in pairs],
    }
    blocks: list[Block] = [Line(f"Data movement in {model.path.name}: {describe_plan(plan)}.", "heading")]
    if not moves:
        return Report([*blocks, "No op of this model only moves data."], data)
    share = _share(total, total + computed)
    blocks.append(f"{plural(len(moves), 'raster')} write {show_bytes(total)}, {share} of all the bytes written.")
    blocks += _about_times(moves, profile)
    blocks += warning_lines(model, plan)
    ranking: list[Block] = [*heading("Worst first"), _ranking(model, plan, moves[:RANKED_FIRST], shares)]
    by_module = _module_table(modules, shares) if len(modules) < len(moves) else []
    repeated = any("*" in name for name, _, _ in modules)
    blocks += [*by_module, *ranking] if repeated else ranking
    used = dict.fromkeys(name for group in routes for name in group[0].route.split("+"))
    blocks.append(Line("; ".join(f"{name}: {_PASSES[name]}" for name in used) + ".", "note"))
    for move in moves[:EXPLAINED] if plan.engine else ():
        blocks += explanation(model, plan, move)
    if pairs:
        blocks += [*heading("Moves that cancel"), *(_advice(model, plan, pair) for pair in pairs)]
    blocks += _route_table(routes, shares) if len(routes) > 1 else ()
    blocks += () if repeated else by_module
    if rest := moves[RANKED_FIRST:]:
        blocks += [*heading(f"The other {plural(len(rest), 'raster')}"), _ranking(model, plan, rest, shares)]
    return Report(blocks, data)


def _about_times(moves: Sequence[Move], profile: Profile | None) -> Iterator[Line]:
    if profile is None or (seconds := _seconds(moves)) is None:
        reason = "The profile has no time for any of them." if profile else "`opscope profile` measures the time."
        yield Line(f"Every share here is of bytes, not of time. {reason}", "note")
        return
    share = f"{_share(seconds, profile.total)} of the model's {show_seconds(profile.total)}"
    yield Line(f"They take {show_seconds(seconds)}, {share}, as measured {profile.where}.")
    if untimed := sum(move.seconds is None for move in moves):
        yield Line(f"The profile has no separate time for {untimed:,} of them, which come last.", "note")


def moves_by_position(model: Model, plan: Plan) -> Mapping[int, Move]:
    return {move.position: move for move in _moves(model, plan)}


def _moves(model: Model, plan: Plan) -> Iterator[Move]:
    for position, command in enumerate(plan.commands):
        if (raster := command.raster) is None:
            continue
        output, path = plan.tensors[command.outputs[0]], raster.path
        dense, written = output.size * output.itemsize, sum(region.count for region in raster.regions) * output.itemsize
        if path is None:
            whole = [merged(region.axes) for region in raster.regions] in ([[]], [[Axis(output.size, 1, 1)]])
            if whole and plan.tensors[raster.regions[0].origin].size == output.size:
                yield Move(position, command, raster, RESHAPE, 0, command.op)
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
        yield Move(position, command, raster, route(plan, command), written, raster_cause(model, plan, command))


def _share(part: float, whole: float) -> str:
    return f"{part / (whole or 1):.0%}"


def raster_cause(model: Model, plan: Plan, command: Command) -> int:
    """The first op that reorders data. A mere change of layout is due to the op that needs plain memory."""
    assert command.raster
    raster = command.raster
    if (first := next((op for op in raster.fused if _reorders(model, plan, op)), None)) is not None:
        return first
    if raster.path and raster.path.convert and plan.tensors[command.outputs[0]].is_packed:
        writer = model.producer.get(raster.regions[0].origin)
        return command.op if writer is None or model.ops[writer].declares else writer
    return command.op if not raster.fused or (raster.path and raster.path.convert) else raster.fused[-1]


def _reorders(model: Model, plan: Plan, op: int) -> bool:
    """Whether the op does more than give its input another shape or layout."""
    for tensor in (plan.tensors[index] for index in model.ops[op].writes if index in plan.tensors):
        regions = tensor.own_regions or ()
        if len(regions) != 1 or regions[0].count != plan.tensors[regions[0].origin].size:
            return True
        if not _keeps_order(Strided.of(regions[0])):
            return True
    return False


def op_types(model: Model, ops: Sequence[int], width: int, important: Sequence[int]) -> str:
    """As in "Reshape, 2×Permute". If that is too wide, the ops that are not `important` are only counted."""
    for shown in (ops, important or ops[-1:]):
        runs = ((kind, len(list(run))) for kind, run in groupby(model.ops[op].type for op in shown))
        text = ", ".join(kind if count == 1 else f"{count}×{kind}" for kind, count in runs)
        text += f" +{len(ops) - len(shown)}" if len(shown) < len(ops) else ""
        if len(text) <= width:
            return text
    return short(model.ops[shown[-1]].type, width - 4) + (f" +{len(ops) - 1}" if len(ops) > 1 else "")


def _op_types(model: Model, plan: Plan, ops: Sequence[int], width: int = 80) -> str:
    return op_types(model, ops, width, [op for op in ops if _reorders(model, plan, op)])


def _ranking(model: Model, plan: Plan, moves: Sequence[Move], shares: _Shares) -> Table:
    def row(move: Move) -> Row:
        command = move.command
        cells = (*shares.cells([move]), f"#{command.op}", move.route)
        ops = _op_types(model, plan, move.raster.fused, 24)
        return Row((*cells, ops, short(plan.tensors[command.outputs[0]].name, 18)), command.op, move.position)

    return Table((*shares.columns, ">op", "route", "source ops", "result"), [row(move) for move in moves])


def explanation(model: Model, plan: Plan, move: Move) -> Iterator[Block]:
    op, output = move.command.op, plan.tensors[move.command.outputs[0]]
    sources = dict.fromkeys(form(plan.tensors[region.origin]) for region in move.raster.regions)
    yield ""
    cost = show_bytes(move.nbytes) if move.seconds is None else show_seconds(move.seconds)
    yield Line(f"Why {cost} at op {model.ops[op].title}", "heading", op, command=move.position)
    change = (
        f"{_op_types(model, plan, move.raster.fused)}: {', '.join(list(sources)[:3]) or 'nothing'} → {form(output)}."
    )
    cause = model.ops[move.cause]
    kind, place = source_type(model, cause), locate(model, cause)
    if place:
        change += f" It comes from the {kind} in {place}."
    for sentence in (change, *(move.raster.path.reasons if move.raster.path else ())):
        yield Line(f"  {sentence}", op=op, command=move.position)


def _advice(model: Model, plan: Plan, pair: Cancelling) -> Line:
    first, second = plan.commands[pair.first], plan.commands[pair.second]
    result = plan.tensors[second.outputs[0]]
    if first is second and second.raster:
        ops = _op_types(model, plan, second.raster.fused)
        text = f"#{second.op}: the {pair.kind}s in {ops} undo each other, but a copy of {form(result)} remains."
    else:
        text = f"#{second.op} undoes the {pair.kind} of #{first.op}; only elementwise ops lie between."
    return Line(f"  {text}", op=second.op, command=pair.second)


def _grouped(moves: Sequence[Move], key: Callable[[Move], Hashable]) -> list[list[Move]]:
    """The costliest groups come first."""
    groups: dict[Hashable, list[Move]] = defaultdict(list)
    for move in moves:
        groups[key(move)].append(move)
    return sorted(groups.values(), key=_cost, reverse=True)


def _bytes(moves: Sequence[Move]) -> int:
    return sum(move.nbytes for move in moves)


def _seconds(moves: Sequence[Move]) -> float | None:
    known = [move.seconds for move in moves if move.seconds is not None]
    return sum(known) if known else None


def _cost(moves: Sequence[Move]) -> tuple[float, int]:
    seconds = _seconds(moves)
    return -1 if seconds is None else seconds, _bytes(moves)


def _totals(moves: Sequence[Move]) -> dict[str, float]:
    timed = {} if (seconds := _seconds(moves)) is None else {"seconds": seconds}
    return {"bytes": _bytes(moves), "rasters": len(moves), **timed}


def _by_module(model: Model, moves: Sequence[Move]) -> list[tuple[str, str, list[Move]]]:
    """The rasters of each kind of source op in each module, with a module's repeats taken together."""
    kinds = {move.cause: source_type(model, model.ops[move.cause]) for move in moves}
    groups = _grouped(moves, lambda move: (repeat_key(model.scopes[move.cause]), kinds[move.cause]))
    return [(common_glob(model.scopes[move.cause] for move in each), kinds[each[0].cause], each) for each in groups]


def _group_row(group: Sequence[Move], shares: _Shares, *names: str) -> Row:
    """A row of totals that leads to the group's costliest raster."""
    cells = (*shares.cells(group), f"{len(group):,}", *names)
    return Row(cells, group[0].command.op, group[0].position)


def _route_table(routes: Sequence[Sequence[Move]], shares: _Shares) -> list[Block]:
    rows = [_group_row(group, shares, group[0].route) for group in routes]
    return [*heading("By route"), *first_rows((*shares.columns, ">rasters", ""), rows, SHOWN_GROUPS)]


def _module_table(modules: Sequence[tuple[str, str, list[Move]]], shares: _Shares) -> list[Block]:
    named = any(name for name, _, _ in modules)
    rows = [_group_row(group, shares, kind, name) for name, kind, group in modules]
    columns = (*shares.columns, ">rasters", "source op", "module" if named else "")
    return [*heading("By module" if named else "By source op"), *first_rows(columns, rows, SHOWN_GROUPS)]


def _move_json(model: Model, plan: Plan, move: Move) -> dict[str, Any]:
    command, path = move.command, move.raster.path
    return {
        "position": move.position,
        "op": model.ops[command.op].name,
        "op_index": command.op,
        "name": command.name or model.ops[command.op].name,
        "tensor": plan.tensors[command.outputs[0]].name,
        "bytes": move.nbytes,
        "seconds": move.seconds,
        "route": move.route,
        "module": ".".join(model.scopes[move.cause]),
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
    """For a raster that is only a plain copy: the kind of fused op that another one undid, if there is any."""
    assert command.raster
    between = [plan.tensors[index] for op in command.raster.fused for index in model.ops[op].writes]
    for tensor in between:
        regions = tensor.own_regions or ()
        if len(regions) == 1 and not regions[0].is_copy and regions[0].count == plan.tensors[regions[0].origin].size:
            return "transpose"
    packed = plan.tensors[command.outputs[0]].is_packed
    return "conversion" if any(tensor.is_packed != packed for tensor in between) else None


def _elementwise(model: Model, plan: Plan, command: Command) -> bool:
    def shape_of(index: int) -> Value | None:
        tensor = plan.tensors[index]
        if model.tensors[index].data is not None or tensor.shape is None or tensor.dtype is None:
            return None
        return Value(tensor.shape, tensor.dtype, None, tensor.layout, model.tensors[index].quant)

    shape = plan.tensors[command.outputs[0]].shape
    tape = record(model, model.ops[command.op], shape_of)
    on_data = [use for use in tape.uses if use.application.result.data is None] if tape else []
    return bool(on_data) and all(use.application.result.shape == shape and _pointwise(use) for use in on_data)


def _pointwise(use: Use) -> bool:
    application = use.application
    if application.reads is None or application.copies is not None or not application.result.size:
        return False
    middle = tuple(range(size // 2, size // 2 + 1) for size in application.result.shape)
    return all(box is None or all(len(span) == 1 for span in box) for box in application.reads(middle))
