"""The `info` reports."""

from dataclasses import replace

from inspector.analysis.fixed_shapes import locked_report, origin_report
from inspector.analysis.memory import memory_report
from inspector.analysis.moves import moves_report
from inspector.analysis.plan import plan_report, raster_report
from inspector.analysis.summary import compacted_report, summary
from inspector.debugger.commands.data import element
from inspector.debugger.commands.table import COMMANDS, TOPICS, CommandContext
from inspector.debugger.core import Debugger
from inspector.debugger.edits import edited_op, scope_of, tensor_edits
from inspector.debugger.stop_places import target_named
from inspector.debugger.views.folding import Folding, overview
from inspector.debugger.views.listing import Hiding, Listing, make_outline
from inspector.debugger.views.op import op_card, op_report
from inspector.debugger.views.position import frames_report
from inspector.debugger.views.tensors import tensors_report
from inspector.debugger.views.values import layout_report, tensor_report
from inspector.quoting import quoted, unquoted
from inspector.report import Report, Row, Table
from runtime.display.snapshot import Snapshot, has_statistics
from runtime.errors import ShapeError, UsageError
from runtime.model import Op

OVERVIEW_ROWS = 30


@COMMANDS.add("backtrace", "bt", "where", "frame", "up", "down")
def backtrace(debugger: Debugger, _: str) -> Report:
    """Show the subgraphs, modules and source line of the next op, and where a size that cannot work came from.

    There is no frame to select, since the tensors of every frame can always be read.
    """
    frames, failure = frames_report(debugger), debugger.failure
    if failure is None or not isinstance(failure.__cause__, ShapeError):
        return frames
    op = debugger.model.ops[failure.op]
    operands = {index: value for index in (*op.reads, *op.weights.values()) if (value := debugger.value(index))}
    origin = origin_report(
        debugger.job, op, operands, {edit.tensor: edit.value for edit in tensor_edits(debugger.edits)}, debugger.tick
    )
    return replace(origin, blocks=[str(failure), *origin.blocks, "", *frames.blocks], data=frames.data | origin.data)


@COMMANDS.add("info [REPORT]", "i", key="i")
def info(debugger: Debugger, text: str, context: CommandContext) -> Report:
    """Show a report; without a name, what the model expects and holds."""
    return TOPICS.run(debugger, text or "model", context)


@TOPICS.add("model", "mod")
def model(debugger: Debugger, _: str) -> Report:
    """What the model expects and holds."""
    return summary(debugger.job, detailed=False)


@TOPICS.add("op [OP|MODULE]")
def op(debugger: Debugger, name: str, context: CommandContext) -> Report:
    """An op's module, source line, attributes, tensors and neighbours, or the summary of a module."""

    def snapshot_of(tensor: int) -> Snapshot | None:
        value = debugger.value(tensor) if debugger.is_current(tensor) else None
        return Snapshot.of("", value) if value and has_statistics(value.dtype) else None

    target = target_named(debugger.model, name) if name else context.selected
    if target.op is None:
        raise UsageError("Name an op.")
    debugger.analysis.ensure_notes()
    return op_report(op_card(debugger, target, snapshot_of), None if target.module else debugger.model.ops[target.op])


@TOPICS.add("modules [MODULE]")
def modules(debugger: Debugger, name: str) -> Report:
    """The model folded into its modules, with their sizes and results; or the inside of one module."""
    debugger.analysis.ensure_notes()
    outline = make_outline(debugger, Hiding.AUXILIARY, flat=False)
    if not name:
        return Listing(debugger, outline, overview(outline, OVERVIEW_ROWS)).tree_report()
    target, folding = target_named(debugger.model, name), Folding()
    ops = target.module.ops if target.module else (target.op or 0,)
    shown = [op for op in ops if op not in outline.hidden]
    if not shown:
        raise UsageError(f"{name!r} only computes constants. `info op {name}` describes it.")
    folding.reveal(outline, shown[:1], down_to=target.module)
    folding.opened.update(group.name for group, _ in outline.path_to(shown[0]) if len(group.ops) == len(ops))
    return Listing(debugger, outline, folding).tree_report()


@TOPICS.add("tensors [GLOB|MODULE]")
def tensors(debugger: Debugger, glob: str) -> Report:
    """Tensors with their shapes, layouts and counts."""
    every = range(len(debugger.model.tensors))
    return tensors_report(debugger, sorted(debugger.model.find_tensors(unquoted(glob))) if glob else every)


