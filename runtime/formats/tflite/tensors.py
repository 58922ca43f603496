"""A subgraph's tensors, with their shapes, quantisation and contents."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from runtime.errors import FileError
from runtime.formats.tflite import schema
from runtime.formats.tflite.buffers import Buffers, Record, entry
from runtime.formats.tflite.codes import TYPES
from runtime.formats.tflite.weights import constant, dtype_of, in_blocks, integer_range
from runtime.model import Tensor
from runtime.value import DType, PartialShape, Quantization, Shape
from runtime.weight import Weight


def read_tensors(subgraph: Record, first: int, buffers: Buffers) -> list[Tensor]:
    """Numbered from `first`."""
    records, inputs = subgraph["tensors"], set(subgraph["inputs"] or ())
    fed = inputs.union(*(operator["outputs"] or () for operator in subgraph["operators"]))
    tensors: list[Tensor] = []
    for local, record in enumerate(records):
        try:
            tensor = _tensor(first + local, record, buffers, is_input=local in inputs, is_fed=local in fed)
            tensors.append(_with_block_scales(tensor, record, records, buffers))
        except FileError as error:
            raise FileError(f"tensor %{first + local} {record['name'] or ''!r} is unreadable: {error}") from error
    return tensors


def problem_of(record: Record) -> str:
    """What keeps an op from using this tensor, if anything does."""
    kind = record["quantization"]["kind"] if record["quantization"] else "affine"
    if record["type"] not in TYPES:
        return f"has the unknown element type {record['type']}"
    if kind == "affine" or _blocks(record):
        return ""
    return f"has a {kind} quantisation that opscope does not support"


def has_stray_axis(record: Record) -> bool:
    """Old converters gave a bias the axis of its filter's scales, and today's LiteRT refuses that."""
    stored = record["quantization"]
    scaled = stored and stored["scale"] is not None and stored["scale"].size > 0
    return bool(scaled and len(record["shape"] or ()) == 1 and stored["axis"] > 0)


def scale_and_zero_point(record: Record) -> tuple[float, int] | None:
    """Of a tensor that an op lists only to state how it rounds a value inside itself."""
    dtype = dtype_of(record["type"])
    quant = None if dtype is None else _quantization(record, record["shape"] or (), dtype)
    return (float(quant.scale[0]), int(quant.zero_point[0])) if quant else None


def _tensor(index: int, record: Record, buffers: Buffers, *, is_input: bool, is_fed: bool) -> Tensor:
    name, shape, dtype = record["name"] or "", record["shape"] or (), dtype_of(record["type"])
    if dtype is None:
        return Tensor(index, name)
    quant = _quantization(record, shape, dtype)
    if is_fed and not record["is_variable"]:
        return Tensor(index, name, _declared_shape(record, is_input), dtype, quant=quant)
    data = None
    if (stored := buffers.of_tensor(record)) or (0 in shape and not dtype.hasobject) or record["sparsity"]:
        data = constant(stored, record["type"], dtype, shape, record["sparsity"])
    elif record["is_variable"]:
        # Only int8 state starts at its zero point.
        start = quant.zero_point[0] if quant and dtype == np.int8 else 0
        data = Weight(shape, dtype, lambda: np.full(shape, start, dtype), 0)
    declared = shape if data else _declared_shape(record, is_input)
    return Tensor(index, name, declared, dtype, quant=quant, data=data, variable=record["is_variable"])


def _declared_shape(record: Record, is_input: bool) -> PartialShape | None:
    """`shape` holds 1 for a free dimension, and is empty both for a scalar and for an unknown rank."""
    shape = record["shape_signature"] or record["shape"] or ()
    if not shape and not record["has_rank"] and not is_input:
        return None
    return tuple(None if size < 0 else size for size in shape)


def _quantization(record: Record, shape: Shape, dtype: DType) -> Quantization | None:
    stored = record["quantization"]
    if not stored or stored["kind"] != "affine" or dtype.kind not in "iu":
        return None
    scale, zero_point = stored["scale"], stored["zero_point"]
    if scale is None:
        return None
    if not np.isfinite(scale).all() or scale.min(initial=0) < 0:
        raise FileError("it has a scale that is negative or no finite number")
    if not scale.any():
        return None
    axis = stored["axis"] if scale.size > 1 and len(shape) > 1 else 0  # old files give a bias the filter's axis
    if scale.size > 1 and not (0 <= axis < len(shape) and shape[axis] == scale.size):
        raise FileError(f"it has {scale.size} scales along axis {axis} of the shape {list(shape)}")
    if zero_point is None or not zero_point.size:
        zero_point = np.zeros(1, np.int64)
    if zero_point.size not in (1, scale.size):
        raise FileError(f"it has {scale.size} scales, but {zero_point.size} zero points")
    zero_points = np.broadcast_to(zero_point, scale.shape)
    return Quantization(scale, zero_points, *integer_range(record["type"], dtype), axis)


def _blocks(record: Record) -> Record | None:
    """The parameters of a quantisation in blocks along the last axis."""
    stored = record["quantization"]
    if not stored or stored["kind"] != "blockwise":
        return None
    blocks = schema.BLOCKWISE.read(stored["details"])
    return None if blocks["block_shape"] else blocks


def _with_block_scales(tensor: Tensor, record: Record, records: Sequence[Record], buffers: Buffers) -> Tensor:
    blocks = _blocks(record)
    if blocks is None:
        return tensor

    def contents(part: Tensor) -> Weight:
        if part.data is None:
            raise FileError("it is quantised in blocks, but it or its scales are not constants")
        return part.data

    def sibling(local: int) -> Weight:
        return contents(_tensor(local, entry(records, local, "tensor"), buffers, is_input=False, is_fed=False))

    zero_points = sibling(blocks["zero_points"]) if blocks["zero_points"] >= 0 else None
    data = in_blocks(contents(tensor), sibling(blocks["scales"]), zero_points, blocks["block_size"])
    return replace(tensor, dtype=data.dtype, data=data)
