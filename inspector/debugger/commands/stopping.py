"""Commands that decide where a run stops, and what is shown there."""

import re

from inspector.debugger.commands.table import COMMANDS, TOPICS, CommandContext, number
from inspector.debugger.core import Debugger
from inspector.debugger.expressions import Expression
from inspector.debugger.stop_places import places_meant
from inspector.debugger.views.position import displays_report
from inspector.report import Report, Row, Table
from runtime.errors import UsageError
from runtime.text import plural

_CONDITIONAL = re.compile(r"(`[^`]*`|.*?)(?:(?:^|\s+)if\s+(.*))?", re.DOTALL)


@COMMANDS.add("break WHERE [if EXPR]", "b", "br", key="b")
def set_breakpoint(debugger: Debugger, text: str, context: CommandContext) -> Report:
    """Stop before an op, given by name, #12, tensor, type, module, glob or source line.

    A breakpoint on a module stops where the run enters it. With a condition, each of its ops is tested.
    In the condition, $in is the op's first input, $in1 its second, and so on. A condition on the op's result,
    as $out or by name, is tested after the op has run.
      break Convolution
      break layers.*.self_attn
      break resnet.py:102
      break block2/* if max(abs($in)) > 100
    """
    found = _CONDITIONAL.fullmatch(text)
    assert found, "the pattern matches any text"
    model, selected = debugger.model, context.selected
    places = places_meant(model, found[1], selected)
    named = found[1] or (selected.module.name if selected.module else f"#{selected.op}")
    made = debugger.breakpoints.add_break(named, places, found[2])
    ops = sorted(made.ops or ())
    where = model.ops[ops[0]].title if len(ops) == 1 else plural(len(ops), "op")
    if (module := places[0].module) and not made.condition:
        where += f", where the run enters {module.name if len(places) == 1 else plural(len(places), 'module')}"
    return Report([f"Breakpoint {made.number} at {where}."], {"number": made.number, "ops": ops})


@COMMANDS.add("watch nan|inf|EXPR", "w", key="w")
def watch(debugger: Debugger, text: str) -> Report:
    """Stop after an op that makes a NaN or an Inf, or for which EXPR holds.

    An op that only passes on an earlier op's NaN does not stop the run. In EXPR, $out is each of the op's results.
      watch max(abs($out)) > 65504
      watch logits[0, 2] < 0
    """
    made = debugger.breakpoints.add_watch(text)
    return Report([f"{made.title} is set."], {"number": made.number})


@COMMANDS.add("delete [N...]", "d")
def delete(debugger: Debugger, numbers: str) -> Report:
    """Remove breakpoints and watches; all of them if none is named."""
    chosen = debugger.breakpoints.numbered(numbers)
    for each in chosen:
        del debugger.breakpoints.all[each.number]
    return Report([f"Deleted {plural(len(chosen), 'breakpoint')}."])


@COMMANDS.add("disable [N...]", "dis")
def disable(debugger: Debugger, numbers: str) -> Report:
    """Disable breakpoints and watches; all of them if none is named."""
    return _switched(debugger, numbers, False)


@COMMANDS.add("enable [N...]")
def enable(debugger: Debugger, numbers: str) -> Report:
    """Enable breakpoints and watches; all of them if none is named."""
    return _switched(debugger, numbers, True)


@COMMANDS.add("display [EXPR]", "disp")
def display(debugger: Debugger, text: str) -> Report:
    """Print an expression at every stop. $out is the last op's result."""
    if text:
        debugger.displays[max(debugger.displays, default=0) + 1] = Expression(debugger.model, text)
    return displays_report(debugger)


@COMMANDS.add("undisplay [N]")
def undisplay(debugger: Debugger, text: str) -> Report:
    """Stop printing one expression, or all."""
    if not text:
        debugger.displays.clear()
    elif debugger.displays.pop(number(text, 1, "display"), None) is None:
        raise UsageError(f"There is no display {text}.")
    return Report()


@TOPICS.add("breakpoints", "b", "watchpoints")
def breakpoints(debugger: Debugger, _: str) -> Report:
    """Breakpoints and watches."""
    every = list(debugger.breakpoints.all.values())
    rows = [
        Row((str(b.number), b.kind, "yes" if b.enabled else "no", str(b.hits), b.what), min(b.ops) if b.ops else None)
        for b in every
    ]
    data = [{"number": b.number, "kind": b.kind, "enabled": b.enabled, "hits": b.hits, "what": b.what} for b in every]
    table = Table((">#", "kind", "enabled", ">hits", "what"), rows)
    return Report([table if rows else "There are no breakpoints or watches."], {"breakpoints": data})


def _switched(debugger: Debugger, numbers: str, enabled: bool) -> Report:
    chosen = debugger.breakpoints.numbered(numbers)
    for each in chosen:
        each.enabled = enabled
    return Report([f"{'Enabled' if enabled else 'Disabled'} {plural(len(chosen), 'breakpoint')}."])
