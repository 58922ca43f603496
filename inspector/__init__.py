"""The debugger. The names in `__all__` are the supported Python interface; everything else may change.

session = inspector.open("net.mnn", {"image": image})
session.run()
session["stem"].max()
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from inspector.report import Report
from runtime.errors import OpscopeError

if TYPE_CHECKING:
    from inspector.api.diff import DiffResult, capture, diff
    from inspector.api.session import Session

    open = Session

__all__ = ["DiffResult", "OpscopeError", "Report", "Session", "capture", "diff", "open"]


def __getattr__(name: str) -> Any:
    """The command line imports this package too, and should not wait for what it will not use."""
    if name in ("Session", "open"):
        return import_module("inspector.api.session").Session
    if name in ("DiffResult", "capture", "diff"):
        return getattr(import_module("inspector.api.diff"), name)
    raise AttributeError(name)
