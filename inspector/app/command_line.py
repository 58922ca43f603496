"""The line at the bottom where commands and searches are typed."""

from itertools import count
from pathlib import Path
from typing import Literal

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widget import Widget
from textual.widgets import Static

from inspector.debugger.commands import repeats
from inspector.debugger.completion import Completer
from runtime.model import Model
from widgets.prompt import Prompt

Mode = Literal[":", "/"]


class CommandLine(Horizontal):
    DEFAULT_CSS = """
    CommandLine { height: 1; display: none; }
    CommandLine > Static { width: 2; padding-left: 1; text-style: bold; }
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.mode: Mode = ":"
        self.histories: dict[Mode, list[str]] = {":": [], "/": []}
        self.prompt, self._sign = Prompt(), Static()
        self._completer = Completer(model)
        self.opened_from: Widget | None = None

    def compose(self) -> ComposeResult:
        yield from (self._sign, self.prompt)

    def open(self, text: str, mode: Mode = ":") -> None:
        self.mode, self.opened_from = mode, self.opened_from if self.display else self.screen.focused
        self._sign.update(mode)
        self.display = True
        self.prompt.begin(text, self.histories[mode], self._completer if mode == ":" else lambda _: [])

    def edit(self, key: events.Key) -> bool:
        """Apply a key at once if it types or deletes, and return whether it did."""
        if key.is_printable and key.character:
            self.prompt.insert_text_at_cursor(key.character)
        elif key.key == "backspace":
            self.prompt.action_delete_left()
        return key.is_printable or key.key == "backspace"

    def take_line(self) -> str:
        """What was typed. An empty line repeats the last search, or the last command if that was a step."""
        text, history = self.prompt.value.strip(), self.histories[self.mode]
        if text and history[-1:] != [text]:
            history.append(text)
        return text or next((line for line in history[-1:] if self.mode == "/" or repeats(line)), "")


def export_command(model: Model, tensor: int | None) -> str:
    """A `dump` of one tensor or of all, to a file name that is free."""
    stem = "".join(char if char.isalnum() or char in "-_" else "_" for char in model.path.stem)
    stem, suffix = (stem, ".npz") if tensor is None else (f"{stem}-{tensor}", ".npy")
    name = next(name for n in count(1) if not Path(name := f"{stem}{f'-{n}' * (n > 1)}{suffix}").exists())
    return f"dump {name}" + ("" if tensor is None else f" %{tensor}")