@TOPICS.add("value [TENSOR]")
def value(debugger: Debugger, name: str, context: CommandContext) -> Report:
    """A tensor's statistics and histogram."""
    tensor = _tensor(debugger, name, context)
    return tensor_report(debugger, tensor)


@TOPICS.add("channels [TENSOR]")
def channels(debugger: Debugger, name: str, context: CommandContext) -> Report:
    """Each channel's range, against the scale if it is quantised."""
    from inspector.check.channels import channels_report

    tensor, _ = element(debugger, quoted(debugger.model, _tensor(debugger, name, context)))
    return channels_report(debugger.model, tensor, debugger.read(tensor))


@TOPICS.add("layout [TENSOR[i,j,...]]")
def layout(debugger: Debugger, text: str, context: CommandContext) -> Report:
    """Where an element lies in memory, in each layout."""
    tensor, index = element(debugger, text or quoted(debugger.model, _tensor(debugger, "", context)))
    return layout_report(debugger.model.labels[tensor], debugger.read(tensor), index, debugger.pack)


@TOPICS.add("raster [OP]")
def raster(debugger: Debugger, name: str, context: CommandContext) -> Report:
    """The regions and path of the rasters that an op owns or is fused into."""
    chosen, analysis = _op(debugger, name, context), debugger.analysis
    reports = [
        raster_report(debugger.model, analysis.plan, position) for position in analysis.rasters_near(chosen.index)
    ]
    blocks = [block for report in reports for block in (*report.blocks, "")][:-1]
    return Report(blocks or [f"{chosen.title} moves no data."], {"rasters": [report.data for report in reports]})


@TOPICS.add("moves")
def moves(debugger: Debugger, _: str) -> Report:
    """Rasters and conversions, ranked by bytes, or after `profile` by time."""
    return replace(moves_report(debugger.model, debugger.analysis.plan, debugger.profile), leads_to="raster")


@TOPICS.add("memory")
def memory(debugger: Debugger, _: str) -> Report:
    """Live bytes along the run, the peak, FLOPs and weights."""
    analysis = debugger.analysis
    return memory_report(debugger.model, analysis.plan, analysis.shapes)


@TOPICS.add("plan")
def plan(debugger: Debugger, _: str) -> Report:
    """The engine's commands, and what each releases."""
    return plan_report(debugger.model, debugger.analysis.plan, debugger.analysis.shapes)


@TOPICS.add("locked")
def locked(debugger: Debugger, _: str) -> Report:
    """The ops that fix the input size."""
    return locked_report(debugger.job, debugger.tick)


@TOPICS.add("precision")
def precision(debugger: Debugger, _: str) -> Report:
    """With --precision, the ops that must stay in float32."""
    from inspector.check.mixed_precision import find_keep_list, keep_report

    if debugger.job.precision is None:
        raise UsageError("Open the model with --precision fp16 or --precision bf16 first.")
    return keep_report(debugger.model, find_keep_list(debugger.whole_job, debugger.tick))


@TOPICS.add("unreferenced")
def unreferenced(debugger: Debugger, _: str) -> Report:
    """Tensors that nothing refers to, and the numbering without them."""
    return compacted_report(debugger.model)


@TOPICS.add("edits")
def edits(debugger: Debugger, _: str) -> Report:
    """The `set` commands in force."""
    rows = [
        Row((f"set {edit.text}", scope_of(debugger.model, edit)), edited_op(debugger.model, edit))
        for edit in debugger.edits
    ]
    return Report(
        [Table(("", "holds"), rows) if rows else "Nothing is edited."], {"edits": [e.text for e in debugger.edits]}
    )


def _op(debugger: Debugger, name: str, context: CommandContext) -> Op:
    if not name and context.selected.op is None:
        raise UsageError("Name an op.")
    return debugger.model.find_op(unquoted(name) or f"#{context.selected.op}")


def _tensor(debugger: Debugger, name: str, context: CommandContext) -> int:
    tensor = debugger.model.find_tensor(unquoted(name)) if name else debugger.shown_tensor(context.selected)
    if tensor is None:
        raise UsageError("Name a tensor.")
    return tensor
