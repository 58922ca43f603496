"""The one family of errors. Each message is a sentence for the user: what was at fault, and why."""

import difflib
from collections.abc import Iterable
from itertools import islice


class OpscopeError(Exception):
    """Something the user can act on. It is shown without a traceback."""


class FileError(OpscopeError):
    """A file that cannot be read or written."""


class UsageError(OpscopeError):
    """A name, option, command or expression that makes no sense."""


class ShapeError(OpscopeError):
    """Shapes or indices that cannot work together. The message gives the numbers."""


class Unsupported(OpscopeError):
    """A valid model that asks for something this runtime does not do."""


class RunError(OpscopeError):
    """An op that could not run. `__cause__` tells what kind of fault it met."""

    def __init__(self, op: int, message: str) -> None:
        super().__init__(message)
        self.op = op

    def __reduce__(self) -> tuple[type["RunError"], tuple[int, str]]:
        """It may come back from another process."""
        return type(self), (self.op, str(self))


class NotKnownYet(Exception):
    """Contents were asked of a value that is only a shape. Shape inference takes this as "unknown"."""


def unknown_name(kind: str, name: str, known: Iterable[str], otherwise: str = "") -> UsageError:
    """The error for a name that is not among `known`. It gives the nearest ones, or else the sentence `otherwise`."""
    names, wanted = list(known), name.lower()
    near = list(islice((other for other in names if wanted in other.lower()), 3))
    near = near or difflib.get_close_matches(name, names, n=3)
    hint = f"Did you mean {' or '.join(map(repr, near))}?" if near else otherwise
    return UsageError(f"There is no {kind} named {name!r}. {hint}".rstrip())
