"""Commands that move through the run."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from inspector.debugger.breakpoints import ops_matching
from inspector.debugger.commands.table import COMMANDS, CommandContext, number
from inspector.debugger.core import Debugger, Stop
from inspector.debugger.views.position import stop_report
from inspector.report import Report
from runtime.errors import UsageError


@COMMANDS.add("next [N]", "n", key="n")
def next_op(debugger: Debugger, count: str, context: CommandContext) -> Report:
    """Run the next op, or N of them. A subgraph runs whole."""
    return _repeated(debugger, context, count, partial(debugger.next, skipped=context.hidden_ops), 1)


@COMMANDS.add("step [N]", "s", key="s")
def step(debugger: Debugger, count: str, context: CommandContext) -> Report:
    """Go into a subgraph, or through a raster region by region."""
    return _repeated(debugger, context, count, debugger.step, 1)


@COMMANDS.add("finish", "fin", "f", key="f")
def finish(debugger: Debugger, _: str, context: CommandContext) -> Report:
    """Run until this subgraph, or this whole loop, is left."""
    return _report(debugger, context, debugger.finish())


@COMMANDS.add("continue", "c", key="c")
def resume(debugger: Debugger, _: str, context: CommandContext) -> Report:
    """Run to the next breakpoint or watch, or to the end."""
    return _report(debugger, context, debugger.resume())


@COMMANDS.add("until OP", "u", key="u")
def until(debugger: Debugger, where: str, context: CommandContext) -> Report:
    """Run to just before an op; backwards if it has been passed.

    OP is a name, #12, a tensor that it writes, a type or a glob. Without one, it is the selected op.
    """
    return _report(debugger, context, debugger.until(_ops(debugger, where, context)))


@COMMANDS.add("advance OP", key="enter")
def advance(debugger: Debugger, where: str, context: CommandContext) -> Report:
    """Run through an op, so that its result can be seen."""
    ops = _ops(debugger, where, context)
    waiting = debugger.op is not None and debugger.op.index in ops
    stop = Stop("stepped") if waiting else debugger.until(ops)
    arrived = stop.reason in ("stepped", "breakpoint") and debugger.op is not None and debugger.op.index in ops
    if not arrived:
        return _report(debugger, context, stop)
    after = debugger.next()
    return _report(debugger, context, replace(after, message=f"{stop.message} {after.message}".strip()))


@COMMANDS.add("restart", "r", key="r")
def restart(debugger: Debugger, _: str, context: CommandContext) -> Report:
    """Go back to the start. Breakpoints and edits stay."""
    return _report(debugger, context, debugger.restart())


@COMMANDS.add("run")
def run(debugger: Debugger, _: str, context: CommandContext) -> Report:
    """Restart and continue."""
    debugger.restart()
    return _report(debugger, context, debugger.resume())


@COMMANDS.add("reverse-next [N]", "rn", key="N")
def reverse_next(debugger: Debugger, count: str, context: CommandContext) -> Report:
    """Go back one op, or N of them."""
    return _repeated(debugger, context, count, partial(debugger.next, skipped=context.hidden_ops), -1)


@COMMANDS.add("reverse-step [N]", "rs", key="S")
def reverse_step(debugger: Debugger, count: str, context: CommandContext) -> Report:
    """Go back one step, into subgraphs and rasters."""
    return _repeated(debugger, context, count, debugger.step, -1)


@COMMANDS.add("reverse-continue", "rc", key="C")
def reverse_continue(debugger: Debugger, _: str, context: CommandContext) -> Report:
    """Go back to the last breakpoint or watch, or to the start."""
    return _report(debugger, context, debugger.resume(-1))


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


def _ops(debugger: Debugger, where: str, context: CommandContext) -> frozenset[int]:
    if not where and context.selected.op is None:
        raise UsageError("Name an op, or select one.")
    return ops_matching(debugger.model, where or f"#{context.selected.op}")
