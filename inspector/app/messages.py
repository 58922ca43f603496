"""What any part of the screen can ask of the app."""

from collections.abc import Sequence
from dataclasses import dataclass

from textual.message import Message

from runtime.text import Line


@dataclass
class RunCommand(Message):
    line: str


@dataclass
class OpenPrompt(Message):
    """Open the prompt with the start of a command, for the user to finish."""

    text: str


@dataclass
class Say(Message):
    """Show a few lines under the panes."""

    lines: Sequence[Line | str]


class Outdated(Message):
    """The selection or a pane's settings have changed, so the pane in view must gather its data again."""

    def can_replace(self, message: Message) -> bool:
        return isinstance(message, Outdated)
