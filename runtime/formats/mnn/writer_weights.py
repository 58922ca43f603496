"""The weights in the tables of a cut: fetching those of the weight file, and putting in new ones."""

import numpy as np

from runtime.errors import Unsupported
from runtime.formats.flat_copy import TableDraft
from runtime.formats.mnn.schema.names import DATA_TYPES
from runtime.formats.mnn.storage import BLOB_FIELDS, FILE_PACK, Storage
from runtime.layout import packed
from runtime.model import Tensor
from runtime.value import Array, Layout

_PLAIN = ("", "float16")  # the encodings that can be written

# The fields that the parts in a weight file belong to, in order.
_EXTERNAL_FIELDS = {
    **dict.fromkeys(("Convolution2D", "Convolution3D"), ("weight", "bias")),
    **dict.fromkeys(("LayerNorm", "GroupNorm"), ("gamma", "beta")),
    "Scale": ("scaleData", "biasData"),
}


def inline_weights(table: TableDraft, storage: Storage) -> None:
    """Move what this table keeps in the weight file into the table itself."""
    external = table.pop("external", None)
    if external is None or len(external) < 2:
        return
    parts = storage.parts(external.tolist())
    if not parts:
        raise Unsupported(storage.lack)
    if table.kind == "Blob":
        field, dtype = _blob_field(table)
        table[field] = parts[0].view(dtype)
        return
    compressed = table.get("quanParameter")
    if compressed is not None and len(parts) > 2:
        scales = ("alphaFp16", "<f2") if compressed.get("scaleStorage") else ("alpha", "<f4")
        targets = [
            (compressed, "buffer", "u1"),
            (compressed, *scales),
            (table, "bias", "<f4"),
            (compressed, "index", "<u4"),
        ]
    else:
        targets = [(table, field, "<f4") for field in _EXTERNAL_FIELDS[table.kind]]
    for (holder, field, dtype), part in zip(targets, parts, strict=False):
        if part.size:
            holder[field] = part.view(dtype)
    if "common" in table and not _is_filled(table, "bias"):  # The engine fills in zeros only for external weights.
        table["bias"] = np.zeros(int(table["common"].get("outputCount", 0)), np.float32)


def replace_constant(blob: TableDraft, tensor: Tensor, contents: Array) -> None:
    if blob.kind != "Blob":
        raise Unsupported(f"opscope cannot write new contents for {tensor.name!r}")
    array = _encoded(tensor, contents)
    if tensor.layout is Layout.NC4HW4 and array.ndim > 1:
        array = packed(array, FILE_PACK)
    field, dtype = _blob_field(blob)
    blob[field] = array.ravel().view(dtype) if field == "uint8s" else array.ravel().astype(dtype)


def replace_embedded(parameters: TableDraft, role: str, tensor: Tensor, contents: Array, in_float: bool) -> None:
    """`role` is the weight's name in `Op.weights`. In a fused op, it begins with the name of its part.

    A convolution that computes `in_float` gets plain floats in place of compressed weights.
    """
    part, _, field = role.rpartition("_")
    table = parameters["convs"][int(part[4:])] if part.startswith("conv") else parameters.get(part, parameters)
    if isinstance(table.get(field), TableDraft):
        replace_constant(table[field], tensor, contents)
        return
    if in_float and table.kind == "Convolution2D" and field == "weight" and _is_compressed(tensor, contents):
        table.update(weight=contents.astype(np.float32).ravel(), quanParameter=None, sparseParameter=None)
        return
    array = _encoded(tensor, contents).ravel()
    if field == "weight" and _is_filled(table.get("quanParameter"), "buffer"):
        table, field = table["quanParameter"], "buffer"
    elif _is_filled(table.get("symmetricQuan"), field) and (array.dtype.kind == "i" or field == "scale"):
        table = table["symmetricQuan"]
    if not _is_filled(table, field) or table[field].nbytes != array.nbytes:
        raise Unsupported(f"opscope cannot write new contents for {tensor.name!r}")
    table[field] = array.view(table[field].dtype)
    if table.kind == "BatchNorm":  # These were worked out from the old weights.
        table.update(Adata=None, Bdata=None)


def _blob_field(blob: TableDraft) -> tuple[str, str]:
    """The field that holds a blob's elements, and the type of that field's own elements."""
    field, dtype = BLOB_FIELDS[DATA_TYPES.split()[int(blob.get("dataType", 1))]]
    return field, "u1" if field == "uint8s" else dtype


def _encoded(tensor: Tensor, contents: Array) -> Array:
    old = tensor.data
    if old is None or tensor.variable or old.shape != contents.shape:
        raise Unsupported(f"tensor {tensor.name!r} is not a stored constant of the shape of its new contents")
    if old.encoding not in _PLAIN:
        raise Unsupported(f"opscope cannot write new contents for {tensor.name!r}, which is stored as {old.encoding}")
    return np.ascontiguousarray(contents, old.encoding or old.dtype)


def _is_compressed(tensor: Tensor, contents: Array) -> bool:
    old = tensor.data
    return bool(old and old.shape == contents.shape and old.dtype.kind == "f" and old.encoding not in _PLAIN)


def _is_filled(table: TableDraft | None, field: str) -> bool:
    return table is not None and table.get(field) is not None and len(table[field]) > 0
