"""Commands that move through the run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from inspector.debugger.commands.table import COMMANDS, CommandContext, number
from inspector.debugger.core import Debugger, Stop
from inspector.debugger.stop_places import StopPlace, places_meant
from inspector.debugger.views.position import stop_report
from inspector.report import Report
from runtime.display.target import SelectedModule
from runtime.errors import UsageError


@COMMANDS.add("next [N]", "n", key="n", repeats=True)
def next_op(debugger: Debugger, count: str, context: CommandContext) -> Report:
    """Run the next op, or N of them. A subgraph runs whole."""
    return _repeated(debugger, context, count, partial(debugger.next, skipped=context.hidden_ops), 1)


@COMMANDS.add("step [N]", "s", key="s", repeats=True)
def step(debugger: Debugger, count: str, context: CommandContext) -> Report:
    """Go into a subgraph, through a raster region by region, or to a fused attention op's scores and probabilities."""
    return _repeated(debugger, context, count, debugger.step, 1)


@COMMANDS.add("finish", "fin", "f", key="f")
def finish(debugger: Debugger, _: str, context: CommandContext) -> Report:
    """Run until this subgraph or this whole loop is left, or else to the end of this module."""
    model, op = debugger.model, debugger.op
    scope = model.scopes[op.index] if op and debugger.moment.depth == 1 else ()
    while scope and len(model.modules[scope]) == 1:  # a layer of one op is no module to be inside
        scope = scope[:-1]
    if not scope or model.graphs[model.entry].tail_calls:
        return _report(debugger, context, debugger.finish())
    module = SelectedModule(".".join(scope), tuple(model.modules[scope]))
    return _report(debugger, context, _run_through(debugger, [StopPlace(module.ops[-1:], module)]))


@COMMANDS.add("continue", "c", key="c", repeats=True)
def resume(debugger: Debugger, _: str, context: CommandContext) -> Report:
    """Run to the next breakpoint or watch, or to the end.

    In a sequence of runs, the search for a breakpoint or watch goes on through the later runs. Without one, it stops
    at the end of each run.
    """
    return _report(debugger, context, debugger.resume())


@COMMANDS.add("until WHERE", "u", key="u")
def until(debugger: Debugger, where: str, context: CommandContext) -> Report:
    """Run to just before an op or a module; backwards if it has been passed.

    WHERE is what `break` takes: a name, #12, a tensor, a type, a module, a glob or a source line.
    Without it, this is the selected op or module.
    """
    places = places_meant(debugger.model, where, context.selected)
    return _report(debugger, context, debugger.until(frozenset(place.ops[0] for place in places)))


@COMMANDS.add("advance WHERE", key="enter")
def advance(debugger: Debugger, where: str, context: CommandContext) -> Report:
    """Run through an op or a module, so that its result can be seen."""
    return _report(debugger, context, _run_through(debugger, places_meant(debugger.model, where, context.selected)))


@COMMANDS.add("restart", "r", key="r")
def restart(debugger: Debugger, _: str, context: CommandContext) -> Report:
    """Go back to the start. Breakpoints and edits stay."""
    return _report(debugger, context, debugger.restart())


@COMMANDS.add("run [N]")
def run(debugger: Debugger, text: str, context: CommandContext) -> Report:
    """Restart and continue; with N, on that input, frame or decoding step, counted from 0."""
    if text:
        debugger.choose_run(_run_number(debugger, text))
    debugger.restart()
    return _report(debugger, context, debugger.resume())


@COMMANDS.add("switch N|next|previous")
def switch(debugger: Debugger, text: str, context: CommandContext) -> Report:
    """Go to the same position in another run: an input, a frame or a decoding step, counted from 0.

    Breakpoints, watches and edits hold in every run. The keys ( and ) switch to the previous and the next run.
    """
    time, focus = debugger.time if debugger.op else None, debugger.focus
    debugger.choose_run(_run_number(debugger, text))
    stop = debugger.run_to(time)
    if stop.reason in ("stepped", "finished"):
        debugger.focus = replace(context.selected if context.has_screen else focus)
    return _report(debugger, context, stop)


@COMMANDS.add("reverse-next [N]", "rn", key="N", repeats=True)
def reverse_next(debugger: Debugger, count: str, context: CommandContext) -> Report:
    """Go back one op, or N of them."""
    return _repeated(debugger, context, count, partial(debugger.next, skipped=context.hidden_ops), -1)


@COMMANDS.add("reverse-step [N]", "rs", key="S", repeats=True)
def reverse_step(debugger: Debugger, count: str, context: CommandContext) -> Report:
    """Go back one step, into subgraphs and rasters."""
    return _repeated(debugger, context, count, debugger.step, -1)


@COMMANDS.add("reverse-continue", "rc", key="C", repeats=True)
def reverse_continue(debugger: Debugger, _: str, context: CommandContext) -> Report:
    """Go back to the last breakpoint or watch, or to the start."""
    return _report(debugger, context, debugger.resume(-1))


def _run_number(debugger: Debugger, text: str) -> int:
    if text.isdecimal() and len(text) < 10:
        return int(text)
    for word, change in (("next", 1), ("previous", -1)):
        if text and word.startswith(text.lower()):
            return debugger.job.feed.number + change
    raise UsageError("Give the number of a run, counted from 0, or `next` or `previous`.")


def _run_through(debugger: Debugger, places: Sequence[StopPlace]) -> Stop:
    by_last_op = {place.ops[-1]: place for place in places}
    waiting = debugger.op is not None and debugger.op.index in by_last_op
    stop = Stop("stepped") if waiting else debugger.until(frozenset(by_last_op))
    if stop.reason not in ("stepped", "breakpoint") or debugger.op is None or debugger.op.index not in by_last_op:
        return stop
    module = by_last_op[debugger.op.index].module
    after = debugger.next()
    if module and after.reason in ("stepped", "finished"):
        debugger.focus = replace(debugger.focus, module=module)
    return replace(after, message=f"{stop.message} {after.message}".strip())


def _repeated(
    debugger: Debugger, context: CommandContext, count: str, move: Callable[[int], Stop], direction: int
) -> Report:
    stop = Stop("stepped")
    for _ in range(number(count, 1)):
        if (stop := move(direction)).reason != "stepped":
            break
    return _report(debugger, context, stop)


def _report(debugger: Debugger, context: CommandContext, stop: Stop) -> Report:
    return stop_report(debugger, stop, in_words=not context.has_screen)
