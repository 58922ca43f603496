"""The plan as a list of commands, and one raster in full."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict

from inspector.analysis.plan_json import command_json, plan_json, regions_json
from inspector.report import Block, Report, Row, Table, first_rows, heading
from runtime.errors import UsageError
from runtime.formats.format import EngineBug
from runtime.formats.registry import FORMATS
from runtime.grouping import grouped
from runtime.model import Model
from runtime.plan.counts import Counts
from runtime.plan.plan import Command, Plan, PlannedTensor, RasterPath
from runtime.plan.region import Region
from runtime.text import Line, plural, short, show_bytes
from runtime.value import Value, show_shape

SHOWN_REGIONS = 64  # in the text; the JSON has them all
SHOWN_OPS = 12
SHOWN_BUGS = 6


def plan_report(model: Model, plan: Plan, shapes: Mapping[int, Value] | None = None) -> Report:
    """The plan as a list. Given the `shapes` that it was made from, this also warns of bugs outside rasters."""
    counts = Counts(plan)
    rasters = sum(command.raster is not None for command in plan.commands)
    virtual = sum(not tensor.materialised for tensor in plan.tensors.values())
    totals = f"{plural(len(plan.commands), 'command')}, {rasters:,} of them rasters; peak {show_bytes(counts.peak)}."
    blocks: list[Block] = [Line(f"{model.path.name}: {describe_plan(plan)}.", "heading"), totals]
    if plan.engine:
        constant = plural(len(plan.constant_ops), "constant op")
        blocks.append(f"{constant} run beforehand, and {plural(virtual, 'tensor')} fused away.")
    columns = (">#", ">op", "command", "result", "shape", ">uses", "frees")
    rows = [_command_row(plan, position, command) for position, command in enumerate(plan.commands)]
    blocks += ["", Table(columns, rows)]
    if plan.approximate:
        kinds = ", ".join(sorted({model.ops[op].type for op in plan.approximate}))
        blocks += ["", Line(f"~ These commands and counts may differ from {plan.engine}'s: {kinds}.", "note")]
    bugs = list(FORMATS[model.format].engine_bugs(model, shapes)) if shapes else []
    warned = tuple(warning for command in plan.commands for warning in command.warnings)
    blocks += [
        *warning_lines(model, plan),
        *bug_lines(model, (bug for bug in bugs if not bug.message.startswith(warned))),
    ]
    return Report(blocks, plan_json(model, plan) | {"engine_bugs": [asdict(bug) for bug in bugs]})


def bug_lines(model: Model, bugs: Iterable[EngineBug]) -> Iterator[Line]:
    """A bug that affects several ops is described once."""
    by_message = grouped((bug.message, bug) for bug in sorted(bugs, key=lambda bug: bug.harmless))
    for first, *rest in list(by_message.values())[:SHOWN_BUGS]:
        where = f"op {model.ops[first.op].title}" + f" and {len(rest):,} more" * bool(rest)
        yield Line("")
        yield Line(f"Known engine bug, at {where}: {first.message}", "note" if first.harmless else "warning", first.op)
    if len(by_message) > SHOWN_BUGS:
        yield Line(f"There are {len(by_message) - SHOWN_BUGS:,} more; --json lists them all.", "note")


def describe_plan(plan: Plan) -> str:
    if not plan.engine:
        return "one command for each op; the engine's own plan is not modelled for this format"
    threads = f"{plan.threads} threads" if plan.threads > 1 else "1 thread"
    return f"as {plan.engine} plans it on a CPU, pack {plan.pack}, {threads}"


def form(tensor: PlannedTensor) -> str:
    return f"{show_shape(tensor.shape)} {tensor.layout or ''}".rstrip()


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
    return "+".join(name for name, happens in passes.items() if happens) or "copy"  # An empty tensor needs no pass.


def warning_lines(model: Model, plan: Plan) -> Iterator[Line]:
    for position, command in enumerate(plan.commands):
        for warning in command.warnings:
            yield Line("")
            yield Line(
                f"Warning, at op {model.ops[command.op].title}: {warning}", "warning", command.op, command=position
            )


def _command_row(plan: Plan, position: int, command: Command) -> Row:
    results = [plan.tensors[index] for index in command.outputs]
    cells = (
        str(position),
        f"{'~' * (command.op in plan.approximate)}#{command.op}",
        f"{command.type} {route(plan, command) if plan.engine else ''}".rstrip(),
        short(", ".join(result.name for result in results), 18),
        form(results[0]) if results else "",
        str(results[0].use_count) if results else "",
        short(", ".join(plan.tensors[index].name for index in command.released), 16),
    )
    return Row(cells, command.op, position)


def raster_report(model: Model, plan: Plan, position: int) -> Report:
    command = plan.commands[position]
    if (raster := command.raster) is None:
        raise UsageError(f"Command {position} is a {command.type}, which moves no regions.")
    output, path = plan.tensors[command.outputs[0]], raster.path
    own = output.own_regions if output.own_regions is not None else raster.regions
    blocks: list[Block] = [
        Line(f"Raster into {output.name} ({form(output)}, {show_bytes(output.nbytes)})", "heading"),
        Line(f"Command {position}, run for op {model.ops[command.op].title}.", op=command.op),
    ]
    if command.name:
        blocks.append(Line(f"{plan.engine}'s profiler calls it {command.name!r}.", "note"))
    for warning in raster.warnings:
        blocks.append(Line(f"Warning: {warning}", "warning"))
    if path:
        blocks += heading(f"Path: {route(plan, command)} (pack {plan.pack}, {plural(path.threads, 'thread')})")
        blocks += (f"  {reason}" for reason in path.reasons)
    ops = [Row((f"#{op}", model.ops[op].type, model.ops[op].name), op) for op in raster.fused]
    blocks += [*heading("Does the work of"), *first_rows((">", "", ""), ops, SHOWN_OPS)]
    origins = [plan.tensors[index] for index in dict.fromkeys(region.origin for region in raster.regions)]
    sources = [Row((short(each.name, 40), form(each)), model.producer.get(each.index)) for each in origins]
    blocks += [*heading("Reads"), *first_rows(("", ""), sources, SHOWN_OPS)] if sources else ()
    if own != raster.regions:
        blocks += _regions(plan, "Regions before fusion", own)
    title = "Regions" if own == raster.regions else "Regions after fusion"
    blocks += _regions(plan, title, raster.regions, path.sources if path else ())
    if path and path.final_regions and path.final_regions != raster.regions:
        blocks += _regions(plan, _final_title(path, plan.pack), path.final_regions)
    data = {"position": position, "own_regions": regions_json(plan, own), **command_json(model, plan, command)}
    return Report(blocks, data)


def _final_title(path: RasterPath, pack: int) -> str:
    if path.path == "fast_blit":
        return f"After packing (sizes and strides count groups of {pack})"
    steps = {"fusing the unpacking in": "fused_convert" in path.sources, "splitting": path.split}
    return "After " + " and ".join(step for step, taken in steps.items() if taken)


def _regions(plan: Plan, title: str, regions: Sequence[Region], ways: Sequence[str] = ()) -> list[Block]:
    rows = [
        Row(
            (
                str(number),
                short(plan.tensors[region.origin].name, 18),
                show_shape(region.size),
                str(region.src),
                str(region.dst),
                ways[number].replace("_", " ") if ways else "",
            )
        )
        for number, region in enumerate(regions)
    ]
    columns = (">#", "origin", "size", "source", "destination", "read" if ways else "")
    return [*heading(title), *first_rows(columns, rows, SHOWN_REGIONS)]
