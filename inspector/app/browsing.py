"""Looking around: the keys and clicks that change what is shown, and never the run."""

from inspector.app.frame import Frame
from inspector.debugger.views.listing import Fold
from inspector.debugger.views.op import slots_of
from runtime.text import Line
from widgets.bars import TabBar
from widgets.canvas import SampleCanvas
from widgets.graph import GraphPane
from widgets.scroller import Chosen
from widgets.target import Target

FOLD_WORDS = {
    Fold.NOTHING: "Every op is listed.",
    Fold.STORED: "Stored constants are folded away.",
    Fold.COMPUTED: "Constants and shape arithmetic are folded away, and `next` passes over them.",
}


class Browser(Frame):
    output_leads_to = "op"  # the pane that a row of the Output pane opens

    def find_text(self, text: str) -> None:
        rows = self.listing.search(text, self.graph.cursor)
        if not rows and self.listing.fold is not Fold.NOTHING and self.listing.hides(text):
            self.refold(Fold.NOTHING)
            rows = self.listing.search(text, self.graph.cursor)
        if rows:
            self.select(self.listing.target(rows[0]))
            self.say([f"Match {sorted(rows).index(rows[0]) + 1} of {len(rows)}. Press ; for the next."])
        else:
            self.say([Line(f"Nothing matches {text!r}.", "warning")])

    def on_graph_pane_moved(self) -> None:
        if self.graph.cursor != self.selected_row:
            target = self.listing.target(self.graph.cursor)
            # On an op's own row the op is selected, so that one that has not run shows its input.
            self.select(Target(target.op) if self.listing.find(Target(target.op)) == self.graph.cursor else target)

    def on_chosen(self, event: Chosen) -> None:
        target, panes = event.target, self.panes
        if event.firmly and target.tensor is not None and target.op in (None, self.debugger.selected.op):
            panes.switch("value")
        elif event.firmly and panes.current in (panes.output, panes.memory):
            panes.switch(self.output_leads_to if panes.current is panes.output else "op")
        self.select(target)

    def on_graph_pane_walk(self, event: GraphPane.Walk) -> None:
        if target := self.listing.neighbour(self.graph.cursor, event.direction):
            self.select(target)

    def on_sample_canvas_moved(self, event: SampleCanvas.Moved) -> None:
        self.show_lens(event.lens)

    def on_tab_bar_picked(self, event: TabBar.Picked) -> None:
        self.action_pane(event.name)

    def on_tensors_pane_reordered(self) -> None:
        self.list_tensors()

    def action_pane(self, name: str) -> None:
        again = name == self.panes.current_name
        self.panes.switch(name)
        if again or name in ("memory", "tensors", "output") or self.body.has_class("graph-only"):
            self.focus_pane()
        self.sync()

    def focus_pane(self) -> None:
        if self.body.has_class("graph-only"):
            self.body.set_classes("panes-only")
        if not self.asking.display:
            self.screen.set_focus(self.panes.current)

    def action_swap_focus(self) -> None:
        if self.graph.has_focus:
            self.focus_pane()
        else:
            self.body.set_classes("graph-only" if self.body.classes else "")
            self.screen.set_focus(self.graph)

    def action_zoom(self) -> None:
        self.body.set_classes("" if self.body.classes else "graph-only" if self.graph.has_focus else "panes-only")

    def action_page(self, by: int) -> None:
        self.show_lens(self.lens.moved(self.lens.pages, by))

    def action_other_tensor(self, by: int) -> None:
        selected = self.debugger.selected
        tensors = [] if selected.op is None else [tensor for _, tensor in slots_of(self.model.ops[selected.op])]
        if (shown := self.debugger.shown_tensor(selected)) in tensors:
            self.select(Target(selected.op, tensors[(tensors.index(shown) + by) % len(tensors)]))

    def action_other_raster(self, by: int) -> None:
        if outlook := self.debugger.known_outlook:
            rows = range(self.graph.cursor + by, len(self.listing) if by > 0 else -1, by)
            ops = (self.listing.target(row).op for row in rows)
            op = next(
                (op for op in ops if op is not None and op != self.debugger.selected.op and outlook.rasters_of(op)),
                None,
            )
            self.panes.switch("raster")
            self.say(["There is no further raster."] if op is None else [])
            self.select(self.debugger.selected if op is None else Target(op))

    def action_select_next_op(self) -> None:
        if self.debugger.op:
            self.select(Target(self.debugger.op.index))

    def action_fold(self) -> None:
        self.refold(Fold((self.listing.fold + 1) % len(Fold)))
        self.say([FOLD_WORDS[self.listing.fold]])
        row = self.listing.find(self.debugger.selected)
        self.select(
            self.listing.target(self.graph.cursor) if row is None and len(self.listing) else self.debugger.selected
        )
