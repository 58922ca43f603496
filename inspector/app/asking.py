"""The prompt: opening it with something to start from, and what becomes of the line."""

from itertools import count
from pathlib import Path

from textual import events

from inspector.app.browsing import Browser
from inspector.debugger.commands import repeats
from inspector.debugger.completion import Completer
from inspector.debugger.core import Debugger
from inspector.debugger.expressions import quoted
from runtime.text import Line

EXPORT_HINT = "The name picks the format: .npz .safetensors .npy .bin .txt .png .csv .dot .graphml, or a folder."


class Asker(Browser):
    def __init__(self, debugger: Debugger) -> None:
        super().__init__(debugger)
        self.histories: dict[str, list[str]] = {":": [], "/": []}
        self._completer = Completer(self.model)
        self._mode = ":"
        self._from_pane = False

    def action_run(self, line: str) -> None:
        raise NotImplementedError

    async def on_event(self, event: events.Event) -> None:
        """A pasted or lagging line arrives all at once, so each key must have its whole effect before the next."""
        if not isinstance(event, events.Key) or event.is_forwarded or len(self.screen_stack) != 1:
            await super().on_event(event)
        elif self.asking.display and event.is_printable and event.character:
            self.prompt.insert_text_at_cursor(event.character)
        elif self.asking.display and event.key == "backspace":
            self.prompt.action_delete_left()
        elif self.asking.display and event.key == "enter":
            self._submit(self.prompt.value.strip())
        else:
            await super().on_event(event)
            self.on_graph_pane_moved()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """While the prompt or the palette is open, the keys are theirs."""
        return len(self.screen_stack) == 1 and (not self.asking.display or action in ("interrupt", "leave"))

    def action_ask(self, text: str, mode: str = ":") -> None:
        self._mode, self._from_pane = mode, self.focused is self.panes.current
        self.sign.update(mode)
        self.asking.display = True
        self.prompt.begin(text, self.histories[mode], self._completer if mode == ":" else lambda _: [])

    def action_ask_about_tensor(self, command: str, tail: str = "") -> None:
        tensor = self.debugger.shown_tensor(self.debugger.selected)
        self.action_ask(f"{command} {'' if tensor is None else quoted(self.model, tensor) + tail}")

    def action_export(self, one: bool) -> None:
        tensor = self.debugger.shown_tensor(self.debugger.selected) if one else None
        stem = "".join(char if char.isalnum() or char in "-_" else "_" for char in self.model.path.stem)
        stem, suffix = (stem, ".npz") if tensor is None else (f"{stem}-{tensor}", ".npy")
        name = next(name for n in count(1) if not Path(name := f"{stem}{f'-{n}' * (n > 1)}{suffix}").exists())
        self.say([Line(EXPORT_HINT, "note")])
        self.action_ask(f"dump {name}" + ("" if tensor is None else f" %{tensor}"))

    def action_search(self) -> None:
        self.action_ask("", "/")

    def action_search_again(self) -> None:
        if self.histories["/"]:
            self.find_text(self.histories["/"][-1])

    def close_prompt(self) -> None:
        self.screen.set_focus(self.panes.current if self._from_pane or not self.graph.display else self.graph)
        self.asking.display = False

    def _submit(self, text: str) -> None:
        history = self.histories[self._mode]
        history += [text] * (bool(text) and history[-1:] != [text])
        self.close_prompt()
        if self._mode == ":":
            self.action_run(text or next(filter(repeats, history[-1:]), ""))
        elif self.focused is self.panes.tensors:
            self.panes.tensors.filter = text
            self.list_tensors()
        else:
            self.action_search_again()
