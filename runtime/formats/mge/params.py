"""Operator params by their union tag. The fields for each spatial axis, such as pad_h and pad_w, read as one tuple."""

from typing import Any

from runtime.formats.flat import BOOL, F32, F64, I8, I32, U32, U64, Field, FlatTable, Schema, enum, numbers, scalar
from runtime.formats.mge import enums
from runtime.formats.mge.stored import TYPE_NAMES

NO_AXIS = 7  # in GetVarShape and Reshape
_ALL_AXES = (1 << 31) - 1


def _word(slot: int, words: str, default: int = 0) -> Field:
    return enum(slot, U32, words.split(), default)


def _sizes(slot: int, default: int = 0, count: int = 2) -> Field:
    return lambda table: tuple(table.scalar(slot + axis, U32, default) for axis in range(count))


def _index_items(table: FlatTable) -> tuple[dict[str, Any], ...]:
    """Each indexed axis, and which of its parts follow as inputs."""
    parts = ("begin", "end", "step", "idx")
    return tuple(
        {"axis": axis, "given": tuple(part for part, flag in zip(parts, flags, strict=True) if flag)}
        for axis, *flags in table.numbers(0, "i1, u1, u1, u1, u1") or ()
    )


def _axis_changes(table: FlatTable) -> tuple[tuple[str, int], ...]:
    methods = {0: "ADD_1", 1: "REMOVE"}
    changes = table.numbers(0, "u1, V3, <i4") or ()
    return tuple((methods.get(method, f"<{method}>"), axis) for method, _, axis in changes)


def _window(slot: int, count: int = 2) -> dict[str, Field]:
    return {
        "pad": _sizes(slot, 0, count),
        "stride": _sizes(slot + count, 1, count),
        "dilate": _sizes(slot + 2 * count, 1, count),
    }


def _format(slot: int, default: str = "NCHW") -> Field:
    return _word(slot, enums.FORMATS, enums.FORMATS.split().index(default))


_CONVOLVING = "CROSS_CORRELATION CONVOLUTION"
_ACTIVATIONS = "IDENTITY RELU SIGMOID H_SWISH"
_SPARSE = "DENSE GROUP"
_COMPUTE = "DEFAULT FLOAT32"
_POOLING = "MAX AVERAGE AVERAGE_COUNT_EXCLUDE_PADDING"
_PHASE = "TRAINING INFERENCE"
_CELL = "IDENTITY RELU TANH"
_INTERPOLATION = _word(0, "NEAREST LINEAR AREA CUBIC LANCZOS4", 1)
_BORDER = _word(1, "REPLICATE REFLECT REFLECT_101 WRAP CONSTANT TRANSPARENT ISOLATED")
_NORM = {"affine": scalar(0, BOOL, True), "eps": scalar(1, F32, 1e-5)}
_STACK = {
    "num_layers": scalar(0, U32, 1),
    "bidirectional": scalar(1, BOOL),
    "bias": scalar(2, BOOL, True),
    "hidden_size": scalar(3, U32, 128),
}
_STEPS = Schema(qmin=scalar(0, I32, -1 << 31), qmax=scalar(1, I32, (1 << 31) - 1))

