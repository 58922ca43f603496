"""Search on the screen: the matches are listed as the user types, and `;` goes through them afterwards."""

from collections.abc import Sequence

from inspector.debugger.core import Debugger
from inspector.debugger.views.search import SearchIndex
from runtime.display.target import Target
from widgets.scroller import Chosen
from widgets.search_results import SearchResults

INVITATION = "Type a name, module, type, glob, shape or source line. Several words must all match."


class SearchView(SearchResults):
    def __init__(self, debugger: Debugger) -> None:
        super().__init__()
        self._debugger = debugger
        self._index: SearchIndex | None = None
        self._found: Sequence[int] = ()
        self.text: str | None = None

    def search(self, text: str) -> None:
        debugger, index = self._debugger, self._index
        if index is None or index.model is not debugger.model or index.analysis is not debugger.known_analysis:
            index = self._index = SearchIndex(debugger)
        elif text == self.text:
            return
        self.text, found = text, index.search(text)
        self._found = found
        heading = f"{len(found):,} {'match' if len(found) == 1 else 'matches'}" if text else INVITATION
        self.show(heading, len(found), lambda row: index.hit(found[row]))

    @property
    def chosen(self) -> Target | None:
        return self._index.hit(self._found[self.cursor]).target if self._index and self._found else None

    def clicked(self, row: int, column: int, *, twice: bool) -> None:
        self.place_cursor(row)
        if target := self.chosen:
            self.post_message(Chosen(target))
