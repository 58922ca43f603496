"""What every writer of an export is given."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from inspector.inputs.conversion import Note
from inspector.inputs.feed import Origin
from runtime.model import Model
from runtime.precision import Precision
from runtime.value import Array, Value, is_float

Tensors: TypeAlias = Iterable[tuple[int, Value]]

HELD_BYTES = 16 << 20  # of tensors that came again; the rest wait on disk


@dataclass(frozen=True, slots=True, eq=False)
class Request:
    model: Model
    kind: str
    pack: int
    origins: Mapping[int, Origin]
    precision: Precision | None
    chosen: Collection[int] | None
    note: Note

    @property
    def about(self) -> dict[str, Any]:
        precision = self.precision.name if self.precision else None
        return {"kind": self.kind, "model": self.model.path.name, "simulated_precision": precision}

    def describe(self, index: int, value: Value) -> dict[str, Any]:
        op = self.model.ops[self.model.producer[index]] if index in self.model.producer else None
        return {
            "name": self.model.labels[index],
            "index": index,
            "op": op.name if op else None,
            "type": op.type if op else None,
            "shape": list(value.shape),
            "dtype": value.dtype.name,
            "layout": value.layout,
        }


def first_and_last(tensors: Tensors, scratch: Path) -> Iterator[tuple[int, Value]]:
    """Each tensor as it first comes and, if it comes again, once more at the end with its last value.

    So a writer streams, and a long loop does not write each of its iterations.
    """
    seen: set[int] = set()
    last: dict[int, Value] = {}
    held = 0
    for index, value in tensors:
        if index not in seen:
            seen.add(index)
            yield index, value
            continue
        held -= last[index].nbytes if index in last and last[index].data is not None else 0
        if held + value.nbytes <= HELD_BYTES or value.dtype.hasobject:
            last[index], held = value, held + value.nbytes
        else:
            with (scratch / str(index)).open("wb") as file:
                write_elements(file, value.array)
            last[index] = value.without_data()
    for index, value in last.items():
        if value.data is None:
            array = np.frombuffer((scratch / str(index)).read_bytes(), value.dtype).reshape(value.shape)
            yield index, Value(value.shape, value.dtype, array, value.layout, value.quant)
        else:
            yield index, value


def portable(array: Array) -> Array:
    """The same numbers in a type that plain NumPy reads back: bfloat16, float8 and int4 are widened."""
    if array.dtype.type.__module__.startswith("ml_dtypes"):
        return array.astype(np.float32 if is_float(array.dtype) else np.int8)
    return array.astype(str) if array.dtype.hasobject else array


def has_real_type(value: Value) -> bool:
    """False for strings, complex numbers and values that are not arrays."""
    return value.dtype.kind not in "OSUTc"


def write_elements(file: IO[bytes], array: Array) -> None:
    """In row-major order, with no copy if they already lie so."""
    file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def write_npy(file: IO[bytes], array: Array) -> None:
    header = {"descr": np.lib.format.dtype_to_descr(array.dtype), "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_1_0(file, header)
    write_elements(file, array)
