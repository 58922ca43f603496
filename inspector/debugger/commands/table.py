"""The one table of commands. Help, keys, completion and the reference page are all made from it."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from inspector.debugger.core import Debugger
from inspector.report import Report
from runtime.display.target import Target
from runtime.errors import UsageError, unknown_name

Handler = Callable[..., Report]  # takes the debugger, the arguments as text, and a `context` if it has that parameter

# The modules here, in the order that help lists them.
CHAPTERS = ("moving", "stopping", "data", "cut", "info", "diagnosing", "changes", "profile", "session")


class Quit(Exception):
    """The user asked to leave."""


@dataclass(frozen=True, slots=True)
class CommandContext:
    """What the front end that runs a command is showing."""

    selected: Target  # what a command acts on when it is given no op or tensor
    hidden_ops: frozenset[int] = frozenset()  # `next` passes over these
    has_screen: bool = False  # without one, answers say in words what the screen would show


@dataclass(frozen=True, slots=True)
class CommandSpec:
    name: str
    arguments: str
    aliases: tuple[str, ...]
    key: str
    summary: str
    details: str
    run: Handler
    takes_context: bool
    repeats: bool  # whether an empty line runs it again

    @property
    def usage(self) -> str:
        return f"{self.name} {self.arguments}".strip()


class CommandTable:
    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._commands: dict[str, CommandSpec] = {}

    def add(self, usage: str, *aliases: str, key: str = "", repeats: bool = False) -> Callable[[Handler], Handler]:
        """The handler's docstring is the help: a summary line, then details."""

        def register(handler: Handler) -> Handler:
            name, _, arguments = usage.partition(" ")
            summary, _, details = (inspect.getdoc(handler) or "").partition("\n\n")
            takes_context = "context" in inspect.signature(handler).parameters
            self._commands[name] = CommandSpec(
                name, arguments, aliases, key, summary, details, handler, takes_context, repeats
            )
            return handler

        return register

    def __iter__(self) -> Iterator[CommandSpec]:
        return iter(
            sorted(self._commands.values(), key=lambda each: CHAPTERS.index(each.run.__module__.rpartition(".")[2]))
        )

    def find(self, word: str) -> CommandSpec:
        """By name, alias or key, or by any beginning that only one command has."""
        found = [each for each in self if word == each.key and word.isupper()]  # N is not n
        word = word.lower()
        found = found or [each for each in self if word in (each.name, *each.aliases)]
        found = found or [each for each in self if each.name.startswith(word)]
        if not found:
            raise unknown_name(self.kind, word, self._commands)
        if len(found) > 1:
            raise UsageError(f"{word!r} could mean {' or '.join(each.name for each in found)}.")
        return found[0]

    def run(self, debugger: Debugger, line: str, context: CommandContext) -> Report:
        word, *rest = line.split(maxsplit=1)
        command = self.find(word)
        if rest and not command.arguments:
            raise UsageError(f"`{command.name}` takes no arguments.")
        return command.run(debugger, "".join(rest).strip(), *[context] * command.takes_context)


COMMANDS = CommandTable("command")
TOPICS = CommandTable("report")  # of `info`


def execute(debugger: Debugger, line: str, context: CommandContext | None = None) -> Report:
    line, context = line.strip(), context or CommandContext(debugger.focus)
    return COMMANDS.run(debugger, line, context) if line and not line.startswith("#") else Report()


def repeats(line: str) -> bool:
    """Whether an empty line runs this one again, as it does a step in gdb."""
    try:
        return COMMANDS.find(line.split()[0]).repeats
    except UsageError:
        return False


def number(text: str, default: int, what: str = "count") -> int:
    if text and not (text.isdecimal() and len(text) < 10 and int(text) > 0):
        raise UsageError(f"The {what} must be a whole number above 0, not {text!r}.")
    return int(text or default)
