"""From a path to a checked Model, whatever its format."""

import os
from dataclasses import replace
from pathlib import Path

from runtime.errors import FileError, OpscopeError
from runtime.formats.files import map_file
from runtime.formats.format import Format
from runtime.formats.registry import FORMATS
from runtime.formats.tflite.bundles import is_bundle, open_bundle
from runtime.formats.unsupported import foreign_by_contents, foreign_by_extension, foreign_by_path
from runtime.graph.scopes import with_scopes
from runtime.graph.validate import validated
from runtime.model import Model


def load(path: str | Path) -> Model:
    """A path that goes on past a file, such as `hands.task/detector.tflite`, names a model inside that file."""
    path = Path(path)
    try:
        return with_scopes(validated(_read(path)))
    except OpscopeError as error:
        raise FileError(f"Cannot read {path}: {str(error).rstrip('.')}.") from error


def _read(path: Path) -> Model:
    if what := foreign_by_path(path):
        raise FileError(f"it is {what}")
    file = next(filter(os.path.isfile, path.parents), path)
    member = "/".join(path.parts[len(file.parts) :])
    data, notes = map_file(file), []
    if what := foreign_by_contents(data):
        raise FileError(f"it is {what}")
    if is_bundle(data):
        data, note = open_bundle(file, data, member)
        notes.append(note)
    elif member:
        raise FileError(f"{file} is neither a folder nor a bundle of models")
    format = _format_of(file, data)
    model = format.read(file, data)
    # Stray bytes can pass for an empty model in a format that has no magic number.
    if not (model.ops or model.outputs or format.name == "tflite"):
        raise FileError("it holds no graph")
    return replace(model, path=path, contents=data, notes=(*notes, *model.notes))


def _format_of(path: Path, data: memoryview) -> Format:
    """The contents decide, and the extension only when no format recognises them."""
    if found := next((each for each in FORMATS.values() if each.recognises(data)), None):
        return found
    if found := FORMATS.get(path.suffix.lower().removeprefix(".")):
        return found
    if what := foreign_by_extension(path):
        raise FileError(f"by its name, it is {what}")
    titles = ", ".join(each.title for each in FORMATS.values())
    raise FileError(f"it is not a model in a format that opscope reads ({titles})")
