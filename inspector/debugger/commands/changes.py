"""The command that shows what has changed since another file."""

from inspector.debugger.commands.table import COMMANDS
from inspector.debugger.core import Debugger
from inspector.job import Job
from inspector.quoting import unquoted
from inspector.report import Report
from inspector.tensor_files.reading import typed_path
from runtime.errors import UsageError
from samples import located


@COMMANDS.add("changes [OLD]")
def changes(debugger: Debugger, text: str) -> Report:
    """List what has changed since an older model file, and mark it in the listing.

    Without OLD, it lists each of those changes under its module. Selecting a row leads to its op.
    """
    from inspector.changes.model_changes import find_changes  # networkx is slow to import
    from inspector.changes.report import changes_report

    if text:
        debugger.changes = find_changes(Job.open(typed_path(located(unquoted(text)))).model, debugger.job)
    if debugger.changes is None:
        raise UsageError("Name the older file, as in `changes old.onnx`.")
    return changes_report(debugger.changes, everything=not text)
