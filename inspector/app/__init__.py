"""The screen. It draws what the debugger knows, and turns keys into its commands.

`app.py` composes the parts and routes their messages. Each tab beside the graph is a module in `panes/`.
"""

from __future__ import annotations

import asyncio
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from textual.app import App

from inspector.app.app import DebuggerApp
from inspector.debugger.core import Debugger
from inspector.job import Job
from inspector.progress import progress_line
from runtime.display.scores import ClassNames
from runtime.errors import OpscopeError
from runtime.record import DEFAULT_MEMORY

if TYPE_CHECKING:
    from inspector.analysis.times import Profile
    from inspector.compare.comparison import Comparison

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
    progress_line.stop()
    with _closing_on_signals(app):
        result = app.run()
    if (app.return_code or 0) > 128:
        sys.exit(app.return_code)
    if app.return_code:
        raise OpscopeError("The screen crashed, which is a bug in opscope. Please report it with the traceback above.")
    return result


@contextmanager
def _closing_on_signals(app: App[Any]) -> Iterator[None]:
    """SystemExit in the middle of the event loop would leave the terminal raw and Textual's threads waiting."""

    def close(number: int, _: object) -> None:
        try:
            asyncio.get_running_loop().call_soon_threadsafe(partial(app.exit, return_code=128 + number))
        except RuntimeError:  # the app has not started, or has ended
            sys.exit(128 + number)

    names = ("SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    before = {each: signal.signal(each, close) for each in numbers if signal.getsignal(each) is not signal.SIG_IGN}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
