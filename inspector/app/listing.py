"""The listing on the screen. It owns the selection and the folding, and only the screen's thread changes them."""

from typing import ClassVar

from textual.binding import BindingType

from inspector.app.messages import Outdated, Say
from inspector.debugger.core import Debugger
from inspector.debugger.views.listing import Fold, Listing
from runtime.display.rows import GraphRow
from runtime.display.target import Target
from runtime.text import Line
from widgets.graph import GraphListing
from widgets.keys import bound

FOLD_WORDS = {
    Fold.NOTHING: "Every op is listed.",
    Fold.STORED: "Stored constants are folded away.",
    Fold.COMPUTED: "Constants and shape arithmetic are folded away, and `next` passes over them.",
}


class ListingView(GraphListing):
    HINTS = "⏎ run through  ←→ producer, reader  x fold"
    BINDINGS: ClassVar[list[BindingType]] = bound(
        {"left,h": "walk(-1)", "right,l": "walk(1)", "x": "fold", "enter": "app.advance"}
    )

    def __init__(self, debugger: Debugger) -> None:
        super().__init__()
        self.debugger = debugger
        self.listing = Listing(debugger)
        self.hidden_ops: frozenset[int] = frozenset()
        self.selected = debugger.focus
        self.user_moves = 0

    def on_mount(self) -> None:
        self.measure()

    def measure(self) -> None:
        self.wanted = self.listing.widths()
        self.set_count(len(self.listing))
        self.follow(self.selected)

    def row_data(self, row: int) -> GraphRow:
        return self.listing.row(row, self.selected.op)

    def select(self, target: Target) -> None:
        """The user chose this."""
        self.user_moves += 1
        self.follow(target)

    def follow(self, target: Target) -> None:
        model = self.debugger.model
        if target.op is None and target.tensor is not None:
            embedded = model.tensors[target.tensor].embedded
            owner = model.readers[target.tensor][0] if embedded else model.producer.get(target.tensor)
            target = Target(owner, target.tensor)
        self.selected = target
        if target.op in self.hidden_ops:
            self._refold(Fold.STORED)
        if (row := self.listing.find(target)) is not None:
            self.place_cursor(row)
        self.post_message(Outdated())

    def update(self) -> None:
        comparison = self.debugger.valid_comparison
        self.tolerance = comparison.tolerance if comparison else None
        self.refresh()

    def moved(self) -> None:
        target = self.listing.target(self.cursor)
        # On an op's own row the op is selected, so that one that has not run shows its input.
        self.select(Target(target.op) if self.listing.find(Target(target.op)) == self.cursor else target)

    def action_choose(self) -> None:
        self.call_later(self.run_action, "app.advance")

    def action_walk(self, direction: int) -> None:
        if self.count and (target := self.listing.neighbour(self.cursor, direction)):
            self.select(target)

    def action_fold(self) -> None:
        self._refold(Fold((self.listing.fold + 1) % len(Fold)))
        self.post_message(Say([FOLD_WORDS[self.listing.fold]]))

    def find_text(self, text: str) -> None:
        rows = self.listing.search(text, self.cursor)
        if not rows and self.listing.fold is not Fold.NOTHING and self.listing.hides(text):
            self._refold(Fold.NOTHING)
            rows = self.listing.search(text, self.cursor)
        if rows:
            self.select(self.listing.target(rows[0]))
            self.post_message(Say([f"Match {sorted(rows).index(rows[0]) + 1} of {len(rows)}. Press ; for the next."]))
        else:
            self.post_message(Say([Line(f"Nothing matches {text!r}.", "warning")]))

    def _refold(self, fold: Fold) -> None:
        self.listing = Listing(self.debugger, fold)
        self.hidden_ops = self.listing.folded_ops()
        self.wanted = self.listing.widths()
        self.set_count(len(self.listing))
        if (row := self.listing.find(self.selected)) is not None:
            self.place_cursor(row)
        elif self.count and fold is not Fold.STORED:
            self.moved()
