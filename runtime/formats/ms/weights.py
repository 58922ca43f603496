"""A stored tensor's contents and quantisation."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from runtime.errors import FileError, Unsupported
from runtime.formats.files import SideFiles
from runtime.formats.ms import encodings
from runtime.formats.ms.schema import DTYPES, STRING, TENSOR_LIST
from runtime.value import Array, Quantization
from runtime.weight import Weight

Record: TypeAlias = Mapping[str, Any]  # a table of the schema, read

_FLOAT = np.dtype(np.float32)


def is_stored(tensor: Record) -> bool:
    return bool(tensor["external"]) or (tensor["data"] is not None and tensor["data"].size > 0)


def is_clustered(tensor: Record) -> bool:
    return tensor["clusters"] is not None and tensor["clusters"].size > 0


def undecodable(tensor: Record) -> str:
    """The name of the tensor's encoding if opscope cannot decode it; otherwise empty."""
    if tensor["huffman"]:
        return "Huffman coding"
    if tensor["compression"] not in ("NONE", "BITPACKING", "INDEXING", "SPARSE"):
        return f"{tensor['compression']} compression"
    if tensor["data_type"] not in (*DTYPES, TENSOR_LIST):
        return "strings" if tensor["data_type"] == STRING else f"data type {tensor['data_type']}"
    return ""


def stored_weight(tensor: Record, side_files: SideFiles) -> Weight:
    """The numbers as the file holds them, except that half floats are widened, as the engine does on loading."""
    shape, params = tensor["dims"] or (), tensor["quant_params"]
    dtype, count = DTYPES.get(tensor["data_type"], _FLOAT), math.prod(shape)
    bits = params[0]["bits"] if params else 0
    data, external = np.zeros(0, np.uint8) if tensor["data"] is None else tensor["data"], tensor["external"]
    if external:
        with suppress(FileError):  # This fixes the version of the side file. A missing one is reported when it is read.
            side_files.read(external[0]["location"] or "", 0, 0)

    def contents() -> Array:
        if not external:
            return data
        name, offset, length = (external[0][field] for field in ("location", "offset", "length"))
        return np.frombuffer(side_files.read(name or "", offset, None if length < 0 else length), np.uint8)

    def weight(decode: Callable[[], Array], encoding: str = "") -> Weight:
        size = max(external[0]["length"], 0) if external else data.size
        return Weight(shape, _FLOAT if dtype == np.float16 else dtype, decode, size, encoding)

    def refuse() -> Array:
        raise Unsupported(f"it is stored as {undecodable(tensor)}, which opscope does not decode")

    def plain() -> Array:
        if contents().size != count * dtype.itemsize:
            raise FileError(f"it has {contents().size:,} bytes for {count:,} elements of {dtype}")
        return contents() != 0 if dtype == np.bool_ else contents().view(dtype)

    if undecodable(tensor):
        return weight(refuse, undecodable(tensor))
    if tensor["data_type"] == TENSOR_LIST:
        return replace(Weight.of(data[: data.size // 4 * 4].view("<i4")), encoding="tensor list header")
    if tensor["compression"] != "NONE" and not 1 <= bits <= 16:
        raise FileError(f"it is compressed to {bits} bits an element")
    if tensor["compression"] == "INDEXING":
        return weight(lambda: encodings.indexed(contents(), count, bits), f"indexed {bits}-bit")
    if tensor["compression"] == "SPARSE":
        zero_points = _column(params, "zero_point", np.int32)
        return weight(lambda: encodings.sparse(contents(), count, bits, zero_points), f"sparse {bits}-bit")
    if dtype.kind == "i" and 0 < bits < 16 and bits != 8:
        return weight(lambda: encodings.bit_packed(contents(), count, bits), f"packed {bits}-bit")
    return weight(plain, "float16" if dtype == np.float16 else "")


def expanded(tensor: Record, integers: Weight, axis: int) -> Weight:
    """The floats that the engine makes of a weight-quantised tensor on loading it."""
    params, clusters = tensor["quant_params"], tensor["clusters"]
    stored_as = integers.encoding or integers.dtype.name
    if is_clustered(tensor):

        def centres() -> Array:
            return encodings.look_up(clusters, integers.decode().astype(np.int32) + 128)

        return replace(integers, dtype=_FLOAT, decode=centres, encoding=f"{stored_as}, {clusters.size} clusters")
    quant = quantization(tensor, axis)

    def decode() -> Array:
        real = quant.real(integers.decode().reshape(integers.shape))
        if len(params) == 1:
            return real
        spread, shift = _column(params, "var_corr", _FLOAT), _column(params, "mean_corr", _FLOAT)
        corrections = replace(quant, scale=np.where((spread < 0) | (spread > 10), 1, spread), zero_point=shift)
        spread, shift = corrections.aligned(real.ndim)
        return real * spread + shift

    scales = "one scale" if len(params) == 1 else f"{len(params)} scales along axis {quant.axis}"
    return replace(integers, dtype=_FLOAT, decode=decode, encoding=f"{stored_as}, {scales}")


def quantization(tensor: Record, axis: int) -> Quantization:
    params, shape = tensor["quant_params"], tensor["dims"] or ()
    if len(params) == 1:
        axis = 0
    elif not -len(shape) <= axis < len(shape) or shape[axis] != len(params):
        raise FileError(f"it has {len(params)} scales for axis {axis} of {list(shape[:8])}")
    limits = np.iinfo(DTYPES[tensor["data_type"]])
    scale, zero_point = _column(params, "scale", _FLOAT), _column(params, "zero_point", np.int32)
    return Quantization(scale, zero_point, limits.min, limits.max, axis % max(len(shape), 1))


def _column(params: Sequence[Record], field: str, dtype: Any) -> Array:
    with np.errstate(over="ignore"):
        return np.array([param[field] for param in params], dtype)
