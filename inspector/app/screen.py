"""The keys that run commands, and where their answers go."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

from textual.app import SystemCommand
from textual.binding import BindingType
from textual.screen import Screen

from inspector.app import keys
from inspector.app.asking import Asker
from inspector.debugger.commands import execute
from inspector.debugger.core import Debugger
from inspector.debugger.static_analysis import StaticAnalysis
from inspector.debugger.views.position import position_text
from inspector.report import Report
from runtime.errors import ShapeError
from runtime.text import Line
from widgets.graph import GraphPane

MAX_MESSAGE_LINES = 5  # a longer answer goes to the Output pane


class DebuggerApp(Asker):
    TITLE = "opscope"
    BINDINGS: ClassVar[list[BindingType]] = keys.bindings()
    COMMANDS = Asker.COMMANDS | {keys.CommandPalette}

    def __init__(self, debugger: Debugger, commands: Sequence[str] = ()) -> None:
        super().__init__(debugger)
        self._first_commands = commands
        self._commands_run = 0
        self._warned_of: object = None  # the edits that the user was last told would be lost
        self._helping = False

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        yield SystemCommand("theme", "Choose light, dark or another theme.", self.action_change_theme)

    def on_ready(self) -> None:
        notes = [*reversed(self.debugger.job.feed.notes), *self.model.notes]
        self.call_after_refresh(self.say, [Line(note, "note") for note in notes])
        if comparison := self.debugger.comparison:
            self.panes.output.show_report(list(comparison.report().lines()))
            self.panes.value.source = "error"
            self.panes.switch("output" if comparison.focus is None else "value")
        self.call_after_refresh(self._run_first_commands)

    def _run_first_commands(self) -> None:
        for line in self._first_commands:
            self.action_run(line)
        if (comparison := self.debugger.comparison) and comparison.focus is not None:
            finding = "adds the most error" if comparison.own else "is the first tensor that differs"
            message = f"{self.model.labels[comparison.focus]!r} {finding}. Press 7 for the report."
            self.worker.submit(lambda: [message], self.say)  # after the commands, which would talk over it

    def planned(self, outlook: StaticAnalysis) -> None:
        """A size that cannot work is what the user came to see, so go there."""
        super().planned(outlook)
        untouched = not (self._commands_run or self._first_commands)
        if untouched and any(isinstance(each.__cause__, ShapeError) for each in outlook.errors.values()):
            self.action_run("continue")

    def action_run(self, line: str) -> None:
        self._start(lambda: line)

    def _start(self, choose: Callable[[], str]) -> None:
        """The line is chosen in the worker, once the commands typed before it have run."""

        def work() -> tuple[Report, list[Line], str]:
            report = execute(self.debugger, line := choose())
            return report, list(report.lines()), f":{line}  ({position_text(self.debugger)})"

        self.running += 1
        self._commands_run += 1
        self.progress.resume()
        future = self.worker.submit(work, lambda answer: self._answer(*answer))
        future.add_done_callback(lambda _: self.call_later(self._ran))

    def _ran(self) -> None:
        self.running -= 1
        if not self.running:
            self.debugger.interrupt.clear()
            self.progress.pause()
            if self.debugger.regions_done and self.panes.current_name not in ("raster", "layout"):
                self.panes.switch("raster")
        self.sync()

    def _answer(self, report: Report, lines: list[Line], caption: str) -> None:
        if len(lines) <= MAX_MESSAGE_LINES and not any(line.role == "row" for line in lines):
            self.say(lines)
            return
        self.histories[":"] += filter(None, [report.suggestion])
        self.say([Line("Press : and then ↑ to take up the suggested command.", "note")] * bool(report.suggestion))
        self.output_leads_to, self._helping = report.leads_to, False
        self.panes.output.show_report([Line(caption, "note"), *lines])  # it stays while the run goes on
        self.panes.switch("output")
        if any(line.op is not None for line in lines) or len(lines) >= self.panes.size.height:
            self.focus_pane()

    def on_graph_pane_advance(self, event: GraphPane.Advance) -> None:
        op = None if event.target.op is None else self.model.ops[event.target.op]
        if op and not op.declares and not any(map(self.debugger.is_current, op.writes)):
            self.action_run(f"advance #{op.index}")
        else:
            self.action_pane("value")

    def action_toggle_breakpoint(self) -> None:
        """Only a plain breakpoint on this very op is removed; one that took typing is left to `delete`."""

        def choose() -> str:
            op = self.debugger.selected.op
            here = [] if op is None else self.debugger.breakpoints.at(op)
            plain = [each for each in here if len(each.ops or ()) == 1 and not each.condition]
            return f"delete {plain[0].number}" if plain else "break"

        self._start(choose)

    def action_trace(self) -> None:
        if self.inspection and self.inspection.sample:
            self.action_run(f"trace %{self.inspection.tensor}{list(self.lens.index) or ''}")

    def action_help(self) -> None:
        lines = [*keys.keys_report().lines(), Line(""), *execute(self.debugger, "help").lines()]
        self._answer(Report(), lines, "Esc closes the help.")
        self._helping = True
        self.body.set_classes("panes-only")

    def action_leave(self) -> None:
        edits = tuple(self.debugger.edits)
        if self._helping and self.body.classes and self.panes.current is self.panes.output:
            self.action_interrupt()
        elif edits and edits != self._warned_of:
            self._warned_of = edits
            self.say([Line("Your edits will be lost. Press it again to leave.", "warning")])
        else:
            self.exit()

    def action_interrupt(self) -> None:
        if self.asking.display:
            self.close_prompt()
        elif self.running:
            self.debugger.interrupt.set()
            self.worker.drop_waiting()
            self.say(["Interrupted."])
        else:
            self.body.set_classes("")
            self.screen.set_focus(self.graph)
            self.say([])
