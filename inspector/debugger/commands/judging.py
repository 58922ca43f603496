"""Commands that look for a fault in the whole model: `check` and `diff`."""

from dataclasses import replace

from inspector.debugger.commands.table import COMMANDS
from inspector.debugger.core import Debugger
from inspector.debugger.expressions import unquoted
from inspector.report import Report
from inspector.tensor_files.reading import typed_path
from runtime.errors import UsageError
from runtime.text import Line
from samples import located


@COMMANDS.add("check")
def check(debugger: Debugger, _: str) -> Report:
    """Find the first NaN or Inf, as `opscope check` does. Edits play no part."""
    from inspector.check.check import check

    return check(debugger.job, debugger.tick)


@COMMANDS.add("diff [REFERENCE]")
def diff(debugger: Debugger, path: str) -> Report:
    """Compare with a model or a dump, and show each tensor's error in the listing.

    Without a reference, show the last comparison again. Edits play no part in it, so the errors are hidden
    while there are any. If a dump holds the inputs and you gave none, the run starts again on those.
    """
    from inspector.compare.diff import compare

    if path:
        debugger.compare_with(compare(debugger.job, typed_path(located(unquoted(path))), tick=debugger.tick))
    if debugger.comparison is None:
        raise UsageError("Name the model or the dump to compare with.")
    report = debugger.comparison.report()
    return replace(report, blocks=[*(Line(note, "note") for note in debugger.comparison.notes), *report.blocks])