PARAMS = {
    2: Schema(axis=scalar(0, I32)),
    3: Schema(
        mode=_word(0, _CONVOLVING),
        **_window(1),
        sparse=_word(7, _SPARSE),
        format=_format(8),
        compute_mode=_word(9, _COMPUTE),
    ),
    6: Schema(
        nonlineMode=_word(0, _ACTIVATIONS),
        mode=_word(1, _CONVOLVING),
        sparse=_word(2, _SPARSE),
        format=_format(3),
        **_window(4),
        compute_mode=_word(10, _COMPUTE),
    ),
    8: Schema(**_window(0), window=_sizes(6, 3)),
    9: Schema(mode=_word(0, _POOLING), pad=_sizes(1), stride=_sizes(3, 2), window=_sizes(5, 2), format=_format(7)),
    10: Schema(n=scalar(0, U32, 5), k=scalar(1, F32, 2), alpha=scalar(2, F32, 1e-4), beta=scalar(3, F32, 0.75)),
    11: Schema(
        param_dim=_word(0, "DIM_11HW DIM_1CHW DIM_1C11 DIM_111C"),
        fwd_mode=_word(1, _PHASE),
        epsilon=scalar(2, F64, 1e-4),
        avg_factor=scalar(3, F64, 1),
        scale=scalar(4, F32, 1),
        bias=scalar(5, F32),
    ),
    12: Schema(mode=_word(0, "MAX AVERAGE"), scale=scalar(1, F32, 1)),
    13: Schema(imode=_INTERPOLATION, bmode=_BORDER, format=_format(2), border_val=scalar(3, F32)),
    17: Schema(mode=_word(0, enums.ELEMWISE_MODES)),
    18: Schema(mode=_word(0, enums.MULTI_TYPE_MODES)),
    19: Schema(exp=scalar(0, F32)),
    20: Schema(
        transposeA=scalar(0, BOOL),
        transposeB=scalar(1, BOOL),
        compute_mode=_word(2, _COMPUTE),
        format=_word(3, "DEFAULT MK4 MK8 MK4_DOT N32K4_DOT"),
    ),
    23: Schema(
        mode=_word(0, "SUM SUM_SQR PRODUCT MIN MAX MEAN"),
        axis=scalar(1, I32, _ALL_AXES),
        data_type=_word(2, "DEFAULT FLOAT_IO16xC32 FLOAT_O32xC32 FLOAT_O16xC32 QUINT_I8xO32 QINT_I8xO32"),
    ),
    24: Schema(axis=scalar(0, I32, _ALL_AXES), exclusive=scalar(1, BOOL, True), reverse=scalar(2, BOOL)),
    25: Schema(mode=_word(0, "EQ NEQ LT LEQ GT GEQ"), val=scalar(1, F32), eps=scalar(2, F32, 1e-6)),
    26: Schema(order=_word(0, "ASCENDING DESCENDING")),
    29: Schema(endpoint=scalar(0, BOOL, True)),
    31: Schema(k=scalar(0, I32), dtype=enum(1, I8, TYPE_NAMES)),
    37: Schema(mode=_word(0, enums.COLOR_MODES)),
    38: Schema(imode=_INTERPOLATION, border_mode=_BORDER, border_val=scalar(2, F32), format=_format(3, "NHWC")),
    40: Schema(imode=_INTERPOLATION, format=_format(1, "NHWC")),
    41: Schema(
        mode=_word(0, _CONVOLVING),
        **_window(1, 3),
        sparse=_word(10, _SPARSE),
        data_type=_word(11, "FLOAT FLOAT_IO16xC32"),
        format=_word(12, "NCDHW NDHWC"),
    ),
    44: Schema(mode=_word(0, "KTH_ONLY VALUE_IDX_NOSORT VALUE_IDX_SORTED")),
    45: Schema(mode=_word(0, enums.RELAYOUT_MODES), oc=scalar(1, U32), group=scalar(2, U32, 1)),
    48: Schema(
        mode=_word(0, "MAX AVERAGE"),
        format=_format(1),
        spatial_scale=scalar(2, F32, 1),
        offset=scalar(3, F32),
        pooled=_sizes(4, 1),
        sample=_sizes(6, 2),
    ),
    50: Schema(
        nonlineMode=_word(0, _ACTIVATIONS),
        mode=_word(1, _CONVOLVING),
        **_window(2),
        sparse=_word(8, _SPARSE),
        format=_format(9),
        compute_mode=_word(10, _COMPUTE),
    ),
    54: Schema(axis=scalar(0, I32, NO_AXIS)),
    56: Schema(maxerr=scalar(0, F32, 1e-4), verbose=scalar(1, BOOL)),
    64: Schema(pattern=numbers(0, "<i4"), ndim=scalar(1, U32)),
    65: Schema(desc=_axis_changes),
    66: Schema(items=_index_items),
    68: Schema(imode=_INTERPOLATION, border_type=_BORDER, format=_format(2, "NHWC"), scalar=scalar(3, F32)),
    69: Schema(iou_thresh=scalar(0, F32), max_output=scalar(1, U32)),
    70: Schema(mode=_word(0, _POOLING), format=_format(1)),
    73: _STEPS,
    74: _STEPS,
    75: Schema(
        format=_format(0),
        kernel_size=scalar(1, U32, 1),
        max_displacement=scalar(2, U32, 1),
        stride1=scalar(3, U32, 1),
        stride2=scalar(4, U32, 1),
        pad_size=scalar(5, U32),
        is_multiply=scalar(6, BOOL, True),
    ),
    76: _STEPS,
    81: Schema(out=_sizes(0), **_window(2), window=_sizes(8, 3)),
    82: Schema(
        front_offset=_sizes(0, count=7),
        back_offset=_sizes(7, count=7),
        padding_val=scalar(14, F32),
        padding_mode=_word(15, "REPLICATE REFLECT CONSTANT", 2),
    ),
    85: Schema(**_NORM, normalized_dim=scalar(2, U64, 1), normalized_size=scalar(3, U64, 1)),
    86: Schema(drop_prob=scalar(0, F32), seed=scalar(1, U64)),
    87: Schema(nonlineMode=_word(0, _CELL)),
    88: Schema(**_STACK, dropout=scalar(4, F32), nonlineMode=_word(5, _CELL), fwd_mode=_word(6, _PHASE)),
    89: Schema(**_STACK, proj_size=scalar(4, U32), dropout=scalar(5, F32), fwd_mode=_word(6, _PHASE)),
    90: Schema(axis=scalar(0, I32, -1)),
    91: Schema(k=scalar(0, I32)),
    92: Schema(**_NORM, group=scalar(2, U32, 1), format=_format(3)),
    93: Schema(value=scalar(0, F32)),
    94: Schema(**_NORM, axis_start=scalar(2, U64), axis_end=scalar(3, U64)),
    95: Schema(
        num_heads=scalar(0, U32, 1),
        input_size=_sizes(1, count=3),
        proj_size=_sizes(4, count=4),
        bias=lambda table: tuple(table.scalar(slot, BOOL, False) for slot in range(8, 12)),
        sm_scaler=scalar(12, F32, 1),
        input_order=scalar(13, U32),
        attn_mask_type=_word(14, "NO_MASK DEFAULT_MASK CUDNN_STYLE_MASK USER_DEFINED_MASK"),
        tensor_combination_type=_word(15, "NONE ONLY_MASK ONLY_BIASKV ALL"),
        add_zero_attn=scalar(16, BOOL),
        need_weights=scalar(17, BOOL),
        reslink=scalar(18, BOOL),
        training=scalar(19, BOOL, True),
        seed=scalar(20, U64),
        attn_prob=scalar(21, F32),
        out_prob=scalar(22, F32),
    ),
    96: Schema(imode=_INTERPOLATION, format=_word(1, "NCDHW NDHWC", 1), align_corners=scalar(2, BOOL)),
}


def read_param(tag: int, table: FlatTable | None) -> dict[str, Any]:
    return PARAMS[tag].read(table) if tag in PARAMS else {}


def unknown_param(tag: int, table: FlatTable | None) -> str:
    """Why the op cannot run, if a newer MegEngine gave it a field that opscope does not know."""
    return PARAMS[tag].unknown_field(table) if tag in PARAMS else ""
