"""From a path to a checked Model, whatever its format."""

from dataclasses import replace
from pathlib import Path

from runtime.errors import FileError, OpscopeError
from runtime.formats.files import map_file
from runtime.formats.format import Format
from runtime.formats.registry import FORMATS
from runtime.graph.scopes import with_scopes
from runtime.graph.validate import validated
from runtime.model import Model


def load(path: str | Path) -> Model:
    path = Path(path)
    try:
        data = map_file(path)
        return with_scopes(validated(replace(_format_of(path, data).read(path, data), contents=data)))
    except OpscopeError as error:
        raise FileError(f"Cannot read {path}: {str(error).rstrip('.')}.") from error


def _format_of(path: Path, data: memoryview) -> Format:
    """The contents decide, and the extension only when no format recognises them."""
    if found := next((each for each in FORMATS.values() if each.recognises(data)), None):
        return found
    if bytes(data[:24]) == b"version https://git-lfs.":
        raise FileError("it is a Git LFS pointer, not the model; fetch it with `git lfs pull`")
    if found := FORMATS.get(path.suffix.lower().removeprefix(".")):
        return found
    titles = ", ".join(each.title for each in FORMATS.values())
    raise FileError(f"it is not a model in a format that opscope reads ({titles})")
