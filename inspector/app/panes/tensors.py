"""The Tensors pane: every tensor of the model, sorted and filtered."""

from functools import partial

from inspector.app.messages import Outdated
from inspector.app.panes.pane import Pane, PaneRequest
from inspector.debugger.core import Debugger
from inspector.debugger.views.tensors import tensor_facts
from runtime.display.rows import TensorFacts
from widgets.tensors import TensorTable

_FIELDS = {"#": "index", "tensor": "name", "size": "nbytes", "type": "dtype"}  # where they differ from the titles


class TensorsPane(TensorTable, Pane[tuple[Debugger, list[int]]]):
    NAME = "tensors"
    TAKES_FOCUS = True

    _listed_for: object = None

    def on_tensor_table_reordered(self) -> None:
        self.post_message(Outdated())

    def set_filter(self, words: str) -> None:
        self.filter = words
        self.post_message(Outdated())

    def gather(self, request: PaneRequest) -> tuple[Debugger, list[int]] | None:
        debugger, settings = request.debugger, (self.order, self.reverse, self.filter)
        if (wanted := (debugger.time, debugger.known_analysis, settings)) == self._listed_for:
            return None
        self._listed_for = wanted
        return debugger, listed_tensors(debugger, *settings)

    def present(self, found: tuple[Debugger, list[int]]) -> None:
        self.show(found[1], partial(tensor_facts, found[0]))


def listed_tensors(debugger: Debugger, order: str, reverse: bool, words: str) -> list[int]:
    """The tensors that mention every word, sorted by a column."""
    every = range(len(debugger.model.tensors))
    if order == "#" and not words:
        return list(reversed(every) if reverse else every)

    def mentions(facts: TensorFacts) -> bool:
        text = f"%{facts.index} {facts.name} {facts.shape} {facts.dtype} {facts.layout} {facts.usage} {facts.life}"
        return all(word in text.lower() or word in facts.shape.replace("×", "x") for word in words.lower().split())

    def key(facts: TensorFacts) -> int | str | tuple[int, str]:
        if order == "refs":
            return len(debugger.model.readers.get(facts.index, ())), facts.refs
        return getattr(facts, _FIELDS.get(order, order))

    found = filter(mentions, (tensor_facts(debugger, index) for index in every))
    return [facts.index for facts in sorted(found, key=key, reverse=reverse)]
