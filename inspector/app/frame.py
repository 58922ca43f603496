"""The arrangement of the screen, and keeping it in step with the debugger."""

from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial

from rich.text import Text
from textual.app import App, ComposeResult
from textual.containers import Container, Horizontal
from textual.widgets import Static

from inspector.analysis.memory import memory_report
from inspector.app.inspection import Inspection, Inspector
from inspector.app.panes import Panes
from inspector.app.worker import Done, Worker
from inspector.debugger.commands import Quit
from inspector.debugger.core import Debugger, Interrupted
from inspector.debugger.static_analysis import StaticAnalysis
from inspector.debugger.views.listing import Fold, Listing
from inspector.debugger.views.position import position_text
from inspector.debugger.views.tensors import tensor_facts
from runtime.errors import OpscopeError
from runtime.formats.registry import FORMATS
from runtime.text import Line, plural, printable, show_bytes
from widgets.bars import HintBar, StatusBar
from widgets.graph import GraphPane
from widgets.lens import Lens
from widgets.palette import palette_of
from widgets.prompt import Prompt
from widgets.target import Target
from widgets.value import ValueStrip

RUN_HINTS = "n next  s step  c continue  N back  b break  / find  e export  1-7 panes  Tab focus"


class Frame(App[None]):
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (150, "wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "short"), (40, "tall")]  # noqa: RUF012
    CSS = """
    #body { height: 1fr; }
    GraphPane { height: 9fr; }
    Panes { height: 12fr; }
    .wide #body { layout: horizontal; }
    .wide GraphPane { width: 53%; min-width: 84; max-width: 120; height: 1fr; }
    .wide Panes { width: 1fr; height: 1fr; border-left: solid $foreground 12%; padding-left: 1; }
    #body.graph-only GraphPane { width: 1fr; max-width: 100%; }
    #body.graph-only Panes, #body.panes-only GraphPane { display: none; }
    ValueStrip { height: 1; padding: 0 1; background: $surface; }
    .wide.tall ValueStrip { height: 10; border-top: solid $foreground 12%; background: $background; }
    #message { height: auto; max-height: 5; padding: 0 1; }
    #asking { height: 1; display: none; }
    #sign { width: 2; padding-left: 1; text-style: bold; }
    """

    def __init__(self, debugger: Debugger) -> None:
        super().__init__()
        self.animation_level = "none"
        self.debugger, self.model = debugger, debugger.model
        debugger.narrates = False
        self.listing = Listing(debugger)
        self.inspector = Inspector(debugger)
        self.inspection: Inspection | None = None
        self.lens = Lens()
        self.worker = Worker(self)  # the only thread that moves the debugger or computes values
        self.planner = Worker(self)
        self.selected_row = 0
        self.running = 0  # commands under way or waiting
        self.status, self.graph, self.panes, self.strip = StatusBar(), GraphPane(), Panes(), ValueStrip()
        self.message, self.sign = Static(id="message"), Static(id="sign")
        self.prompt, self.hints = Prompt(), HintBar()
        self.body = Container(self.graph, self.panes, id="body")
        self.asking = Horizontal(self.sign, self.prompt, id="asking")
        self._inspecting: Future[Inspection] | None = None
        self._memory_of: StaticAnalysis | None = None
        self._tensors_at: object = None

    def compose(self) -> ComposeResult:
        yield from (self.status, self.body, self.strip, self.message, self.asking, self.hints)

    @property
    def busy(self) -> bool:
        return bool(self.running or self.worker.pending or self.planner.pending)

    def on_mount(self) -> None:
        self.graph.focus()
        self.graph.show(self.listing, self.listing.widths())
        self.panes.output.show_report([Line("Long answers to commands appear here. Try :info moves", "note")])
        self.progress = self.set_interval(0.1, self.show_position, pause=True)
        self.show_position()
        self.call_after_refresh(self.sync)  # planning would otherwise hold the first frame up

    def on_unmount(self) -> None:
        self.debugger.interrupt.set()
        self.worker.close()
        self.planner.close()

    def on_done(self, done: Done) -> None:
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
            self.complain(error)

    def complain(self, error: BaseException) -> None:
        known = isinstance(error, OpscopeError)
        self.say([Line(str(error) if known else f"opscope has a bug: {type(error).__name__}: {error}", "warning")])

    def say(self, lines: Sequence[Line | str]) -> None:
        palette = palette_of(self.graph)
        styles = {"warning": palette.warning, "note": palette.faint, "header": palette.faint}
        roles = (Line(line) if isinstance(line, str) else line for line in lines)
        text = Text("\n").join(Text(printable(line.text), styles.get(line.role, "")) for line in roles)
        if text != self.message.content:
            self.message.update(text)

    def select(self, target: Target) -> None:
        if target.op is None and target.tensor is not None:
            embedded = self.model.tensors[target.tensor].embedded
            owner = self.model.readers[target.tensor][0] if embedded else self.model.producer.get(target.tensor)
            target = Target(owner, target.tensor)
        self.debugger.selected = target
        self.sync()

    def refold(self, fold: Fold) -> None:
        self.listing = Listing(self.debugger, fold)
        self.debugger.folded = self.listing.folded_ops()
        self.graph.show(self.listing, self.listing.widths())

    def sync(self) -> None:
        """Draw what is at hand now, and ask the workers for the rest."""
        debugger, selected = self.debugger, self.debugger.selected
        if self.listing.find(selected) is None and selected.op in debugger.folded:
            self.refold(Fold.STORED)
        if (row := self.listing.find(selected)) is not None:
            self.graph.place_cursor(row)
        self.selected_row = self.graph.cursor
        self.graph.tolerance = debugger.comparison.tolerance if debugger.comparison and not debugger.edits else None
        self.panes.memory_layout.pack = debugger.pack
        self.show_position()
        if self._inspecting:
            self._inspecting.cancel()
        if not self.running:
            work = partial(self.inspector.inspect, selected, self.panes.current_name)
            self._inspecting = self.worker.submit(work, self._inspected)
            self._fill_pane()
        if debugger.known_outlook is None and not (self.planner.pending or self.running):
            self.planner.submit(debugger.ensure_outlook, self.planned)

    def planned(self, outlook: StaticAnalysis) -> None:
        self.graph.show(self.listing, self.listing.widths())
        self.sync()

    def show_position(self) -> None:
        debugger, precision = self.debugger, self.debugger.job.precision
        parts = [position_text(debugger), f"{precision.name} simulated" if precision else None]
        parts.append(plural(len(debugger.edits), "edit") if debugger.edits else None)
        about = f"{FORMATS[self.model.format].title}  {plural(len(self.model.ops), 'op')}"
        position = " · ".join(filter(None, parts))
        self.status.show(self.model.path.name, about, position, self._figures(), alarm=debugger.failure is not None)
        self.graph.refresh()
        self.panes.tensors.refresh()

    def _figures(self) -> str:
        op, outlook = self.debugger.op, self.debugger.known_outlook
        if self.running:
            filled = 12 * self.listing.row_of_op.get(op.index, 0) // max(len(self.listing), 1) if op else 12
            return f"{'█' * filled}{'░' * (12 - filled)} Esc stops"
        if outlook is None:
            return "planning…"
        live = outlook.counts.live_bytes or [0]
        now = live[min(outlook.commands_done(self.debugger.moment, self.debugger.regions_done), len(live) - 1)]
        return f"live {show_bytes(now)}, peak {show_bytes(outlook.counts.peak)}"

    def show_lens(self, lens: Lens) -> None:
        self.lens = lens
        for view in (self.panes.value, self.panes.memory_layout, self.strip):
            view.show(view.sample, lens, view.absence)

    def list_tensors(self) -> None:
        pane = self.panes.tensors
        work = partial(self.inspector.tensors, pane.order, pane.reverse, pane.filter)
        self.worker.submit(work, lambda found: pane.show(found, partial(tensor_facts, self.debugger)))

    def on_descendant_focus(self) -> None:
        focused = self.focused
        self.panes.tabs.show(self.panes.current_name, focused is self.panes.current)
        if focused is self.prompt:
            self.hints.show("Enter run  Tab complete  ↑↓ history  Esc close")
        else:
            own = getattr(focused, "HINTS", "")
            self.hints.show(
                f"{RUN_HINTS}  {own}" if focused is self.graph else f"{own}  Esc graph  z zoom  {RUN_HINTS}",
                ": command  ? help  q quit",
            )

    def _inspected(self, found: Inspection) -> None:
        previous = self.inspection.sample if self.inspection else None
        self.inspection = found
        if (sample := found.sample) and sample is not previous:
            alike = previous and (previous.value.shape, previous.value.layout) == (
                sample.value.shape,
                sample.value.layout,
            )
            lens = self.lens if alike else Lens.on(sample.value, self.lens)
            notable = sample.value.size and (sample.first_bad or sample.error is not None)
            self.lens = lens.at(sample.extreme("error")) if notable else lens
        self.panes.show(found, self.lens)
        self.strip.show(found.sample, self.lens, found.absence)

    def _fill_pane(self) -> None:
        """The panes that do not follow the selection."""
        outlook = self.debugger.known_outlook
        if self.panes.current is self.panes.memory and outlook and outlook is not self._memory_of:
            self._memory_of = outlook
            report = partial(memory_report, self.model, outlook.plan, outlook.shapes)
            self.planner.submit(lambda: list(report().lines()), self.panes.memory.show_report)
        state = (self.debugger.time, outlook)  # a filter or an order can depend on either
        if self.panes.current is self.panes.tensors and state != self._tensors_at:
            self._tensors_at = state
            self.list_tensors()
