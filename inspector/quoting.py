"""How names are written at the debugger's prompt."""

import keyword
import re

from runtime.model import Model

# Not shlex, which would eat the backslashes of a Windows path.
_WORD = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|\S+""")


def quoted(model: Model, tensor: int) -> str:
    """How to write a tensor in an expression."""
    label = model.labels[tensor]
    if all(part.isidentifier() and part.isascii() and not keyword.iskeyword(part) for part in label.split(".")):
        return label
    return f"`{label}`" if "`" not in label and label.isprintable() else f"%{tensor}"


def unquoted(name: str) -> str:
    return name[1:-1] if len(name) > 1 and name[0] == name[-1] and name[0] in "`'\"" else name


def words_of(text: str) -> list[str]:
    """Split a command's arguments at the spaces outside quotes."""
    return [unquoted(word) for word in _WORD.findall(text)]
