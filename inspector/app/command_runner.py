"""Runs commands on the worker thread, in the order in which they were typed."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from textual.message import Message
from textual.message_pump import MessagePump

from inspector.app.worker import SerialWorker
from inspector.debugger.commands import CommandContext, execute
from inspector.debugger.core import Debugger
from inspector.debugger.views.position import position_text
from inspector.report import Report
from runtime.display.target import Target
from runtime.text import Line


@dataclass
class CommandFinished(Message):
    """Posted for every command that was started, even if it failed or was dropped."""

    user_moves: int  # how often the user had moved the selection when the command was typed
    report: Report | None = None
    lines: list[Line] = field(default_factory=list)
    caption: str = ""
    focus: Target | None = None  # where the command moved to, if it did


class CommandRunner:
    def __init__(self, owner: MessagePump, debugger: Debugger, worker: SerialWorker) -> None:
        self._owner, self._debugger, self._worker = owner, debugger, worker
        self.started = 0
        self.running = 0  # commands under way or waiting
        # Only the worker uses these two. A command that is typed ahead acts on where the one before it stopped,
        # unless the user has selected something else in between.
        self._selected = debugger.focus
        self._user_moves = 0

    def start(self, choose: Callable[[Target], str], context: CommandContext, user_moves: int) -> None:
        """`choose` gives the command for a selection, once the commands that were typed before it have run."""
        debugger, finished = self._debugger, CommandFinished(user_moves)

        def work() -> None:
            if user_moves != self._user_moves:
                self._selected, self._user_moves = context.selected, user_moves
            line, before = choose(self._selected), debugger.focus
            try:
                report = execute(debugger, line, replace(context, selected=self._selected))
            finally:
                if debugger.focus is not before:
                    self._selected = finished.focus = debugger.focus
            finished.report, finished.lines = report, list(report.lines())
            finished.caption = f":{line}  ({position_text(debugger)})"

        self.started += 1
        self.running += 1
        self._worker.submit(work, lambda _: None).add_done_callback(lambda _: self._owner.post_message(finished))

    def note_finished(self) -> None:
        self.running -= 1
        if not self.running:
            self._debugger.interrupt.clear()

    def interrupt(self) -> None:
        self._debugger.interrupt.set()
        self._worker.drop_waiting()
