"""The tables of a .tflite file, by field name and slot. The options of each op are in `options`."""

from runtime.formats.flat import (
    BOOL,
    I8,
    I32,
    U8,
    U32,
    U64,
    Field,
    FlatTable,
    Schema,
    array,
    child,
    children,
    enum,
    numbers,
    scalar,
    string,
)
from runtime.formats.tflite.codes import TYPES
from runtime.value import Array


def _index_vector(slot: int) -> Field:
    """A union of vectors of three integer types, whose tag is in `slot`."""

    def read(table: FlatTable) -> Array | None:
        dtype, holder = {1: "<i4", 2: "<u2", 3: "u1"}.get(table.scalar(slot, U8)), table.table(slot + 1)
        return holder.array(0, dtype) if holder and dtype else None

    return read


QUANTIZATION = Schema(
    scale=array(2, "<f4"),
    zero_point=array(3, "<i8"),
    kind=enum(4, U8, ("affine", "custom", "blockwise", "multi-axis")),
    details=child(5),
    axis=scalar(6, I32),
)
BLOCKWISE = Schema(
    scales=scalar(0, I32), zero_points=scalar(1, I32), block_size=scalar(2, I32), block_shape=numbers(3, "<i4")
)
LEVEL = Schema(sparse=scalar(0, BOOL), size=scalar(1, I32), segments=_index_vector(2), indices=_index_vector(4))
SPARSITY = Schema(order=numbers(0, "<i4"), block_map=numbers(1, "<i4"), levels=children(2, LEVEL))
TENSOR = Schema(
    shape=numbers(0, "<i4"),
    type=enum(1, I8, TYPES),
    buffer=scalar(2, U32),
    name=string(3),
    quantization=child(4, QUANTIZATION),
    is_variable=scalar(5, BOOL),
    sparsity=child(6, SPARSITY),
    shape_signature=numbers(7, "<i4"),
    has_rank=scalar(8, BOOL),
    external_buffer=scalar(10, U32),
)
OPERATOR = Schema(
    code=scalar(0, U32),
    inputs=numbers(1, "<i4"),
    outputs=numbers(2, "<i4"),
    options_type=scalar(3, U8),
    options=child(4),
    custom_options=array(5, "u1"),
    intermediates=numbers(8, "<i4"),
    custom_offset=scalar(9, U64),
    custom_size=scalar(10, U64),
    options_2_type=scalar(11, U8),
    options_2=child(12),
)
SUBGRAPH = Schema(
    tensors=children(0, TENSOR),
    inputs=numbers(1, "<i4"),
    outputs=numbers(2, "<i4"),
    operators=children(3, OPERATOR),
    name=string(4),
)
ALIAS = Schema(name=string(0), tensor=scalar(1, U32))
SIGNATURE = Schema(inputs=children(0, ALIAS), outputs=children(1, ALIAS), key=string(2), subgraph=scalar(4, U32))
CODE = Schema(old_builtin=scalar(0, I8), custom=string(1), version=scalar(2, I32, 1), builtin=scalar(3, I32))
BUFFER = Schema(data=array(0, "u1"), offset=scalar(1, U64), size=scalar(2, U64))
EXTERNAL_BUFFER = Schema(
    id=scalar(0, U32), group=scalar(1, U32), offset=scalar(2, U64), size=scalar(3, U64), packing=string(4)
)
MODEL = Schema(
    version=scalar(0, U32),
    codes=children(1, CODE),
    subgraphs=children(2, SUBGRAPH),
    description=string(3),
    buffers=children(4, BUFFER),
    metadata=children(6, Schema(name=string(0), buffer=scalar(1, U32))),
    signatures=children(7, SIGNATURE),
    external_groups=children(8, Schema(name=string(0))),
    external_buffers=children(9, EXTERNAL_BUFFER),
)
