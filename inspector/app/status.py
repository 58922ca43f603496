"""The top line: the model, where the run stands, and the memory in use."""

from inspector.debugger.core import Debugger
from inspector.debugger.views.position import position_text, run_text
from runtime.formats.registry import FORMATS
from runtime.text import plural, show_bytes
from widgets.bars import StatusBar

PROGRESS_CELLS = 12


class RunStatus(StatusBar):
    def update(self, debugger: Debugger, *, running: bool, is_stale: bool) -> None:
        model, precision = debugger.model, debugger.job.precision
        parts = [position_text(debugger), f"{precision.name} simulated" if precision else None]
        parts.append(plural(len(debugger.edits), "edit") if debugger.edits else None)
        if len(debugger.job.sequence) > 1:
            parts.insert(0, run_text(debugger))
        parts.append("file changed: R reloads" if is_stale else None)
        about = f"{FORMATS[model.format].title}  {plural(len(model.ops), 'op')}"
        figures = _progress(debugger) if running else _memory(debugger)
        self.show(
            model.path.name, about, " · ".join(filter(None, parts)), figures, alarm=is_stale or bool(debugger.failure)
        )


def _progress(debugger: Debugger) -> str:
    op = debugger.op
    filled = PROGRESS_CELLS * op.index // len(debugger.model.ops) if op else PROGRESS_CELLS
    return f"{'█' * filled}{'░' * (PROGRESS_CELLS - filled)} Esc stops"


def _memory(debugger: Debugger) -> str:
    if (analysis := debugger.known_analysis) is None or analysis.known_notes is None:
        return "planning…"
    live = analysis.counts.live_bytes or [0]
    now = live[min(analysis.commands_done(debugger.moment, debugger.regions_done), len(live) - 1)]
    return f"live {show_bytes(now)}, peak {show_bytes(analysis.counts.peak)}"
