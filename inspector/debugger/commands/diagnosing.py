"""Commands that look for a fault in the whole model: `check` and `diff`."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from inspector.debugger.commands.table import COMMANDS
from inspector.debugger.core import Debugger
from inspector.debugger.edits import edit_table
from inspector.report import Report
from runtime.errors import UsageError
from runtime.text import Line, plural, show_number

if TYPE_CHECKING:
    from inspector.compare.comparison import Comparison


@COMMANDS.add("check", "ch")
def check(debugger: Debugger, _: str) -> Report:
    """Find the first NaN or Inf, as `opscope check` does.

    Attributes that you have set count, and tensors that you have set do not.
    """
    from inspector.check.check import check

    return replace(check(debugger.whole_job, debugger.tick), leads_to="value")


@COMMANDS.add("diff [REFERENCE]")
def diff(debugger: Debugger, text: str) -> Report:
    """Compare with a model, a dump, `engine` or FILE.py:FUNCTION, and show each tensor's error in the listing.

    Your edits are part of the comparison, and the reference stays as it is.
    Without a reference, it uses the last one, so after `set` it shows whether the error has gone.
    With --isolate after it, each op runs on the reference's inputs, and the errors are the ops' own.
    Settings of the engine and --python may follow, as on the command line: diff engine -E threads=4.
    If a dump holds the inputs and you gave none, the run starts again on those.
    """
    from inspector.compare.diff import compare
    from inspector.references.kinds import typed_reference

    last, path = debugger.comparison, text.removeprefix("--isolate ").removesuffix("--isolate").strip()
    isolate = path != text or bool(last and last.own and not path)
    if path:
        reference = typed_reference(debugger.job, path)
    elif last:
        reference = last.reference
    else:
        raise UsageError("Name the model or the dump to compare with.")
    comparison, blocks = debugger.valid_comparison, []
    if path or comparison is None or isolate != bool(comparison.own):
        run = partial(compare, isolate=isolate, tick=debugger.tick, edits=edit_table(debugger.edits))
        comparison = (
            run(debugger.whole_job, reference, tolerance=last.tolerance) if last else run(debugger.whole_job, reference)
        )
        debugger.compare_with(comparison)
    if debugger.edits:
        change = _change_in_error(last, comparison) if last and not path and last is not comparison else ""
        edits = plural(len(debugger.edits), "edit")
        blocks.append(Line(f"This is the model with {edits}; the file is unchanged.{change}"))
    report = comparison.report()
    blocks += (Line(note, "note") for note in comparison.notes)
    data = report.data | {"edits": [edit.text for edit in debugger.edits]}
    return replace(report, blocks=[*blocks, *report.blocks], data=data, leads_to="value")


def _change_in_error(earlier: Comparison, later: Comparison) -> str:
    outputs = later.job.only or later.job.model.outputs
    shared = [tensor for tensor in outputs if tensor in earlier.errors and tensor in later.errors]
    if not shared:
        return ""
    before, after = (show_number(max(each.errors[tensor] for tensor in shared), 2) for each in (earlier, later))
    return f" The error of the outputs {f'is still {after}' if before == after else f'went from {before} to {after}'}."
