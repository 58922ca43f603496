"""The screen. It draws what the debugger knows, and turns keys into its commands.

`app.py` composes the parts and routes their messages. Each tab beside the graph is a module in `panes/`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from textual.app import App

from inspector.app.app import DebuggerApp
from inspector.debugger.core import Debugger
from inspector.job import Job
from runtime.display.scores import ClassNames
from runtime.errors import OpscopeError
from runtime.record import DEFAULT_MEMORY

if TYPE_CHECKING:
    from inspector.compare.comparison import Comparison
    from inspector.profile.times import Profile

T = TypeVar("T")


def launch(
    job: Job,
    *,
    comparison: Comparison | None = None,
    profile: Profile | None = None,
    commands: Sequence[str] = (),
    memory: int = DEFAULT_MEMORY,
    class_names: ClassNames | None = None,
) -> None:
    debugger = Debugger(comparison.job if comparison else job, memory)
    debugger.comparison, debugger.profile, debugger.class_names = comparison, profile, class_names
    if comparison and comparison.focus is not None and comparison.focus in job.model.producer:
        commands = [f"advance #{job.model.producer[comparison.focus]}", *commands]
    handover = _run(DebuggerApp(debugger, commands))
    while handover:
        handover = _run(DebuggerApp(handover.debugger, after=handover))


def choose_and_launch(
    open_job: Callable[[Path], Job], commands: Sequence[str], memory: int, class_names: ClassNames | None
) -> None:
    from inspector.app.picker import PickerApp

    if choice := _run(PickerApp(open_job)):
        launch(choice.job, comparison=choice.comparison, commands=commands, memory=memory, class_names=class_names)


def _run(app: App[T]) -> T | None:
    """Textual prints the traceback of a crash and returns as if nothing had happened."""
    result = app.run()
    if app.return_code:
        raise OpscopeError("The screen crashed, which is a bug in opscope. Please report it with the traceback above.")
    return result
