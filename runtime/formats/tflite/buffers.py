"""Where a file keeps the bytes of its constants: inside the FlatBuffer, after it, or in a side file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from runtime.errors import FileError
from runtime.formats.files import SideFiles

Record: TypeAlias = Mapping[str, Any]  # a table, as its schema reads it
T = TypeVar("T")


class Buffers:
    def __init__(self, path: Path, data: memoryview, model: Record) -> None:
        self._data, self._model = data, model
        self._side_files = SideFiles(path)
        self._external = {buffer["id"]: buffer for buffer in model["external_buffers"]}

    def of_tensor(self, tensor: Record) -> memoryview:
        """Empty for a tensor that is not a constant."""
        if not tensor["external_buffer"]:
            return self.numbered(tensor["buffer"])
        buffer = self._external.get(tensor["external_buffer"])
        if buffer is None:
            raise FileError(f"there is no external buffer {tensor['external_buffer']}")
        if buffer["packing"] not in (None, "", "unpacked"):
            raise FileError(f"its external buffer is packed as {buffer['packing']!r}, which opscope cannot read")
        group = entry(self._model["external_groups"], buffer["group"], "side file")
        return self._side_files.read(group["name"] or "", buffer["offset"], buffer["size"])

    def numbered(self, index: int) -> memoryview:
        if index == 0:  # always empty, even in a file that lists no buffers
            return self._data[:0]
        buffer = entry(self._model["buffers"], index, "buffer")
        return self.inside_or_after(buffer["data"], buffer["offset"], buffer["size"])

    def inside_or_after(self, inside: Any, offset: int, size: int) -> memoryview:
        if offset <= 1:  # writers put 1 as a placeholder
            return self._data[:0] if inside is None else memoryview(inside)
        if offset + size > len(self._data):
            raise FileError(f"the file is cut short: a buffer ends at byte {offset + size:,} of {len(self._data):,}")
        return self._data[offset : offset + size]


def entry(items: Sequence[T], index: int, kind: str) -> T:
    if not 0 <= index < len(items):
        raise FileError(f"it refers to {kind} {index}, but there are {len(items)}")
    return items[index]
