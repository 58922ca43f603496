"""Each op type's attributes. A field's slot is its place in the list."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from struct import Struct
from typing import Any, TypeAlias

from runtime.formats import flat
from runtime.formats.flat import BOOL, F32, I8, I32, I64, Field, FlatTable, Schema
from runtime.formats.ms.schema import FORMATS

Kind: TypeAlias = Callable[[int], Field]


@dataclass(frozen=True, slots=True)
class Enum:
    words: tuple[str, ...]
    storage: Struct = I8
    default: int = 0

    def __call__(self, slot: int) -> Field:
        return flat.enum(slot, self.storage, self.words, self.default)


def attributes_of(op_type: str, table: FlatTable | None) -> dict[str, Any]:
    """Lists and strings that the file leaves out are left out here too."""
    return {name: value for name, value in _schema(op_type).read(table).items() if value is not None}


def unknown_attribute(op_type: str, table: FlatTable | None) -> str:
    """Why the op cannot run, if a newer converter gave it an attribute that opscope does not know."""
    return _schema(op_type).unknown_field(table)


@cache
def _schema(op_type: str) -> Schema:
    return Schema(**{name: kind(slot) for slot, (name, kind) in enumerate(FIELDS.get(op_type, {}).items())})


def _fields(**kinds: Kind) -> dict[str, Kind]:
    return kinds


def _words(names: str) -> Enum:
    return Enum(tuple(names.split()))


def _int(default: int) -> Kind:
    return partial(flat.scalar, kind=I64, default=default)


def _real(default: float) -> Kind:
    return partial(flat.scalar, kind=F32, default=default)


def _rows(slot: int) -> Field:
    def read(table: FlatTable) -> tuple[tuple[int, ...], ...] | None:
        rows = table.table(slot)
        return None if rows is None else tuple(row.numbers(0, "<i8") or () for row in rows.tables(0))

    return read


INT, REAL, TEXT = _int(0), _real(0), flat.string
FLAG, ON = partial(flat.scalar, kind=BOOL), partial(flat.scalar, kind=BOOL, default=True)
INTS, REALS = partial(flat.numbers, dtype="<i8"), partial(flat.numbers, dtype="<f4")
FORMAT, NHWC = Enum(FORMATS, I32), Enum(FORMATS, I32, default=1)
ACTIVATION = _words(
    "NO_ACTIVATION RELU SIGMOID RELU6 ELU LEAKY_RELU ABS RELU1 SOFTSIGN SOFTPLUS TANH SELU HSWISH HSIGMOID "
    "THRESHOLDRELU LINEAR HARD_TANH SIGN SWISH GELU FAST_GELU UNKNOWN"
)
REDUCE_MODE = _words(
    "ReduceMean ReduceMax ReduceMin ReduceProd ReduceSum ReduceSumSquare ReduceASum ReduceAll ReduceL2"
)
PAD_MODE, RESIZE_METHOD = _words("PAD SAME VALID"), _words("LINEAR NEAREST CUBIC")

_WINDOW: dict[str, Kind] = {
    "format": FORMAT,
    "kernel_size": INTS,
    "stride": INTS,
    "dilation": INTS,
    "pad_mode": PAD_MODE,
}
_FILTERS: dict[str, Kind] = {"group": INT, "in_channel": INT, "out_channel": INT, "activation_type": ACTIVATION}

_SHARED = {
    "Activation": _fields(activation_type=ACTIVATION, alpha=REAL, min_val=REAL, max_val=REAL, approximate=FLAG),
    "ActivationGrad": _fields(activation_type=ACTIVATION, alpha=REAL),
    "Adam": _fields(use_locking=FLAG, use_nesterov=FLAG),
    "AddFusion DivFusion MulFusion SubFusion": _fields(activation_type=ACTIVATION),
    "AdderFusion": _fields(**_WINDOW, pad_list=INTS, **_FILTERS),
    "Affine": _fields(context=INTS, output_dim=INT, activation_type=ACTIVATION, transpose_a=FLAG, transpose_b=FLAG),
    "All": _fields(keep_dims=INT),
    "ApplyMomentum": _fields(use_nesterov=FLAG, use_locking=FLAG, gradient_scale=REAL),
    "ArgMaxFusion": _fields(axis=INT, top_k=_int(1), keep_dims=FLAG, out_max_value=FLAG),
    "ArgMinFusion": _fields(axis=INT, top_k=INT, keep_dims=FLAG, out_max_value=FLAG),
    "Assert": _fields(summarize=INT),
    "Attention": _fields(head_num=INT, head_size=INT, cross=FLAG, scale=REAL),
    "AudioSpectrogram": _fields(window_size=INT, stride=INT, mag_square=FLAG),
    "AvgPoolFusion MaxPoolFusion": _fields(
        kernel_size=INTS,
        strides=INTS,
        pad=INTS,
        pad_mode=PAD_MODE,
        round_mode=_words("FLOOR CEIL"),
        format=FORMAT,
        **{"global": FLAG},
        activation_type=ACTIVATION,
    ),
    "AvgPoolGrad MaxPoolGrad": _fields(kernel_size=INTS, strides=INTS, pad_mode=PAD_MODE, format=FORMAT),
    "BatchNorm": _fields(epsilon=REAL, format=FORMAT, is_training=FLAG),
    "BatchToSpace": _fields(block_size=INTS, crops=_rows),
    "BatchToSpaceND": _fields(block_shape=INTS, crops=_rows),
    "BiasAdd": _fields(format=FORMAT),
    "BroadcastTo": _fields(shape=INTS),
    "Call": _fields(is_tail_call=ON),
    "Clip": _fields(max=REAL, min=REAL),
    "Concat LogSoftmax OneHot ScatterElements Stack Unstack": _fields(axis=INT),
    "ConstantOfShape": _fields(data_type=INT, value=REALS),
    "Conv2DBackpropInputFusion": _fields(**_WINDOW, pad=INTS, pad_list=INTS, mode=INT, **_FILTERS),
    "Conv2DFusion Conv2DBackpropFilterFusion": _fields(**_WINDOW, pad_list=INTS, mode=INT, **_FILTERS),
    "Conv2dTransposeFusion": _fields(**_WINDOW, pad=INTS, pad_list=INTS, mode=INT, **_FILTERS, output_paddings=INTS),
    "Crop": _fields(axis=INT, offsets=INTS),
    "CropAndResize": _fields(method=RESIZE_METHOD, extrapolation_value=REAL),
    "CumSum": _fields(exclusive=FLAG, reverse=FLAG),
    "Custom": _fields(type=TEXT),
    "DepthToSpace": _fields(block_size=INT, format=FORMAT, mode=TEXT),
    "DetectionPostProcess": _fields(
        format=FORMAT,
        input_size=INT,
        scale=REALS,
        nms_iou_threshold=REAL,
        nms_score_threshold=REAL,
        max_detections=INT,
        detections_per_class=INT,
        max_classes_per_detection=INT,
        num_classes=INT,
        use_regular_nms=FLAG,
        out_quantized=FLAG,
    ),
    "Dropout": _fields(keep_prob=_real(0.5)),
    "DynamicQuant": _fields(
        symmetric=FLAG,
        dst_type=_int(32),
        activation_channel=FLAG,
        prefer_axis=INT,
        transpose=FLAG,
        prefer_axes=partial(flat.numbers, dtype="<i4"),
    ),
    "Eltwise": _fields(mode=_words("PROD SUM MAXIMUM UNKNOWN")),
    "Elu": _fields(alpha=REAL),
    "EmbeddingLookupFusion": _fields(max_norm=REAL),
    "ExpFusion": _fields(base=_real(-1), scale=_real(1), shift=REAL),
    "Flatten": _fields(axis=_int(1)),
    "FormatTranspose": _fields(src_format=NHWC, dst_format=NHWC),
    "FullConnection": _fields(has_bias=FLAG, use_axis=FLAG, axis=INT, activation_type=ACTIVATION),
    "FusedBatchNorm": _fields(epsilon=_real(1e-4), momentum=_real(0.9), mode=INT),
    "GLU": _fields(axis=_int(-1)),
    "GRU": _fields(bidirectional=FLAG),
    "GroupNormFusion": _fields(num_groups=INT, epsilon=_real(1e-5), affine=ON),
    "InstanceNorm": _fields(epsilon=REAL),
    "L2NormalizeFusion": _fields(axis=INTS, epsilon=REAL, activation_type=ACTIVATION),
    "LRN": _fields(depth_radius=INT, bias=REAL, alpha=REAL, beta=REAL, norm_region=TEXT),
    "LSTM": _fields(
        bidirectional=FLAG,
        has_bias=FLAG,
        input_size=INT,
        hidden_size=INT,
        num_layers=INT,
        num_directions=INT,
        dropout=REAL,
        zoneout_cell=REAL,
        zoneout_hidden=REAL,
        proj_size=INT,
    ),
    "LayerNormFusion": _fields(
        begin_norm_axis=INT, epsilon=_real(1e-5), elementwise_affine=FLAG, begin_params_axis=INT
    ),
    "LeakyRelu": _fields(negative_slope=REAL),
    "LpNormalization": _fields(axis=INT, p=INT),
    "MatMulFusion": _fields(transpose_a=FLAG, transpose_b=FLAG, activation_type=ACTIVATION),
    "Mfcc": _fields(freq_upper_limit=REAL, freq_lower_limit=REAL, filter_bank_channel_num=INT, dct_coeff_num=INT),
    "NonMaxSuppression": _fields(center_point_box=INT),
    "PReLUFusion": _fields(channel_shared=FLAG),
    "PadFusion": _fields(paddings=_rows, padding_mode=_words("CONSTANT REFLECT SYMMETRIC"), constant_value=REAL),
    "PartialFusion": _fields(sub_graph_index=INT),
    "PowFusion": _fields(scale=_real(1), shift=REAL),
    "QuantDTypeCast": _fields(src_t=INT, dst_t=INT, axis=INT),
    "ROIPooling": _fields(pooled_h=INT, pooled_w=INT, scale=REAL),
    "Range": _fields(d_type=INT, start=INT, limit=INT, delta=_int(1)),
    "ReduceFusion": _fields(keep_dims=FLAG, mode=REDUCE_MODE, reduce_to_end=FLAG, coeff=REAL),
    "Resize": _fields(
        format=FORMAT,
        method=RESIZE_METHOD,
        new_height=INT,
        new_width=INT,
        preserve_aspect_ratio=FLAG,
        coordinate_transform_mode=_words("ASYMMETRIC ALIGN_CORNERS HALF_PIXEL"),
        cubic_coeff=REAL,
        exclude_outside=INT,
        extrapolation_value=REAL,
        nearest_mode=_words("NORMAL ROUND_HALF_DOWN ROUND_HALF_UP FLOOR CEIL"),
    ),
    "ReverseSequence": _fields(seq_dim=INT, batch_dim=INT),
    "ReverseV2 Softmax Squeeze Unsqueeze": _fields(axis=INTS),
    "Rfft": _fields(fft_length=INT),
    "SGD": _fields(nesterov=FLAG, dampening=REAL, weight_decay=REAL),
    "ScaleFusion": _fields(axis=INT, activation_type=ACTIVATION),
    "SliceFusion": _fields(axes=INTS),
    "SpaceToBatch": _fields(block_size=INTS, paddings=_rows),
    "SpaceToBatchND": _fields(block_shape=INTS, paddings=_rows),
    "SpaceToDepth": _fields(block_size=INT, format=FORMAT),
    "Splice": _fields(context=INTS, forward_indexes=INTS, output_dim=INT),
    "Split": _fields(output_num=INT, size_splits=INTS, axis=INT),
    "StridedSlice": _fields(begin_mask=INT, end_mask=INT, ellipsis_mask=INT, new_axis_mask=INT, shrink_axis_mask=INT),
    "TensorListFromTensor TensorListReserve": _fields(element_dtype=INT, shape_type=INT),
    "TensorListGetItem TensorListSetItem": _fields(element_dtype=INT),
    "TensorListStack": _fields(num_elements=INT, element_dtype=INT),
    "TileFusion": _fields(dims=INTS),
    "TopKFusion": _fields(sorted=ON, axis=INT, largest=INT),
}

FIELDS = {name: fields for names, fields in _SHARED.items() for name in names.split()}
