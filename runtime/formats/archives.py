"""ZIP archives that lie in memory. An archive is untrusted, so what it may unpack to is limited."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from runtime.errors import FileError

MAX_MEMBERS = 100_000
MAX_UNPACKED_BYTES = 2 << 30
MAX_EXPANSION = 100  # Weights compress by a factor of a few, and a ZIP bomb by about a thousand.

_LOCAL_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of the name and the extra field that follow it.


def is_zip(data: memoryview) -> bool:
    """MediaPipe puts a few zeros in front, so that the members are aligned."""
    return bytes(data[:8]).lstrip(b"\0").startswith(b"PK\x03\x04")


class Allowance:
    """The work that is left for an archive and the archives inside it."""

    def __init__(self, archive_bytes: int) -> None:
        self.members = MAX_MEMBERS
        self.bytes = min(MAX_EXPANSION * archive_bytes + (16 << 20), MAX_UNPACKED_BYTES)


class Archive:
    def __init__(self, data: memoryview, allowance: Allowance | None = None) -> None:
        self._data = data
        self.allowance = allowance or Allowance(len(data))
        with _damage_reported():
            self._zip = zipfile.ZipFile(_MemoryFile(data))
        self.members = self._zip.infolist()
        self.allowance.members -= len(self.members)
        if self.allowance.members < 0:
            raise FileError(f"it is an archive of more than {MAX_MEMBERS:,} files")
        if sum(member.compress_size for member in self.members) > len(data):
            raise FileError(
                "it is a ZIP archive that is cut short or damaged (its members overlap or reach past its end)"
            )

    def head(self, member: zipfile.ZipInfo, count: int) -> memoryview:
        """The first bytes of a member."""
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or member.flag_bits & 1:
            raise FileError(f"its member {member.filename!r} is encrypted or compressed unusually; unpack it first")
        with _damage_reported(), self._zip.open(member) as file:
            return memoryview(file.read(count))

    def read(self, member: zipfile.ZipInfo) -> memoryview:
        """A member that is not compressed is not copied."""
        if member.compress_type == zipfile.ZIP_STORED:
            with _damage_reported():
                lengths = _LOCAL_HEADER.unpack_from(self._data, member.header_offset)
            start = member.header_offset + _LOCAL_HEADER.size + sum(lengths)
            return self._data[start : start + member.file_size]
        if member.file_size > self.allowance.bytes:
            raise FileError(
                f"its member {member.filename!r} would unpack to {member.file_size:,} bytes, which is over the limit "
                "for an archive of this size; if you trust it, unpack it and open that file"
            )
        self.allowance.bytes -= member.file_size
        return self.head(member, member.file_size)


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, NotImplementedError, OSError, ValueError) as error:
        raise FileError(f"it is a ZIP archive that is cut short or damaged ({error})") from error


class _MemoryFile(io.RawIOBase):
    """`io.BytesIO` would copy the whole archive, which can hold gigabytes."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._position = data, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, len(self._data))[whence]
        if position < 0:
            raise OSError("it points before its own start")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> Any:
        part = self._data[self._position :][: None if size is None or size < 0 else size]
        self._position += len(part)
        return bytes(part)
