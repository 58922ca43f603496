"""How names are written at the debugger's prompt."""

import keyword

from runtime.model import Model


def quoted(model: Model, tensor: int) -> str:
    """How to write a tensor in an expression."""
    label = model.labels[tensor]
    if all(part.isidentifier() and part.isascii() and not keyword.iskeyword(part) for part in label.split(".")):
        return label
    return f"`{label}`" if "`" not in label and label.isprintable() else f"%{tensor}"


def unquoted(name: str) -> str:
    return name[1:-1] if len(name) > 1 and name[0] == name[-1] and name[0] in "`'\"" else name
