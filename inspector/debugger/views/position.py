"""Where the run stands, and why it stopped."""

from inspector.analysis.fixed_shapes import size_warnings
from inspector.debugger.core import Debugger, Stop
from inspector.debugger.iterations import frame_name
from inspector.debugger.views.values import answer_lines, evaluated, titled, value_line
from inspector.quoting import quoted
from inspector.report import Block, Report, Row, Table
from runtime.errors import OpscopeError, ShapeError
from runtime.graph.location import Location, locate
from runtime.text import Line

MAX_OUTPUTS_SHOWN = 8


def position_text(debugger: Debugger) -> str:
    moment, analysis = debugger.moment, debugger.known_analysis
    if moment.op is None:
        return "finished"
    graph, iteration = moment.iterations[-1]
    frame = "" if graph == debugger.model.entry and iteration is None else frame_name(debugger.model, graph, iteration)
    if moment.returning:
        return f"at the end of {frame}"
    where = f"before #{moment.op.index} {moment.op.type}"
    if analysis and (inside := debugger.region()) and (raster := analysis.plan.commands[inside[0]].raster):
        where += f", region {inside[1]} of {len(raster.regions)} copied"
    if stage := debugger.stage:
        where += f", at its {stage.name}"
    return f"{where} in {frame}" if frame else where


def run_text(debugger: Debugger) -> str:
    """Which run of a sequence this is, with its file, frame or token."""
    job = debugger.job
    return f"run {job.feed.number} (0–{len(job.sequence) - 1}): {job.feed.name}"


def stop_report(debugger: Debugger, stop: Stop, *, in_words: bool) -> Report:
    """With `in_words`, it also gives the last results and the position, which a screen shows by itself."""
    model, op = debugger.model, debugger.op
    blocks: list[Block] = []
    if stop.message:
        blocks.append(Line(stop.message, "warning" if stop.reason == "failed" else ""))
    if stop.reason == "failed":
        blocks.append(_how_to_continue(debugger))
    if stop.reason == "finished":
        job = debugger.job
        blocks.append("The run is over." + " `continue` starts the next." * (job.feed.number + 1 < len(job.sequence)))
        blocks += size_warnings(job, debugger.tick) if job.options.gives_inputs and not job.feed.number else []
        shown = (debugger.job.only or model.outputs)[:MAX_OUTPUTS_SHOWN]
    else:
        ran = debugger.focus.op
        shown = model.ops[ran].writes[:MAX_OUTPUTS_SHOWN] if ran is not None and not (op and op.index == ran) else ()
    if in_words:
        blocks += [f"This is {run_text(debugger)}."] if len(debugger.job.sequence) > 1 else []
        blocks += [value_line(f"${stage.name}", stage.value)] if (stage := debugger.stage) else []
        for index in shown:
            if value := debugger.value(index):
                blocks += [value_line(titled(debugger, index), value), *answer_lines(debugger, index)]
        name = f" {op.name!r}" if op and op.name and position_text(debugger).endswith(op.type) else ""
        place = f", in {found}" if op and (op.scope or op.source) and (found := locate(model, op)) else ""
        blocks += [f"Now {position_text(debugger)}{name}{place}."] if op else []
    displays = displays_report(debugger)
    data = {"reason": stop.reason, "message": stop.message, "op": op and op.index, "displays": displays.data}
    return Report([*blocks, *displays.blocks], data | {"run": debugger.job.feed.number})


def displays_report(debugger: Debugger) -> Report:
    blocks: list[Block] = []
    data = {}
    for number, expression in debugger.displays.items():
        try:
            report = evaluated(debugger, expression)
        except OpscopeError as error:
            report = Report([f"{expression.text}: {error}"])
        blocks.append(f"{number}: {report.blocks[0]}")
        blocks += report.blocks[1:]
        data[number] = report.data
    return Report(blocks, data)


def frames_report(debugger: Debugger) -> Report:
    history = debugger.history
    frames = list(reversed(history.state(debugger.time).frames))
    ops = [history.stepper.op_at(frame) for frame in frames]
    rows = [
        Row(
            (str(depth), frame_name(debugger.model, frame.graph, frame.iteration), op.title if op else "its end"),
            op.index if op else None,
        )
        for depth, (frame, op) in enumerate(zip(frames, ops, strict=True))
    ]
    places = [locate(debugger.model, op) if op else Location() for op in ops]
    data = [
        {"graph": debugger.model.graphs[frame.graph].name, "iteration": frame.iteration, "op": op and op.index}
        | {"module": place.module, "source": place.line}
        for frame, op, place in zip(frames, ops, places, strict=True)
    ]
    blocks: list[Block] = [Table((">frame", "graph", "at"), rows)]
    for op, place in zip(ops, places, strict=True):
        if op and place:
            blocks += [Line(f"#{op.index} is in {place}", op=op.index), *[Line(f"    {place.code}")] * bool(place.code)]
    if jumps := history.state(debugger.time).jumps:
        visits = [Row((str(count), frame_name(debugger.model, graph, None))) for graph, count in jumps.items()]
        blocks += ["", Table((">visits", "by tail calls so far"), visits)]
    return Report(blocks, {"frames": data})


def _how_to_continue(debugger: Debugger) -> str:
    failure = debugger.failure
    if failure and isinstance(failure.__cause__, ShapeError):
        return "`backtrace` shows what fixed the size, and `info locked` lists all such ops."
    results = debugger.op.writes if debugger.op else ()
    name = quoted(debugger.model, results[0]) if results else "TENSOR"
    return f"Everything before it can be inspected. To go on, supply its result: set {name} = FILE.npy"
