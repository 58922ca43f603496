"""What a half-typed command could become."""

import re
from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from pathlib import Path

from inspector.debugger.commands import COMMANDS, TOPICS
from inspector.debugger.functions import FUNCTIONS
from inspector.quoting import quoted
from runtime.errors import UsageError
from runtime.model import Model

MAX_OFFERED = 50
_PATH_FIRST = re.compile(r"\[?(FILE|FOLDER|PATH|OLD|REFERENCE)\b")  # in the usage of a command


class Completer:
    def __init__(self, model: Model) -> None:
        self.model = model

    def __call__(self, line: str) -> list[str]:
        first, gap, rest = line.partition(" ")
        if not gap:
            return _completed("", first, (each.name + " " * bool(each.arguments) for each in COMMANDS))
        try:
            command = COMMANDS.find(first)
        except UsageError:
            return []
        if command.name in ("info", "help") and " " not in rest:
            return _completed(
                first + gap, rest, (each.name for each in (TOPICS if command.name == "info" else COMMANDS))
            )
        if _PATH_FIRST.match(command.arguments) and " " not in rest:
            return _completed(first + gap, rest, _paths(rest))
        in_expression = "EXPR" in command.arguments and (command.name != "break" or " if " in rest)
        if in_expression or command.name == "trace":
            word = re.search(r"`[^`]*$" if rest.count("`") % 2 else r"[\w.]*$", rest)
            start = len(line) - len(word[0] if word else "")
            return _completed(line[:start], line[start:], self._operands)
        start = line.rfind(" ") + 1
        return _completed(line[:start], line[start:], self._names)

    @cached_property
    def _operands(self) -> list[str]:
        return [*(quoted(self.model, index) for index in range(len(self.model.tensors))), "nan", "inf", *FUNCTIONS]

    @cached_property
    def _names(self) -> list[str]:
        ops = self.model.ops
        names = dict.fromkeys(
            [*map(".".join, self.model.modules), *(op.name for op in ops), *self.model.labels, *(op.type for op in ops)]
        )
        return [name for name in names if name.isprintable()]


def _completed(head: str, word: str, candidates: Iterable[str]) -> list[str]:
    found = (each for each in candidates if each.startswith((word, f"`{word}")))
    return [head + each for each in islice(found, MAX_OFFERED)] if word else []


def _paths(typed: str) -> list[str]:
    start = max(typed.rfind("/"), typed.rfind("\\")) + 1
    try:
        return sorted(typed[:start] + each.name for each in Path(typed[:start]).expanduser().iterdir())
    except (OSError, RuntimeError, ValueError):
        return []
