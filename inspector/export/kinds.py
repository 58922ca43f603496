"""Tensors, their statistics or the graph, written to a file or a folder. docs/dumps.md describes each kind."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from inspector.export import archives, folders, graphs
from inspector.export.atomic_write import check_file_target, check_folder_target, staged, unwritable
from inspector.export.request import Request, Tensors, first_and_last
from inspector.inputs.feed import Origin
from inspector.report import Report
from runtime.errors import UsageError
from runtime.model import Model
from runtime.precision import Precision
from runtime.text import Line, plural, show_bytes
from runtime.value import Opaque, Value

Writer = Callable[[Path, Request, Tensors], list[int]]


@dataclass(frozen=True, slots=True)
class _Kind:
    description: str
    suffixes: tuple[str, ...]  # of a path that is one file
    file: Writer | None
    folder: Writer | None = None


def _each(description: str, *suffixes: str) -> _Kind:
    return _Kind(description, suffixes, folders.write_single, folders.write_folder)


_KINDS = {
    "npz": _Kind("one NumPy archive, keyed by tensor name", (".npz",), archives.write_npz),
    "npy": _each("a folder of .npy files with a manifest", ".npy"),
    "safetensors": _Kind("one .safetensors file", (".safetensors",), archives.write_safetensors),
    "raw": _each("raw little-endian bytes, in the order of the shape", ".bin", ".raw"),
    "packed": _each("raw bytes as MNN keeps them: NC4HW4 is packed and padded", ".bin", ".raw"),
    "text": _each("numbers as text, with the last axis along each line", ".txt"),
    "png": _each("feature maps as an image, a tile for each channel", ".png"),
    "mnn": _Kind("inputs and expected outputs for MNN's tools on a device", (), None, folders.write_test_folder),
    "mnnconvert": _Kind("the same for MNNConvert --testdir", (), None, folders.write_test_folder),
    "csv": _Kind("statistics, a row for each tensor", (".csv",), archives.write_statistics),
    "dot": _Kind("the graph, for Graphviz", (".dot", ".gv"), graphs.write_dot),
    "graphml": _Kind("the graph, for yEd, Gephi or networkx", (".graphml",), graphs.write_graphml),
}
KINDS: Mapping[str, str] = {name: kind.description for name, kind in _KINDS.items()}
TEST_FOLDER_KINDS = ("mnn", "mnnconvert")
GRAPH_KINDS = ("dot", "graphml")


def kind_of(path: Path, kind: str | None = None) -> str:
    """The kind that was asked for, or else the one that the path's extension means."""
    if kind is not None:
        if kind.lower() not in _KINDS:
            raise UsageError(f"There is no export named {kind!r}. The kinds are {', '.join(_KINDS)}.")
        return kind.lower()
    if found := next((name for name, each in _KINDS.items() if path.suffix.lower() in each.suffixes), None):
        return found
    if path.suffix and not path.is_dir():
        extensions = ", ".join(dict.fromkeys(suffix for each in _KINDS.values() for suffix in each.suffixes))
        raise unwritable(path, f"no export ends in {path.suffix}. Use {extensions} or a folder, or give --as")
    return "npy"


def export(
    path: Path,
    model: Model,
    tensors: Tensors,
    *,
    kind: str | None = None,
    pack: int = 4,
    origins: Mapping[int, Origin] | None = None,
    precision: Precision | None = None,
    chosen: Collection[int] | None = None,
) -> Report:
    """Write `tensors` as they come, or just the `chosen` ones, which may be weights. The last value of each is kept.

    `origins` are the feed's, and go into a manifest.
    """
    kind, notes = kind_of(path, kind), list[str]()
    how, request = _KINDS[kind], Request(model, kind, pack, origins or {}, precision, chosen, notes.append)
    as_folder = how.folder is not None and path.suffix.lower() not in how.suffixes
    write = how.folder if as_folder else how.file
    assert write is not None
    if as_folder:
        check_folder_target(path)
    else:
        check_file_target(path, how.suffixes)
    with staged(path) as new:
        written = write(new, request, first_and_last(_selected(request, tensors), new.parent))
        if not written and kind not in GRAPH_KINDS:
            raise unwritable(path, "none of the tensors has a value that this kind of export can hold")
        size = size_of(new)

    if chosen is not None and kind not in GRAPH_KINDS and (absent := sorted(set(chosen) - set(written))):
        notes.append(f"Left out {plural(len(absent), 'tensor')} with no value, such as {model.labels[absent[0]]!r}.")
    notes = list(dict.fromkeys(notes))
    what = f"the graph of {plural(len(model.ops), 'op')}" if kind in GRAPH_KINDS else plural(len(written), "tensor")
    names = [model.labels[index] for index in written]
    return Report(
        [f"Wrote {what} to {path} ({kind}, {show_bytes(size)}).", *(Line(each, "note") for each in notes)],
        {"path": str(path), "kind": kind, "bytes": size, "tensors": names, "notes": notes},
    )


def single_file_suffixes(kind: str) -> tuple[str, ...]:
    return _KINDS[kind].suffixes


def size_of(path: Path) -> int:
    return sum(each.stat().st_size for each in (path.rglob("*") if path.is_dir() else [path]) if each.is_file())


def matching(model: Model, patterns: Iterable[str]) -> set[int]:
    """The tensors that names, globs or modules stand for."""
    return {index for pattern in patterns for index in model.find_tensors(pattern)}


def _selected(request: Request, tensors: Tensors) -> Iterator[tuple[int, Value]]:
    model, chosen = request.model, request.chosen
    always = model.inputs if request.kind in (*TEST_FOLDER_KINDS, *GRAPH_KINDS) else ()
    seen = set()
    for index, value in tensors:
        has_contents = value.data is not None or request.kind in GRAPH_KINDS
        if (chosen is None or index in chosen or index in always) and has_contents and not isinstance(value, Opaque):
            seen.add(index)
            yield index, value
    for index in sorted(set(model.outputs if chosen is None else chosen) - seen):
        if (stored := model.tensors[index].stored_value()) is not None:
            yield index, stored
