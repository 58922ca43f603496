"""What PyTorch's functions do in terms of the runtime's primitives, so that a module compares with a file."""

from collections.abc import Mapping
from typing import Any

from runtime.primitives.core import Kind
from runtime.primitives.elementwise import BINARY, UNARY
from runtime.record import NO_WORK, Work

# Each row has the kinds, the primitives, and the functions that come to those.
_E, _P, _R = Kind.ELEMENTWISE, Kind.PRODUCT, Kind.REDUCE
_ROWS: list[tuple[set[Kind], str, str]] = [
    ({_P}, "conv", "conv1d conv2d conv3d convolution"),
    ({_P}, "conv_transpose", "conv_transpose1d conv_transpose2d conv_transpose3d"),
    ({_P}, "matmul", "linear matmul rmatmul mm bmm mv dot tensordot bilinear"),
    ({_P, _E}, "matmul add", "addmm baddbmm"),
    ({_P}, "einsum", "einsum"),
    ({_P, _R, _E}, "matmul softmax mul", "scaled_dot_product_attention multi_head_attention_forward"),
    ({_E}, "batch_norm", "batch_norm"),
    ({_R, _E}, "standardize mul add", "layer_norm group_norm instance_norm rms_norm"),
    ({_R, _E}, "reduce_l2 div", "normalize"),
    ({_R}, "local_response", "local_response_norm"),
    ({_R}, "softmax", "softmax log_softmax"),
    ({_R}, "max_pool", "max_pool1d max_pool2d max_pool3d adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d"),
    ({_R}, "average_pool", "avg_pool1d avg_pool2d avg_pool3d"),
    ({_R}, "reduce_mean", "mean adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d var std var_mean"),
    ({_R}, "reduce_sum", "sum"),
    ({_R}, "reduce_prod", "prod"),
    ({_R}, "reduce_max", "max amax any"),
    ({_R}, "reduce_min", "min amin all"),
    ({_R}, "reduce_l2", "norm linalg_norm linalg_vector_norm"),
    ({_R}, "reduce_log_sum_exp", "logsumexp"),
    ({_R}, "cumulative", "cumsum cumprod"),
    ({_R}, "fold", "fold"),
    ({Kind.RESIZE}, "resize", "interpolate upsample upsample_nearest2d upsample_bilinear2d"),
    ({Kind.RESIZE}, "grid_sample", "grid_sample"),
    ({Kind.GATHER}, "gather", "embedding index_select index take"),
    ({Kind.GATHER}, "gather_elements", "gather take_along_dim"),
    ({Kind.SCATTER}, "scatter_nd", "setitem index_put write_through_view masked_scatter"),
    ({Kind.SCATTER}, "scatter_elements", "scatter scatter_add scatter_reduce index_add index_copy"),
    ({Kind.SCATTER}, "one_hot", "one_hot"),
    ({Kind.CHOOSE}, "arg_extreme", "argmax argmin"),
    ({Kind.CHOOSE, Kind.GATHER}, "top_k gather_elements", "topk sort argsort"),
    ({Kind.CHOOSE}, "nonzero", "nonzero"),
    ({Kind.RECURRENT}, "lstm", "lstm lstm_cell"),
    ({Kind.RECURRENT}, "gru", "gru gru_cell"),
    ({Kind.RECURRENT}, "rnn", "rnn_tanh rnn_relu"),
    ({Kind.RANDOM}, "normal", "randn randn_like normal"),
    ({Kind.RANDOM}, "uniform", "rand rand_like uniform bernoulli multinomial randint"),
    ({Kind.CREATE}, "full", "zeros ones full empty fill zero"),
    ({Kind.CREATE}, "arange", "arange linspace"),
    ({_E}, "clip", "clamp clip clamp_min clamp_max hardtanh"),
    ({_E}, "select", "where masked_fill tril triu nan_to_num"),
    ({_E}, "sigmoid mul", "glu"),
    *(({_E}, name, name) for name in (*UNARY, *BINARY) if name not in ("max", "min")),
]
_OTHER_NAMES = {  # of the elementwise primitives
    "add": "radd iadd",
    "sub": "rsub isub subtract",
    "mul": "rmul imul multiply",
    "div": "truediv rtruediv itruediv rdiv true_divide divide",
    "pow": "rpow ipow",
    "floor_div": "floordiv floor_divide",
    "floor_mod": "mod remainder",
    "trunc_mod": "fmod",
    "max": "maximum",
    "min": "minimum",
    "round_even": "round",
    "equal": "eq",
    "not_equal": "ne",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "not": "invert logical_not",
    "and": "logical_and",
    "or": "logical_or",
    "elu": "selu",
    "threshold_relu": "threshold",
    "hard_sigmoid": "hardsigmoid",
    "hard_swish": "hardswish",
}
_ROWS += [({_E}, primitive, names) for primitive, names in _OTHER_NAMES.items()]
_MOVES = """
    view view_as reshape reshape_as flatten unflatten ravel squeeze unsqueeze permute transpose t T mT movedim moveaxis
    swapaxes contiguous clone detach data copy expand expand_as broadcast_to repeat repeat_interleave tile cat concat
    concatenate stack hstack vstack split split_with_sizes tensor_split chunk unbind narrow select getitem flip roll pad
    pixel_shuffle pixel_unshuffle channel_shuffle unfold meshgrid to type type_as float double half bfloat16 int long
    bool cpu cuda tensor as_tensor dropout dropout1d dropout2d dropout3d
"""
_WORK = {
    name: Work(frozenset(kinds), frozenset(used.split())) for kinds, used, names in _ROWS for name in names.split()
}
_WORK |= dict.fromkeys(_MOVES.split(), NO_WORK)
_TAKE_ONLY_FIRST = ("to", "type_as", "view_as", "reshape_as", "expand_as")  # Other operands lend a shape or a type.


def work_of(function: str, arguments: Mapping[str, Any], operands: int) -> Work:
    name = function.strip("_")
    if name == "getitem" and operands > 1:
        name = "index"
    elif name in ("max", "min") and operands > 1:
        name += "imum"
    elif name == "linear" and operands > 2:
        name = "addmm"
    elif name == "gelu" and arguments.get("approximate") == "tanh":
        name = "gelu_tanh"
    elif name.startswith("dropout") and arguments.get("training") and arguments.get("p"):
        name = "bernoulli"
    return _WORK.get(name) or _WORK.get(name.removeprefix("new_").removesuffix("_like"), Work(frozenset({Kind.OTHER})))


def operands_read(function: str, count: int) -> slice:
    """The operands whose contents a call reads, and not just their shapes or types."""
    if function.startswith("new_") or function.endswith("_like") or function in ("zero_", "fill_"):
        return slice(0)
    return slice(1, count) if function == "copy_" else slice(1 if function in _TAKE_ONLY_FIRST else count)
