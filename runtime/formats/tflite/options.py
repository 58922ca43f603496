"""An op's attributes: one of two unions of option tables for a builtin, or bytes of its own for a custom op."""

import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from flatbuffers import flexbuffers

from runtime.errors import FileError
from runtime.formats.flat import BOOL, F32, I8, I32, I64, Field, FlatTable, Schema, enum, numbers, scalar, string
from runtime.formats.tflite.codes import TYPES

MAX_CUSTOM_BYTES = 4096  # longer options are a blob, such as a compiled graph, and no list of attributes

_ACTIVATIONS = ("NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT")
_KINDS = {"i": I32, "f": F32, "b": BOOL}
_SPECIAL: dict[str, Callable[[int], Field]] = {
    "padding": lambda slot: enum(slot, I8, ("SAME", "VALID")),
    "fused_activation_function": lambda slot: enum(slot, I8, _ACTIVATIONS),
    "weights_format": lambda slot: enum(slot, I8, ("DEFAULT", "SHUFFLED4x16INT8")),
    "kernel_type": lambda slot: enum(slot, I8, ("FULL", "BASIC")),
    "mode": lambda slot: enum(slot, I8, ("REFLECT", "SYMMETRIC")),
    # The first type, FLOAT32, stands for "not stated" here.
    "quantized_bias_type": lambda slot: _unless_zero(slot, enum(slot, I8, TYPES)),
}


def _unless_zero(slot: int, field: Field) -> Field:
    return lambda table: field(table) if table.scalar(slot, I8) else None


def _table(fields: str, **others: Field) -> Schema:
    """Fields in slot order, each `name:kind` or `name:kind:default`; `-` skips a slot. A kind is int, float or bool."""

    def field(slot: int, name: str, kind: str = "", default: str = "0") -> Field:
        return scalar(slot, _KINDS[kind], int(default)) if kind else _SPECIAL[name](slot)

    entries = [(slot, entry.split(":")) for slot, entry in enumerate(fields.split()) if entry != "-"]
    return Schema(**{parts[0]: field(slot, *parts) for slot, parts in entries}, **others)


_FUSED = "fused_activation_function"
_STRIDES = "padding stride_w:i stride_h:i"
_DILATIONS = "dilation_w_factor:i:1 dilation_h_factor:i:1"
_HYBRID = "asymmetric_quantize_inputs:b"
_LSTM = f"{_FUSED} cell_clip:f proj_clip:f"

