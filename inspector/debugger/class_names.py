"""The names of classes or tokens, from the file that --labels gives. docs/values.md lists the forms."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from inspector.tensor_files.reading import read_json, reading, unreadable
from runtime.display.scores import ClassNames
from runtime.errors import FileError
from runtime.files_read import FileVersion

MAX_BYTES = 256 << 20
MAX_INDEX = 1 << 30

_NUMBERED = re.compile(r"""\{?\s*["']?(\d{1,9})(?:\.0)?["']?(?:\s*[:,;|]\s*|\s+)(\S(?:.*[^,;}])?)[,;}]*""")
_NUMBER_LAST = re.compile(r"(.*?\S)(?:\s*+[,;]\s*+|\s++)(\d{1,9})")
_FORMS = "a list of names, a map between numbers and names, a config.json with id2label, or a tokenizer.json"

# A byte-level tokenizer writes each byte as one visible character: itself, or else the next one from U+0100 on.
_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): byte for byte in _VISIBLE}
_BYTE_OF |= {chr(0x100 + at): byte for at, byte in enumerate(sorted(set(range(256)) - set(_VISIBLE)))}


def read_class_names(path: Path) -> ClassNames:
    with reading(path, ValueError):
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES >> 20} MiB")
        if path.suffix.lower() == ".json":
            names = _from_json(path.name, read_json(path))
        else:
            names = _from_lines(path.name, path.read_text(encoding="utf-8-sig").split("\n"))
    if not names.by_index:
        raise unreadable(path, "it holds no names")
    return names


def vocabulary_at(path: Path) -> ClassNames | None:
    """The tokens of a tokenizer.json that the user did not ask for, so that a missing or damaged one is no error."""
    return _vocabulary_at(path, FileVersion.of(path)) if path.is_file() else None


@lru_cache(maxsize=2)
def _vocabulary_at(path: Path, version: FileVersion | None) -> ClassNames | None:
    try:
        return read_class_names(path)
    except FileError:
        return None


def _from_lines(source: str, lines: Sequence[str]) -> ClassNames:
    """Lines that count up from 0 are numbered, and whatever stands above them is a header.

    Other numbers stay a part of the name, since `1 star` and `20 km/h` are names too.
    """
    names = [line.strip().replace("\xa0", " ") for line in lines if line.strip()]
    if any("\0" in line for line in names):
        raise UnicodeError
    lines = [line for line in names if line.strip(",;\t")]  # A spreadsheet writes an empty row as its separators.
    matches = [_NUMBERED.fullmatch(line) for line in lines]
    start = next((at for at, found in enumerate(matches) if found and int(found[1]) == 0), len(lines))
    pairs = [(int(found[1]), found[2]) for found in matches[start:] if found]
    if len(pairs) < 2 or len(pairs) * 2 <= len(lines) - 3:
        return _with_numbers_last(source, lines) or ClassNames(source, dict(enumerate(names)), len(names))
    if stray := next((line for line, found in zip(lines[start:], matches[start:], strict=True) if not found), None):
        raise ValueError(f"most of its lines have a number and a name, but {stray[:40]!r} does not")
    if wrong := next((later for (earlier, _), (later, _) in pairwise(pairs) if later <= earlier), None):
        raise ValueError(f"its lines are numbered, but {wrong} comes twice or out of order")
    return _numbered(source, [(index, _unquoted(name)) for index, name in pairs])


def _with_numbers_last(source: str, lines: Sequence[str]) -> ClassNames | None:
    """Lines such as `hen 2`, as in a speech model's tokens.txt. In `class 0` and `class 1` the number is the name."""
    matches = [_NUMBER_LAST.fullmatch(line) for line in lines]
    pairs = [(int(found[2]), _unquoted(found[1])) for found in matches if found]
    indices, distinct = sorted(index for index, _ in pairs), {name for _, name in pairs}
    is_table = all(matches[1:]) and indices == list(range(len(pairs))) and len(distinct) * 2 > max(len(pairs), 2)
    return _numbered(source, pairs) if is_table else None


def _unquoted(name: str) -> str:
    return name[1:-1] if len(name) > 2 and name[0] == name[-1] and name[0] in "'\"" else name


def _from_json(source: str, document: Any) -> ClassNames:
    match document:
        case {"model": {"vocab": dict() | list()}}:
            return _from_tokenizer(source, document)
        case {"id2label": dict(names)}:
            return _from_json(source, names)
        case list():
            return ClassNames(source, dict(enumerate(map(_name, document))), len(document))
        case dict() if all(type(each) is int for each in document.values()):
            return _numbered(source, [(index, name) for name, index in document.items()])
        case dict() if all(key.strip().isdecimal() and len(key) < 12 for key in document):
            return _numbered(source, [(int(key), _name(name)) for key, name in document.items()])
    raise ValueError(f"it is not {_FORMS}")


def _name(entry: Any) -> str:
    """Keras and torchvision give each class as its WordNet id and its name."""
    match entry:
        case str(name) | [str(), str(name)]:
            return name
        case int() if not isinstance(entry, bool):
            return str(entry)
    raise ValueError(f"{str(entry)[:40]} is not a name")


def _numbered(source: str, pairs: Sequence[tuple[int, str]], *, are_tokens: bool = False) -> ClassNames:
    names: dict[int, str] = {}
    for index, name in pairs:
        if type(index) is not int or not 0 <= index < MAX_INDEX:
            raise ValueError(f"{name[:40]!r} has {repr(index)[:40]} for its number, which is not an index")
        if names.setdefault(index, name) != name:
            raise ValueError(f"it gives the number {index} to both {names[index][:40]!r} and {name[:40]!r}")
    # Names that begin at 1 may be counted from 1, or leave out a background class. Only an exact length tells.
    return ClassNames(source, names, max(names, default=-1) + 1, 0 in names, are_tokens)


def _from_tokenizer(source: str, document: Mapping[str, Any]) -> ClassNames:
    vocabulary, spelling = document["model"]["vocab"], str(document.get("decoder")) + str(document.get("pre_tokenizer"))
    try:
        ids = vocabulary if isinstance(vocabulary, dict) else {each[0]: at for at, each in enumerate(vocabulary)}
        tokens = {index: _token_text(token, "ByteLevel" in spelling) for token, index in ids.items()}
        tokens |= {each["id"]: str(each["content"]) for each in document.get("added_tokens") or ()}
    except (AttributeError, LookupError, TypeError) as error:
        raise ValueError("its vocabulary is damaged") from error
    return _numbered(source, list(tokens.items()), are_tokens=True)


def _token_text(token: str, is_byte_level: bool) -> str:
    if not is_byte_level or not _BYTE_OF.keys() >= set(token):
        return token.replace("▁", " ")
    return bytes(map(_BYTE_OF.__getitem__, token)).decode(errors="backslashreplace")
