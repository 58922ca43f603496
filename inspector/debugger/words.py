"""Splitting a command's arguments into paths and names."""

import re

from inspector.quoting import unquoted

# Not shlex, which would eat the backslashes of a Windows path.
_WORD = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|\S+""")


def words_of(text: str) -> list[str]:
    return [unquoted(word) for word in _WORD.findall(text)]
