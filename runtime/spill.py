"""Holding the tensors of a run within a memory budget. What does not fit waits in a temporary file."""

import tempfile
import weakref
from dataclasses import replace
from typing import IO

import numpy as np

from runtime.errors import FileError
from runtime.temporary import temporary_folder
from runtime.value import Array, Value
from runtime.weight import Weight

MIN_SPILLED_BYTES = 1 << 16  # smaller arrays always stay in memory


class _Spilled(Weight):
    """It is mapped anew for each use and never cached, so it takes memory only while somebody looks at it."""

    def array(self) -> Array:
        return self.decode()


class Spill:
    def __init__(self, budget: int) -> None:
        self._left = budget
        self._file: IO[bytes] | None = None

    def hold(self, value: Value) -> Value:
        """The same value, with its contents on disk if the budget is used up."""
        if not isinstance(value.data, np.ndarray) or value.data.nbytes < MIN_SPILLED_BYTES:
            return value
        self._left -= value.data.nbytes
        if self._left >= 0:
            return value
        # Writing in memory order spares a copy of a channels-last array.
        order = np.argsort([-stride for stride in value.data.strides], kind="stable")
        stored = np.ascontiguousarray(value.data.transpose(order))
        offset, shape, dtype = self._write(stored), stored.shape, stored.dtype

        def mapped() -> Array:
            assert self._file is not None
            return np.asarray(np.memmap(self._file, dtype, "r", offset, shape)).transpose(np.argsort(order))

        return replace(value, data=_Spilled(value.shape, dtype, mapped, 0))

    def _write(self, array: Array) -> int:
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(buffering=0, dir=temporary_folder())  # noqa: SIM115
                weakref.finalize(self, self._file.close)  # It lives as long as the values.
            offset = self._file.seek(-self._file.seek(0, 2) % 64, 2)
            array.tofile(self._file)
        except OSError as error:
            place, cause = temporary_folder(), (error.strerror or str(error)).lower()
            raise FileError(
                f"The tensors do not fit in --memory, and cannot be written to {place}: {cause}. "
                "The variable TMPDIR can name another folder."
            ) from error
        return offset
