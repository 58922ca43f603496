"""Files that hold TFLite models: MediaPipe's .task, which is a ZIP archive, and LiteRT-LM's .litertlm."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from runtime.errors import FileError
from runtime.formats.archives import Archive, is_zip
from runtime.formats.flat import U8, U32, U64, Schema, child, children, root, scalar, string
from runtime.formats.tflite import recognises

_MAX_NESTING = 3  # MediaPipe's gesture recogniser is an archive of archives.
_NAMES_SHOWN = 12

_LITERTLM = b"LITERTLM"
_HEADER_START = 32  # after the mark, three version numbers, padding, and the position of the header's end
_MODEL_SECTION, _STRING_VALUE = 3, 9
_ITEM = Schema(key=string(0), kind=scalar(1, U8), value=child(2))
_SECTION = Schema(items=children(0, _ITEM), start=scalar(1, U64), end=scalar(2, U64), kind=scalar(3, U8))
_HEADER = Schema(contents=child(1, Schema(sections=children(0, _SECTION))))


@dataclass(frozen=True, slots=True)
class BundledModel:
    name: str
    size: int
    read: Callable[[], memoryview]


def is_bundle(data: memoryview) -> bool:
    return is_zip(data) or data[: len(_LITERTLM)] == _LITERTLM


def open_bundle(path: Path, data: memoryview, name: str = "") -> tuple[memoryview, str]:
    """The model of this name, or else the largest, with a note that tells the user which one it is."""
    models = list(_in_archive(Archive(data), "", 1) if is_zip(data) else _in_litertlm(data))
    if not models:
        raise FileError("it is an archive that holds no TFLite model")
    models.sort(key=lambda each: -each.size)
    chosen = next((each for each in models if name in ("", each.name)), None)
    if chosen is None:
        raise FileError(f"{path.name} holds no model named {name!r}; it holds {_listed(models)}")
    note = f"This is the model {chosen.name!r} inside {path.name}."
    if others := [each for each in models if each is not chosen]:
        note += f" That file also holds {_listed(others)}. To open another, give a path such as {path}/{others[0].name}"
    return chosen.read(), note


def _listed(models: list[BundledModel]) -> str:
    more = f" and {len(models) - _NAMES_SHOWN:,} more" if models[_NAMES_SHOWN:] else ""
    return ", ".join(repr(each.name) for each in models[:_NAMES_SHOWN]) + more


def _in_archive(archive: Archive, prefix: str, depth: int) -> Iterator[BundledModel]:
    """The contents decide, since the members of a language model's archive have no extensions."""
    for member in archive.members:
        head, name = archive.head(member, 8), prefix + member.filename
        if recognises(head):
            yield BundledModel(name, member.file_size, partial(archive.read, member))
        elif is_zip(head) and depth < _MAX_NESTING:
            yield from _in_archive(Archive(archive.read(member), archive.allowance), f"{name}/", depth + 1)


def _in_litertlm(data: memoryview) -> Iterator[BundledModel]:
    """A section is named by its `model_type`, or else by its position."""
    contents = _HEADER.read(root(data[_HEADER_START:]))["contents"]
    if (version := U32.unpack_from(data, len(_LITERTLM))[0]) != 1:
        raise FileError(f"it is a LiteRT-LM file of version {version}, and opscope reads version 1")
    names = set()
    for position, section in enumerate(contents["sections"] if contents else ()):
        if section["kind"] != _MODEL_SECTION:
            continue
        start, end = section["start"], section["end"]
        if not start <= end <= len(data):
            raise FileError(f"it is cut short or damaged: section {position} ends at byte {end:,} of {len(data):,}")
        items = (each for each in section["items"] if each["kind"] == _STRING_VALUE and each["value"])
        name = next((each["value"].string(0) for each in items if each["key"] == "model_type"), None)
        names.add(name := name if name and name not in names else f"section_{position}")
        yield BundledModel(name, end - start, data[start:end].toreadonly)
