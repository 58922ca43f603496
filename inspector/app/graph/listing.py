"""The listing on the screen, with the keys that fold it and walk along its lanes."""

from typing import ClassVar

from textual.binding import BindingType

from inspector.app.graph.state import GraphState
from inspector.debugger.views.outline import Group
from runtime.display.rows import GraphRow
from widgets.keys import bound
from widgets.listing import GraphListing


class ListingView(GraphListing):
    BINDINGS: ClassVar[list[BindingType]] = bound(
        {"left,h": "walk(-1)", "right,l": "walk(1)", "o": "toggle_fold", "backspace": "leave", "enter": "app.advance"}
    )

    def __init__(self, state: GraphState) -> None:
        super().__init__()
        self.state = state
        self._version = -1

    @property
    def hints(self) -> str:
        if self.state.flat:
            return "⏎ run through  M map  ←→ producer, reader  x constants  O modules"
        return "→ open  ← close  ⏎ run through  M map  O all ops  x constants"

    def follow_cursor(self) -> None:
        state, listing = self.state, self.state.listing
        top = None
        if self._version != state.version:
            # The rows change around the cursor, which stays on its line of the screen.
            self._version, top = state.version, state.row - (self.cursor - self.scroll_offset.y)
            self.show_rows(len(listing), listing.widths())
        self.place_cursor(state.row, top)

    def sync(self) -> None:
        self.follow_cursor()
        self.show_header(self._breadcrumb(), tuple(measure.name for measure in self.state.listing.describer.columns))
        self.refresh_changed_rows()

    def row_data(self, row: int) -> GraphRow:
        return self.state.listing.row(row, self.state.row)

    def moved(self) -> None:
        self.state.move_to_row(self.cursor)

    def clicked(self, row: int, column: int, *, twice: bool) -> None:
        """A click on a module's name opens or closes it, and a double click on an op runs through that."""
        self.state.move_to_row(row)
        if not isinstance(self.state.listing.rows[row].item, Group):
            if twice:
                self.call_later(self.run_action, "app.advance")
        elif not twice and column < self.wanted.number + self.wanted.lanes + self.wanted.kind + 4:
            self.action_toggle_fold()

    def action_walk(self, direction: int) -> None:
        """On a module these keys open and close it, and on an op they follow the lanes."""
        state = self.state
        if not self.count:
            return
        row = state.listing.rows[state.row]
        if state.flat or not isinstance(row.item, Group):
            if (found := state.listing.neighbour(state.row, direction)) is not None:
                state.move_to_row(found)
        elif row.is_open == (direction < 0):
            state.set_open(row.item, direction > 0)
        elif direction > 0:
            state.move_to_row(state.row + 1)
        else:
            self.action_leave()

    def action_toggle_fold(self) -> None:
        if self.count and not self.state.flat:
            row = self.state.listing.rows[self.state.row]
            self.state.set_open(row.item, not row.is_open) if isinstance(row.item, Group) else self.action_leave()

    def action_leave(self) -> None:
        """Close the module around the cursor."""
        if self.count and (path := self.state.listing.rows[self.state.row].path):
            self.state.set_open(path[-1], False)

    def _breadcrumb(self) -> tuple[str, ...]:
        state = self.state
        if state.flat or not self.count:
            return ()
        row = state.listing.rows[state.row]
        groups = [*row.path, *[row.item] * isinstance(row.item, Group)]
        last = groups[-1] if groups else None
        named = [each.label for each in groups if isinstance(each, Group) and (each.kind != "run" or each is last)]
        return tuple(named) or (state.debugger.model.path.name,)
