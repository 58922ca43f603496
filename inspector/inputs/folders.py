"""What a folder given with -i holds: one run's inputs, or a run for each entry."""

import re
from dataclasses import dataclass
from pathlib import Path

from inspector.inputs import audio, images, sources
from inspector.tensor_files import manifest
from inspector.tensor_files.reading import reading, unreadable
from runtime.model import Model
from runtime.text import listed, plural

_MEDIA = (*images.SUFFIXES, *audio.SUFFIXES)
_MAX_DEPTH = 4  # of the subfolders that are searched, which also ends a loop of links


@dataclass(frozen=True, slots=True)
class InputFolder:
    path: Path
    entries: tuple[Path, ...]  # one for each run, in natural order
    skipped: tuple[Path, ...]

    def name(self, entry: Path) -> str:
        return entry.relative_to(self.path).as_posix()

    @property
    def notes(self) -> tuple[str, ...]:
        if not self.skipped:
            return ()
        names = listed([self.name(each) for each in self.skipped])
        return (f"Skipped {plural(len(self.skipped), 'item')} in {self.path} that cannot be an input: {names}.",)


def input_folder(model: Model, source: str) -> InputFolder | None:
    """The separate inputs in a folder of them; None for any other source."""
    if source in sources.FILLS or not sources.exists(source) or not (folder := sources.path_of(source)).is_dir():
        return None
    if (runs := manifest.run_paths(folder)) is not None:
        return InputFolder(folder, tuple(runs.values()), ())
    if _is_one_run(model, folder):
        return None
    entries, skipped = _inputs_and_skipped(model, folder, _MAX_DEPTH)
    if not entries:
        raise unreadable(folder, "the folder holds no images or tensor files")
    return InputFolder(folder, tuple(sorted(entries, key=_natural_order)), tuple(skipped))


def files_by_input(model: Model, folder: Path) -> list[Path]:
    """The files of a folder that are named after inputs, if the model has several or the folder has nothing else."""
    labels = {model.labels[index] for index in model.inputs}
    files = [each for each in visible(folder) if each.is_file() and each.suffix.lower() in sources.SUFFIXES]
    named = [each for each in files if each.stem in labels]
    return named if len(labels) > 1 or named == files else []


def visible(folder: Path) -> list[Path]:
    with reading(folder):
        return sorted(each for each in folder.iterdir() if not each.name.startswith("."))


def _is_one_run(model: Model, folder: Path) -> bool:
    return sources.is_named_folder(folder) or bool(files_by_input(model, folder))


def _inputs_and_skipped(model: Model, folder: Path, depth: int) -> tuple[list[Path], list[Path]]:
    """A folder's inputs, and the entries that are skipped.

    If it has no inputs of its own, those of its subfolders are used, as in a folder of classes.
    """
    items = visible(folder)
    suffixes = set(sources.SUFFIXES) - {""}
    if any(each.suffix.lower() in _MEDIA for each in items):
        suffixes -= {*sources.TEXT, ".json"}  # Text among images or recordings holds their labels.
    entries, skipped = list[Path](), list[Path]()
    for each in items:
        is_input = _is_one_run(model, each) if each.is_dir() else each.suffix.lower() in suffixes
        (entries if is_input else skipped).append(each)
    if depth and all(each.suffix.lower() in (*sources.TEXT, ".json") and each.is_file() for each in entries):
        found = [_inputs_and_skipped(model, each, depth - 1) for each in skipped if each.is_dir()]
        inner = [entry for each, _ in found for entry in each]
        if inner and (not entries or any(each.suffix.lower() in _MEDIA for each in inner)):
            return inner, [
                *(each for each in items if not each.is_dir()),
                *(item for _, rest in found for item in rest),
            ]
    return entries, skipped


def _natural_order(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.as_posix())
