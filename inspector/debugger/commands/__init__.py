"""The command language. Keys, the prompt, the palette and scripts all come through `execute`."""

from inspector.debugger.commands import changes, cut, data, diagnosing, info, moving, profile, session, stopping
from inspector.debugger.commands.table import COMMANDS, TOPICS, CommandContext, Quit, execute, repeats

__all__ = [
    "COMMANDS",
    "TOPICS",
    "CommandContext",
    "Quit",
    "changes",
    "cut",
    "data",
    "diagnosing",
    "execute",
    "info",
    "moving",
    "profile",
    "repeats",
    "session",
    "stopping",
]
