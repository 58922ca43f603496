"""Where the run stands, and why it stopped."""

from inspector.debugger.core import Debugger, Stop
from inspector.debugger.expressions import quoted
from inspector.debugger.iterations import frame_name
from inspector.debugger.views.values import evaluated, titled, value_line
from inspector.report import Block, Report, Row, Table
from runtime.errors import OpscopeError, ShapeError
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
    return f"{where} in {frame}" if frame else where


def stop_report(debugger: Debugger, stop: Stop, *, in_words: bool) -> Report:
    """With `in_words`, it also gives the last results and the position, which a screen shows by itself."""
    model, op = debugger.model, debugger.op
    blocks: list[Block] = []
    if stop.message:
        blocks.append(Line(stop.message, "warning" if stop.reason == "failed" else ""))
    if stop.reason == "failed":
        blocks.append(_how_to_continue(debugger))
    if stop.reason == "finished":
        blocks.append("The run is over.")
        shown = (debugger.job.only or model.outputs)[:MAX_OUTPUTS_SHOWN]
    else:
        ran = debugger.focus.op
        shown = model.ops[ran].writes[:MAX_OUTPUTS_SHOWN] if ran is not None and model.ops[ran] is not op else ()
    if in_words:
        blocks += [value_line(titled(debugger, index), value) for index in shown if (value := debugger.value(index))]
        name = f" {op.name!r}" if op and op.name and position_text(debugger).endswith(op.type) else ""
        blocks += [f"Now {position_text(debugger)}{name}."] if op else []
    displays = displays_report(debugger)
    data = {"reason": stop.reason, "message": stop.message, "op": op and op.index, "displays": displays.data}
    return Report([*blocks, *displays.blocks], data)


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
    data = [
        {"graph": debugger.model.graphs[frame.graph].name, "iteration": frame.iteration, "op": op and op.index}
        for frame, op in zip(frames, ops, strict=True)
    ]
    blocks: list[Block] = [Table((">frame", "graph", "at"), rows)]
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
