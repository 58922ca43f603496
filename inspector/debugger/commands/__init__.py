"""The command language. Keys, the prompt, the palette and scripts all come through `execute`."""

from inspector.debugger.commands import changes, cut, data, info, judging, moving, profile, session, stopping
from inspector.debugger.commands.table import COMMANDS, TOPICS, CommandContext, Quit, execute, repeats

__all__ = [
    "COMMANDS",
    "TOPICS",
    "CommandContext",
    "Quit",
    "changes",
    "cut",
    "data",
    "execute",
    "info",
    "judging",
    "moving",
    "profile",
    "repeats",
    "session",
    "stopping",
]
