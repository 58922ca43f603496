"""The command that brings measured times into the debugger."""

from dataclasses import replace

from inspector.debugger.commands.table import COMMANDS
from inspector.debugger.core import Debugger
from inspector.quoting import unquoted
from inspector.report import Report
from inspector.tensor_files.reading import typed_path
from runtime.errors import UsageError
from runtime.text import Line


@COMMANDS.add("profile [FILE|engine KEY=VALUE...]")
def profile(debugger: Debugger, text: str) -> Report:
    """Time the model in its engine, or read a device's profile, and show the times in the listing and on the map.

    Without an argument, it shows the last times again, and measures only if there are none.
    `profile engine threads=4` measures again, with the engine's settings. `info moves` then ranks by time.
    The engine runs the file, so your edits do not count.
    """
    from inspector.profile.measure import measure
    from inspector.profile.readers import read_profile
    from inspector.profile.report import profile_report
    from inspector.references.driver_process import DriverOptions, parse_settings

    job, (word, *settings) = debugger.job, text.split() or [""]
    if word == "engine" or not (text or debugger.profile):
        if job.files.changed():
            raise UsageError("The model has changed on disk, and the engine would time the new one. Run `reload`.")
        options = DriverOptions(settings=parse_settings(settings))
        debugger.profile = measure(job, lambda: debugger.analysis.plan, options, tick=debugger.tick)
    elif text:
        debugger.profile = read_profile(typed_path(unquoted(text)), job.model, lambda: debugger.analysis.plan)
    assert debugger.profile
    report = profile_report(debugger.model, debugger.profile)
    edits = [Line("These are the times of the file, without your edits.", "warning")] * bool(debugger.edits)
    return replace(report, blocks=[*edits, *report.blocks])