# By their tag in the union. Tables that have no fields are left out.
OPTIONS = {
    1: _table(f"{_STRIDES} {_FUSED} {_DILATIONS} quantized_bias_type"),
    2: _table(f"{_STRIDES} depth_multiplier:i {_FUSED} {_DILATIONS}"),
    5: _table(f"{_STRIDES} filter_width:i filter_height:i {_FUSED}"),
    6: _table(f"rank:i {_FUSED} {_HYBRID}"),
    7: _table(f"{_FUSED} {_HYBRID}"),
    8: _table(
        f"{_FUSED} weights_format keep_num_dims:b {_HYBRID} quantized_bias_type",
        quant_spec=lambda table: table.has(5) or None,
    ),
    9: _table("beta:f"),
    10: _table(f"axis:i {_FUSED}"),
    11: _table(f"{_FUSED} pot_scale_int16:b:1"),
    12: _table(_FUSED),
    13: _table("radius:i bias:f alpha:f beta:f"),
    14: _table(f"{_LSTM} kernel_type {_HYBRID}"),
    15: _table("- - align_corners:b half_pixel_centers:b"),
    17: Schema(new_shape=numbers(0, "<i4")),
    19: _table("block_size:i"),
    21: _table(_FUSED),
    23: _table("axis:i batch_dims:i"),
    27: _table("keep_dims:b"),
    28: _table(f"{_FUSED} pot_scale_int16:b:1"),
    29: _table(_FUSED),
    30: Schema(squeeze_dims=numbers(0, "<i4")),
    31: _table(f"time_major:b {_FUSED} {_HYBRID}"),
    32: _table("begin_mask:i end_mask:i ellipsis_mask:i new_axis_mask:i shrink_axis_mask:i offset:b"),
    35: _table("num_splits:i"),
    37: Schema(in_data_type=enum(0, I8, TYPES), out_data_type=enum(1, I8, TYPES)),
    40: Schema(output_type=enum(0, I8, TYPES)),
    49: _table(f"{_STRIDES} {_FUSED} quantized_bias_type"),
    50: _table("validate_indices:b"),
    55: Schema(out_type=enum(0, I8, TYPES)),
    57: Schema(output_type=enum(0, I8, TYPES)),
    58: _table("min:f max:f num_bits:i narrow_range:b"),
    59: _table("values_count:i axis:i"),
    61: _table("axis:i"),
    64: _table("num:i axis:i"),
    69: _table(f"{_LSTM} merge_outputs:b time_major:b:1 {_HYBRID}"),
    70: _table(f"time_major:b {_FUSED} merge_outputs:b {_HYBRID}"),
    71: _table(f"{_LSTM} time_major:b {_HYBRID} diagonal_recurrent_tensors:b"),
    74: _table("align_corners:b half_pixel_centers:b"),
    75: _table("alpha:f"),
    77: _table("mode"),
    79: _table("num_splits:i"),
    80: Schema(idx_out_type=enum(0, I8, TYPES, TYPES.index("INT32"))),
    87: _table("seq_dim:i batch_dim:i"),
    92: _table("then_subgraph_index:i else_subgraph_index:i"),
    93: _table("cond_subgraph_index:i body_subgraph_index:i"),
    94: _table("block_size:i"),
    101: _table(f"adj_x:b adj_y:b {_HYBRID}"),
    102: _table("exclusive:b reverse:b"),
    103: _table("init_subgraph_index:i"),
    106: _table(f"padding stride_d:i stride_w:i stride_h:i {_FUSED} dilation_d_factor:i:1 {_DILATIONS}"),
    107: _table("table_id:i", key_dtype=enum(1, I8, TYPES), value_dtype=enum(2, I8, TYPES)),
    111: Schema(container=string(0), shared_name=string(1)),
    114: Schema(seed=scalar(0, I64), seed2=scalar(1, I64)),
    115: Schema(boundaries=numbers(0, "<f4")),
    116: _table("approximate:b"),
}
OPTIONS_2 = {
    10: Schema(
        edge_padding_low=numbers(0, "<i8"), edge_padding_high=numbers(1, "<i8"), interior_padding=numbers(2, "<i8")
    ),
    21: _table("- decomposition_subgraph_index:i - - version:i", name=string(0)),
    23: Schema(branch_subgraph_indices=numbers(0, "<i4")),
}


_NO_FIELDS = Schema()


def builtin_options(operator: Mapping[str, Any]) -> dict[str, Any]:
    attrs = {name: value for schema, table in _option_tables(operator) for name, value in schema.read(table).items()}
    return {name: value for name, value in attrs.items() if value is not None}


def unknown_option(operator: Mapping[str, Any]) -> str:
    """Why the op cannot run, if a newer converter gave it an option that opscope does not know."""
    return next(filter(None, (schema.unknown_field(table) for schema, table in _option_tables(operator))), "")


def _option_tables(operator: Mapping[str, Any]) -> Iterator[tuple[Schema, FlatTable | None]]:
    for union, schemas in (("options", OPTIONS), ("options_2", OPTIONS_2)):
        if tag := operator[f"{union}_type"]:
            yield schemas.get(tag, _NO_FIELDS), operator[union]


def custom_options(op_type: str, data: memoryview) -> dict[str, Any]:
    if op_type == "Convolution2DTransposeBias":  # MediaPipe stores a C struct
        if len(data) < 12:
            raise FileError(f"the options of a {op_type} have {len(data)} bytes, where 12 are needed")
        padding, stride_w, stride_h = struct.unpack_from("<3i", data)
        word = {1: "SAME", 2: "VALID"}.get(padding, f"<{padding}>")
        return {"padding": word, "stride_w": stride_w, "stride_h": stride_h}
    if not data:
        return {}
    if op_type == "aeq.hadamard_rotation":  # It also stores a long vector of signs, which LiteRT never uses.
        return _flat_map(bytes(data), ["hadamard_size"])
    return (len(data) <= MAX_CUSTOM_BYTES and _flat_map(bytes(data))) or {"custom_options": f"{len(data):,} bytes"}


def _flat_map(data: bytes, names: Sequence[str] = ()) -> dict[str, Any]:
    """The plain entries of a FlexBuffer map, or only those named. Bytes that are no such map give none."""
    try:
        entries = flexbuffers.GetRoot(data).AsMap
        keys = entries.Keys
        pairs = [(name, entries[name]) for name in names]
        pairs = pairs or [(keys[i].AsKey, entries[i]) for i in range(min(len(keys), len(data)))]
        return {key: each.Value for key, each in pairs if each.IsNumeric or each.IsBool or each.IsString}
    except (struct.error, LookupError, OverflowError, TypeError, ValueError):
        return {}
