"""Where an op comes from in its author's program: the module, the source line and that line's text."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PureWindowsPath

from runtime.model import Model, Op, SourceLine
from runtime.text import printable

_LARGEST_SOURCE = 2 << 20  # bytes
_LONGEST_EXPANSION = 32  # ops that a converter makes of one
_TRACED_NAME = re.compile(r"/([A-Z][A-Za-z0-9]*)(?:_\d+)?(?:_output_\d+)?(?:__\w+)?$")  # `/act/PRelu_1_output_0`
_LONGEST_LINE = 160  # characters


@dataclass(frozen=True, slots=True)
class Location:
    """Each part is empty if it is not known. None holds the author's folders, so all are fit for a bug report."""

    module: str = ""
    line: str = ""  # such as `resnet.py:102`
    code: str = ""

    def __bool__(self) -> bool:
        return bool(self.module or self.line)

    def __str__(self) -> str:
        return ", ".join(filter(None, (self.module, self.line)))


def locate(model: Model, op: Op) -> Location:
    module = ".".join(model.scopes[op.index])
    if op.source is None:
        return Location(module)
    return Location(module, f"{file_name(op.source)}:{op.source.line}", source_text(op.source, model.path.parent))


def source_type(model: Model, op: Op) -> str:
    """The type of the exported op that a converter made this one from, if names tell; otherwise its own type.

    The converter leaves the exported name on the last of the ops that it makes, so the way leads through readers.
    """
    piece = op
    for _ in range(_LONGEST_EXPANSION if op.scope and op.source is None else 0):
        if "/" in piece.name:
            found = _TRACED_NAME.search(piece.name.partition(";")[0])
            return found[1] if found else op.type
        readers = [reader for tensor in piece.writes for reader in model.readers.get(tensor, ())]
        if not readers or model.ops[readers[0]].scope != op.scope:
            break
        piece = model.ops[readers[0]]
    return op.type


def file_name(source: SourceLine) -> str:
    """The name without its folders, whichever system the model was exported on."""
    return PureWindowsPath(source.file).name


def source_text(source: SourceLine, folder: Path) -> str:
    """The line, from the file at the stored path or else from one of that name in `folder`; empty if neither exists.

    The path comes from an untrusted file. So only a regular `.py` file of modest size is read, and never one on a
    network share, which Windows would connect to.
    """
    stored = [] if source.file.replace("\\", "/").startswith(("//", "/??/")) else [folder / source.file]
    for path in (*stored, folder / file_name(source)):
        if lines := _lines(path):
            text = lines[source.line - 1] if 0 < source.line <= len(lines) else b""
            return printable(text.decode("utf-8-sig", "replace").strip()[:_LONGEST_LINE])
    return ""


def _lines(path: Path) -> list[bytes]:
    try:
        if path.suffix != ".py" or (path := path.resolve()).suffix != ".py" or not path.is_file():
            return []
        status = path.stat()
        return _read(path, status.st_mtime_ns) if status.st_size <= _LARGEST_SOURCE else []
    except (OSError, ValueError, RuntimeError):  # unreadable, a NUL in the path, or a loop of links
        return []


@lru_cache(maxsize=16)
def _read(path: Path, modified: int) -> list[bytes]:
    """The time is part of the cache's key, so that an edited file is read again."""
    return path.read_bytes().splitlines()
