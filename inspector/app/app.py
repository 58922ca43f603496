"""The app: it composes the parts of the screen, gives the keys their meaning, and routes messages between the parts."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from textual import events
from textual.app import App, ComposeResult, SystemCommand
from textual.binding import BindingType
from textual.screen import Screen

from inspector.app import keys
from inspector.app.command_line import CommandLine, Mode, export_command
from inspector.app.command_palette import CommandProvider
from inspector.app.command_runner import CommandFinished, CommandRunner
from inspector.app.graph import GraphArea
from inspector.app.messages import OpenPrompt, Outdated, RunCommand, Say
from inspector.app.panes import PaneTabs
from inspector.app.panes.memory import MemoryPane
from inspector.app.panes.output import OutputPane
from inspector.app.panes.tensors import TensorsPane
from inspector.app.panes.value import ValuePane
from inspector.app.search import SearchView
from inspector.app.split import WIDE, Split
from inspector.app.status import RunStatus
from inspector.app.worker import SerialWorker, WorkDone
from inspector.debugger.commands import CommandContext, Quit, execute
from inspector.debugger.core import Debugger, Interrupted
from inspector.debugger.reload import change_notice
from inspector.debugger.static_analysis import StaticAnalysis
from inspector.debugger.stop_places import places_meant
from inspector.debugger.views.op import slots_of
from inspector.quoting import quoted
from inspector.report import Report
from runtime.display.target import Target
from runtime.errors import OpscopeError, ShapeError
from runtime.text import Line
from widgets.bars import HintBar, MessageBar, TabBar
from widgets.scroller import Chosen
from widgets.tensor_canvas import TensorCursor
from widgets.value import ValueStrip

MAX_MESSAGE_LINES = 5  # a longer answer goes to the Output pane
RUN_HINTS = "n next  c continue  / find"
MORE_HINTS = "b break  s step  N back  1-7 panes  Tab focus  e export  +- divider"
ALWAYS_HINTS = ": command  ? help  q quit"
SEARCH_MOVES = {"down": 1, "tab": 1, "up": -1, "shift+tab": -1, "pagedown": 8, "pageup": -8}
EXPORT_HINT = "The name picks the format: .npz .safetensors .npy .bin .txt .png .csv .dot .graphml, or a folder."


@dataclass(frozen=True, slots=True)
class DebuggerHandover:
    """After `reload` the app ends with this, and a new one opens on the new model."""

    debugger: Debugger
    message: Sequence[Line]
    histories: dict[Mode, list[str]]
    pane: str


class DebuggerApp(App[DebuggerHandover]):
    TITLE = "opscope"
    BINDINGS: ClassVar[list[BindingType]] = keys.bindings()
    COMMANDS = App.COMMANDS | {CommandProvider}
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (WIDE, "wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "short"), (40, "tall")]  # noqa: RUF012
    CSS = """
    ValueStrip { height: 1; padding: 0 1; background: $surface; }
    .wide.tall ValueStrip { height: 10; border-top: solid $foreground 12%; background: $background; }
    """

    def __init__(self, debugger: Debugger, commands: Sequence[str] = (), after: DebuggerHandover | None = None) -> None:
        super().__init__()
        self.animation_level = "none"
        self.debugger = debugger
        debugger.history.tracks_nans = True
        self.worker = SerialWorker(self)  # the only thread that moves the debugger or computes values
        self.planner = SerialWorker(self)
        self.runner = CommandRunner(self, debugger, self.worker)
        self.tensor_cursor = TensorCursor()
        self.status = RunStatus()
        self.graph = GraphArea(debugger)
        self.state = self.graph.state
        self.search = SearchView(debugger)
        self.panes = PaneTabs(debugger, self.worker, self.tensor_cursor)
        self.split = Split(self.graph, self.panes)
        self.strip = ValueStrip(self.tensor_cursor)
        self.messages = MessageBar()
        self.command_line = CommandLine(debugger.model)
        self.hints = HintBar()
        self._first_commands, self._after = commands, after
        self._change_told = ""
        self._opening_notes: list[Line] = []
        self._warned_of: object = None  # the edits that the user was last told would be lost
        self._showing_help = False

    def compose(self) -> ComposeResult:
        yield from (self.status, self.split, self.search, self.strip)
        yield from (self.messages, self.command_line, self.hints)

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        yield SystemCommand("theme", "Choose light, dark or another theme.", self.action_change_theme)

    @property
    def busy(self) -> bool:
        return bool(self.runner.running or self.worker.pending or self.planner.pending or not self._is_open)

    # Starting and leaving

    _is_open = False  # nothing is computed before the first frame, which it would hold up

    def on_mount(self) -> None:
        self.graph.listing.focus()
        self._progress = self.set_interval(0.1, self._show_position, pause=True)
        self._show_position()

    def on_ready(self) -> None:
        self.call_after_refresh(self._open)

    def _open(self) -> None:
        debugger, comparison = self.debugger, self.debugger.comparison
        self._is_open = True
        self._opening_notes += (
            Line(note, "note")
            for note in (*reversed(debugger.job.feed.notes), *debugger.job.sequence.notes, *debugger.model.notes)
        )
        self.messages.say(self._opening_notes)
        self.set_interval(1, self._watch_files)
        if after := self._after:
            self.messages.say(after.message)
            self.command_line.histories = after.histories
            self._switch(after.pane)
            self.state.follow(debugger.focus)
        for line in self._first_commands:
            self.action_run(line)
        if comparison:
            self.panes[OutputPane].show_answer(list(comparison.report().lines()), "value")
            self.panes[ValuePane].source = "error"
            self._switch("output" if comparison.focus is None else "value")
        if comparison and comparison.focus is not None:
            finding = "adds the most error" if comparison.own else "is the first tensor that differs"
            message = f"{debugger.model.labels[comparison.focus]!r} {finding}. Press 7 for the report."
            self.worker.submit(lambda: [message], self.messages.say)  # after the commands, which would replace it
        self.on_outdated()

    def _plan(self) -> StaticAnalysis:
        analysis = self.debugger.ensure_analysis()
        analysis.ensure_notes()
        self.debugger.model.scopes  # noqa: B018 - where blocks must be derived, that is done here and not on the screen's thread
        return analysis

    def _watch_files(self) -> None:
        if (notice := change_notice(self.debugger)) != self._change_told:
            self._change_told = notice
            self.messages.say([Line(notice, "warning")])
            self._show_position()

    def _planned(self, analysis: StaticAnalysis) -> None:
        """If an op cannot take the input's size, run to it, since that is what the user came to see."""
        self.on_outdated()
        if not (self.runner.started or self._after) and any(
            isinstance(each.__cause__, ShapeError) for each in analysis.errors.values()
        ):
            self.action_run("continue")

    def action_leave(self) -> None:
        edits = tuple(self.debugger.edits)
        if self._showing_help and self.split.zoom and isinstance(self.panes.current, OutputPane):
            self.action_interrupt()
        elif edits and edits != self._warned_of:
            self._warned_of = edits
            self.messages.say([Line("Your edits will be lost. Quit again to leave.", "warning")])
        else:
            self.exit()

    def on_unmount(self) -> None:
        self.debugger.interrupt.set()
        self.worker.close()
        self.planner.close()

    # Messages from the parts

    def on_outdated(self) -> None:
        """Draw what is at hand now, and ask the workers for the rest."""
        if not self._is_open:
            return
        if self.state.user_moves and self.messages.lines is self._opening_notes:
            self.messages.say([])  # The user has moved on, and the graph can use the rows.
        self._show_position()
        if self.runner.running:
            return
        self.panes.update(self.state.selected)
        analysis = self.debugger.known_analysis
        if not (analysis and analysis.known_notes) and not self.planner.pending:
            self.planner.submit(self._plan, self._planned)

    def on_work_done(self, done: WorkDone) -> None:
        """The one place where work that failed is reported. The run and its state go on."""
        done.worker.pending.discard(done.future)
        if done.future.cancelled():
            return
        error = done.future.exception()
        if error is None:
            done.then(done.future.result())
        elif isinstance(error, Quit):
            self.exit()
        elif not isinstance(error, Interrupted):
            known = isinstance(error, OpscopeError)
            text = str(error) if known else f"opscope has a bug: {type(error).__name__}: {error}"
            self.messages.say([Line(text, "warning")])

    def on_command_finished(self, finished: CommandFinished) -> None:
        self.runner.note_finished()
        if finished.report and (successor := self.debugger.successor) and not self._exit:
            pane = "op" if isinstance(self.panes.current, OutputPane) else self.panes.current.NAME
            self.exit(DebuggerHandover(successor, finished.lines, self.command_line.histories, pane))
            return
        if finished.focus and finished.user_moves == self.state.user_moves:
            self.state.follow(finished.focus, with_next_op=True)
        if finished.report:
            self._answer(finished.report, finished.lines, finished.caption)
        if not self.runner.running:
            self._progress.pause()
            if self.debugger.stage:
                self._switch("value")
            elif self.debugger.regions_done and self.panes.current.NAME not in ("raster", "layout"):
                self._switch("raster")
        self.post_message(Outdated())

    def on_run_command(self, message: RunCommand) -> None:
        self.action_run(message.line)

    def on_open_prompt(self, message: OpenPrompt) -> None:
        self.action_ask(message.text)

    def on_say(self, message: Say) -> None:
        self.messages.say(message.lines)

    def on_chosen(self, event: Chosen) -> None:
        target, pane = event.target, self.panes.current
        if self.search.display:
            self._close_prompt()
        if event.firmly and target.tensor is not None and target.op in (None, self.state.selected.op):
            self._switch("value")
        elif event.firmly and isinstance(pane, OutputPane | MemoryPane):
            self._switch(pane.leads_to if isinstance(pane, OutputPane) else "op")
        self.state.select(target)
        if event.firmly and isinstance(pane, OutputPane) and pane.leads_to == "value":
            # The row is a finding, and the user wants to see its values.
            self.split.set_zoom("")
            self.screen.set_focus(self.graph.current)
            if self._needs_running(target):
                self.action_advance()

    def on_tab_bar_picked(self, event: TabBar.Picked) -> None:
        self.action_pane(event.name)

    def on_descendant_focus(self) -> None:
        self._show_hints()

    def _show_hints(self) -> None:
        focused = self.focused
        self.panes.tabs.show(self.panes.current.NAME, focused is self.panes.current)
        if self.search.display:
            self.hints.show("Enter go there  ↑↓ choose  Esc close")
        elif focused is self.command_line.prompt:
            self.hints.show("Enter run  Tab complete  ↑↓ history  Esc close")
        elif focused is self.panes.current:
            self.hints.show(
                f"{getattr(focused, 'HINTS', '')}  Esc graph  z zoom  {RUN_HINTS}  {MORE_HINTS}", ALWAYS_HINTS
            )
        else:
            self.hints.show(f"{RUN_HINTS}  {self.graph.current.hints}  {MORE_HINTS}", ALWAYS_HINTS)

    def _show_position(self) -> None:
        self.status.update(self.debugger, running=bool(self.runner.running), is_stale=bool(self._change_told))
        self.graph.update()
        self._show_hints()
        if isinstance(self.panes.current, TensorsPane):
            self.panes.current.refresh()

    # Commands and their answers

    def action_run(self, line: str) -> None:
        self._start(lambda _: line)

    def action_advance(self) -> None:
        if self._needs_running(selected := self.state.selected):
            self.action_run("advance" if selected.module else f"advance #{selected.op}")
        else:
            self.action_pane("value")

    def _needs_running(self, target: Target) -> bool:
        op = None if target.op is None else self.debugger.model.ops[target.op]
        return op is not None and not op.declares and not any(map(self.debugger.is_current, op.writes))

    def action_toggle_breakpoint(self) -> None:
        """Only a plain breakpoint on this very op or module is removed; one that took typing is left to `delete`."""

        def choose(selected: Target) -> str:
            first = frozenset(places_meant(self.debugger.model, "", selected)[0].ops[:1])
            plain = [
                each for each in self.debugger.breakpoints.all.values() if each.ops == first and not each.condition
            ]
            return f"delete {plain[0].number}" if plain else "break"

        self._start(choose)

    def action_trace(self) -> None:
        if (cursor := self.tensor_cursor).snapshot and cursor.tensor is not None:
            self.action_run(f"trace %{cursor.tensor}{list(cursor.plane.index) or ''}")

    def action_help(self) -> None:
        lines = [*keys.keys_report().lines(), Line(""), *execute(self.debugger, "help").lines()]
        self._answer(Report(), lines, "Esc closes the help.")
        self._showing_help = True
        self.split.set_zoom("panes")
        self._focus_pane()

    def action_interrupt(self) -> None:
        if self.command_line.display:
            self._close_prompt()
        elif self.runner.running:
            self.runner.interrupt()
            self.messages.say(["Interrupted."])
        else:
            self.split.set_zoom("")
            self.screen.set_focus(self.graph.current)
            self.messages.say([])

    def _start(self, choose: Callable[[Target], str]) -> None:
        state = self.state
        self.panes.drop_request()
        self.runner.start(choose, CommandContext(state.selected, state.hidden_ops, True), state.user_moves)
        self._progress.resume()

    def _answer(self, report: Report, lines: list[Line], caption: str) -> None:
        if len(lines) <= MAX_MESSAGE_LINES and not any(line.role == "row" for line in lines):
            self.messages.say(lines)
            return
        self.command_line.histories[":"] += filter(None, [report.suggestion])
        hint = Line("Press : and then ↑ to take up the suggested command.", "note")
        self.messages.say([hint] if report.suggestion else [])
        self._showing_help = False
        self.panes[OutputPane].show_answer([Line(caption, "note"), *lines], report.leads_to)
        self._switch("output")
        if any(line.op is not None for line in lines) or len(lines) >= self.split.size.height // 2:
            self._focus_pane()

    # The prompt

    async def on_event(self, event: events.Event) -> None:
        """A pasted or lagging line arrives all at once, so each key must have its whole effect before the next."""
        if isinstance(event, events.Key) and not event.is_forwarded and self.check_action("interrupt", ()):
            self.state.adapts_to_room = False
            if self.command_line.display and event.key == "enter":
                return self._submit()
            if self.search.display and event.key in SEARCH_MOVES:
                self.on_input_changed()
                return self.search.action_move(SEARCH_MOVES[event.key])
            if self.command_line.display and self.command_line.edit(event):
                return None
        return await super().on_event(event)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """While the prompt or the palette is open, it gets all the keys."""
        return len(self.screen_stack) == 1 and (not self.command_line.display or action in ("interrupt", "leave"))

    def action_ask(self, text: str) -> None:
        self.command_line.open(text)

    def action_ask_about_tensor(self, command: str, tail: str = "") -> None:
        tensor = self.debugger.shown_tensor(self.state.selected)
        self.action_ask(f"{command} {'' if tensor is None else quoted(self.debugger.model, tensor) + tail}")

    def action_export(self, one: bool) -> None:
        tensor = self.debugger.shown_tensor(self.state.selected) if one else None
        self.messages.say([Line(EXPORT_HINT, "note")])
        self.action_ask(export_command(self.debugger.model, tensor))

    def action_search(self) -> None:
        self.search.display = not isinstance(self.focused, TensorsPane)
        self.split.hide_panes(self.search.display)
        self.command_line.open("", "/")
        self.on_input_changed()

    def on_input_changed(self) -> None:
        if self.search.display:
            self.search.search(self.command_line.prompt.value.strip())

    def action_search_again(self) -> None:
        for text in self.command_line.histories["/"][-1:]:
            self.search.search(text)
            self.search.place_cursor((self.search.cursor + 1) % max(self.search.count, 1))
            self._go_to_match(text)

    def _go_to_match(self, text: str) -> None:
        self.search.search(text)
        if target := self.search.chosen:
            self.state.select(target)
            self.messages.say([f"Match {self.search.cursor + 1:,} of {self.search.count:,}. Press ; for the next."])
        elif text:
            self.messages.say([Line(f"Nothing matches {text!r}.", "warning")])

    def _submit(self) -> None:
        typed, line = self.command_line.prompt.value.strip(), self.command_line.take_line()
        self._close_prompt()
        if self.command_line.mode == ":":
            self.action_run(line)
        elif isinstance(self.focused, TensorsPane):
            self.focused.set_filter(typed)
        else:
            self._go_to_match(line)

    def _close_prompt(self) -> None:
        self.split.hide_panes(False)
        to_pane = self.command_line.opened_from is self.panes.current or self.split.zoom == "panes"
        self.screen.set_focus(self.panes.current if to_pane else self.graph.current)
        self.command_line.display = self.search.display = False

    # Looking around, which never moves the run

    def action_pane(self, name: str) -> None:
        again = name == self.panes.current.NAME
        self._switch(name)
        if again or self.panes.current.TAKES_FOCUS or self.split.zoom == "graph":
            self._focus_pane()
        self.on_outdated()

    def action_swap_focus(self) -> None:
        if self.focused is self.panes.current:
            self.split.set_zoom("graph" if self.split.zoom else "")
            self.screen.set_focus(self.graph.current)
        else:
            self._focus_pane()

    def action_toggle_map(self) -> None:
        if self.split.zoom == "panes":
            self.split.set_zoom("graph")
        self.graph.toggle_map()

    def action_zoom(self) -> None:
        self.split.set_zoom("" if self.split.zoom else "panes" if self.focused is self.panes.current else "graph")

    def action_move_divider(self, direction: int) -> None:
        self.split.move_divider(direction * (6 if self.split.is_wide else 2))

    def action_page(self, by: int) -> None:
        plane = self.tensor_cursor.plane
        self.tensor_cursor.move_to(plane.moved(plane.pages, by))

    def action_other_tensor(self, by: int) -> None:
        selected, model = self.state.selected, self.debugger.model
        tensors = [] if selected.op is None else [tensor for _, tensor in slots_of(model.ops[selected.op])]
        if (shown := self.debugger.shown_tensor(selected)) in tensors:
            self.state.select(Target(selected.op, tensors[(tensors.index(shown) + by) % len(tensors)]))

    def action_other_raster(self, by: int) -> None:
        if analysis := self.debugger.known_analysis:
            here = self.state.selected.op
            ops = range(0 if here is None else here + by, len(self.debugger.model.ops) if by > 0 else -1, by)
            op = next(filter(analysis.rasters_of, ops), None)
            self._switch("raster")
            self.messages.say(["There is no further raster."] if op is None else [])
            self.state.select(self.state.selected if op is None else Target(op))

    def action_select_next_op(self) -> None:
        if op := self.debugger.op:
            self.state.select(Target(op.index))

    def _switch(self, pane: str) -> None:
        self.panes.switch(pane)
        self.strip.display = not isinstance(self.panes.current, ValuePane)  # it would only repeat that pane
        self.split.fit()

    def _focus_pane(self) -> None:
        if self.split.zoom == "graph":
            self.split.set_zoom("panes")
        if not self.command_line.display:
            self.screen.set_focus(self.panes.current)
