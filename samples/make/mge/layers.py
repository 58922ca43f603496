"""Convolutions, pooling, normalisation, recurrence and attention."""

from __future__ import annotations

from typing import Any

import megengine as mge
import megengine.functional as F
import megengine.module as M
from megengine.core.tensor import dtype

from .case import Outputs, RandomInputs, Tensor, case, floats, named, op

POOLS = ("max", "average", "average_count_exclude_padding")


def window(rng: RandomInputs, count: int = 2) -> dict[str, Any]:
    return {"stride": rng.sizes(1, 2, count), "padding": rng.sizes(0, 1, count), "dilation": rng.sizes(1, 2, count)}


@case("v1")
def convolutions(rng: RandomInputs) -> Outputs:
    x, small = rng.image(4, 5, 6), rng.image(4, 3, 3)
    volume = rng.input(rng.floats(1, 2, *rng.sizes(3, 4, 3)))
    yield "dense", F.conv2d(x, rng.weight(2, 4, *rng.sizes(1, 3)), rng.weight(1, 2, 1, 1), **window(rng))
    yield "grouped", F.conv2d(x, rng.weight(2, 3, 2, 3, 2), groups=2, **window(rng))
    yield "depthwise", F.conv2d(x, rng.weight(4, 1, 1, 3, 3), groups=4, **window(rng))
    yield "flipped", op("Convolution", x, rng.weight(2, 4, 3, 2), mode="convolution")
    yield "conv1d", F.conv1d(x.reshape(1, 4, -1), rng.weight(2, 4, 3), stride=2, padding=1, dilation=2)
    last = x.transpose(0, 2, 3, 1)
    yield "nhwc", op("Convolution", last, rng.weight(2, 3, 2, 4), format="NHWC", stride_h=2)
    yield "nhwc_grouped", op("Convolution", last, rng.weight(2, 1, 3, 3, 2), format="NHWC", sparse="group")
    yield "transposed", F.conv_transpose2d(small, rng.weight(4, 2, 3, 2), **window(rng))
    yield "transposed_grouped", F.conv_transpose2d(small, rng.weight(2, 2, 1, 2, 3), groups=2, **window(rng))
    yield "output_padding", F.conv_transpose2d(small, rng.weight(4, 1, 3, 3), None, (2, 2), (1, 1), (1, 0), (1, 1))
    yield "conv3d", F.conv3d(volume, rng.weight(2, 2, 2, 1, 2), **window(rng, 3))
    yield "conv3d_grouped", F.conv3d(volume, rng.weight(2, 1, 1, 2, 2, 2), groups=2)
    yield "transposed3d", F.conv_transpose3d(volume, rng.weight(2, 1, 2, 1, 2), stride=(1, 2, 1), padding=(1, 0, 0))
    offsets, mask = rng.weight(1, 16, 2, 4, low=-2, high=2), rng.weight(1, 8, 2, 4)
    yield "deformable", F.deformable_conv2d(small, rng.weight(2, 4, 2, 2), offsets, mask, None, (2, 1), 1, (2, 1))
    yield "local", F.local_conv2d(small, rng.weight(2, 2, 2, 2, 2, 2, 1))
    patches = F.sliding_window(small, (2, 2), (1, 0), (2, 1), (1, 2))
    yield "windows", patches
    yield "windows_summed", F.sliding_window_transpose(patches, (3, 3), (2, 2), (1, 0), (2, 1), (1, 2))
    for multiply in (False, True):
        options = {"stride1": rng.size(1, 2), "stride2": rng.size(1, 2), "is_multiply": multiply}
        yield f"correlation_{multiply}", F.vision.correlation(x, x * x, 3 if multiply else 1, 2, pad_size=1, **options)
    for mode in POOLS:
        yield mode, op("Pooling", x, mode=mode, pad_h=1, stride_w=rng.size(1, 3), window_h=3, window_w=rng.size(2, 3))
    yield "pool_nhwc", op("Pooling", last, mode="average", format="NHWC")
    yield "adaptive_max", F.adaptive_max_pool2d(x, rng.sizes(1, 4))
    yield "adaptive_average", F.adaptive_avg_pool2d(x, rng.sizes(2, 4))


def packable(rng: RandomInputs, lanes: int) -> Outputs:
    """Each kind of filter that the layout passes rearrange in a way of its own."""

    def layer(x: Tensor, *shape: int, **options: Any) -> Tensor:
        groups = shape[0] if len(shape) == 5 else 1
        bias = rng.weight(1, groups * shape[-4], 1, 1)
        return F.conv2d(x, rng.weight(*shape) * 0.4, bias, groups=groups, **options)

    first = F.relu(layer(rng.image(3, 7, 9, batch=2), lanes, 3, 3, 3, stride=2, padding=1))
    dense = F.hswish(layer(first, 2 * lanes, lanes, 1, 1))
    depthwise = F.sigmoid(layer(dense, 2 * lanes, 1, 1, 3, 3, padding=1))
    grouped = F.relu(layer(depthwise, 2, lanes, lanes, 1, 1) + dense)
    yield "pooled", F.max_pool2d(F.concat([grouped, first], 1), 3, 2)
    yield "resized", F.vision.interpolate(first, (2, 3))
    yield "averaged", F.adaptive_avg_pool2d(grouped, 1)


@case("fused", "nchw44")
def four_lanes(rng: RandomInputs) -> Outputs:
    return packable(rng, 4)


@case("nchw88")
def eight_lanes(rng: RandomInputs) -> Outputs:
    return packable(rng, 8)


@case("half")
def half_floats(rng: RandomInputs) -> Outputs:
    """The engine's x86 kernels give noise for the pooled output in float16; its reference kernels do not."""
    return (output for output in packable(rng, 2) if output[0] != "pooled")


def quantized_layer(rng: RandomInputs, x: Tensor, activation: str, *shape: int, **options: Any) -> Tensor:
    groups, scale = shape[0] if len(shape) == 5 else 1, dtype.get_scale(x.dtype)
    weight = rng.weight(*shape).astype(dtype.qint8(0.009))
    bias = rng.weight(1, groups * shape[-4], 1, 1).astype(dtype.qint32(scale * 0.009))
    result = dtype.qint8(float(rng.floats(1, low=0.03, high=0.05)))
    return F.quantized.conv_bias_activation(
        x, weight, bias, result, groups=groups, nonlinear_mode=activation, **options
    )


@case("v2", "nchw4", "nchw44", "nchw44_dot")
def int8(rng: RandomInputs) -> Outputs:
    """Every layer reads the input, so that no rounding is passed on."""
    x, plain = (rng.image(channels).astype(dtype.qint8(0.008)) for channels in (8, 3))
    yield "first", quantized_layer(rng, plain, "relu", 4, 3, 3, 3, stride=2)
    yield "dense", quantized_layer(rng, x, "h_swish", 4, 8, 3, 3, stride=2, padding=1)
    yield "grouped", quantized_layer(rng, x, "identity", 2, 4, 4, 2, 2, stride=2)


@case("v1")
def quantized_layers(rng: RandomInputs) -> Outputs:
    x = rng.image(4)
    signed, unsigned = x.astype(dtype.qint8(0.008)), x.astype(dtype.quint8(0.009, 117))
    yield "depthwise", quantized_layer(rng, signed, "relu", 4, 1, 1, 3, 3, padding=1)
    weight, bias = rng.weight(2, 4, 3, 3).astype(dtype.quint8(0.01, 131)), rng.weight(1, 2, 1, 1)
    bias = bias.astype(dtype.qint32(0.009 * 0.01))
    yield "asymmetric", F.quantized.conv_bias_activation(unsigned, weight, bias, dtype.quint8(0.06, 99), padding=1)
    # In NCHW4, since the engine's optimised NCHW kernels leave z out.
    packed = rng.input(rng.floats(1, 1, 2, 3, 4)).astype(dtype.qint8(0.008))
    weight = rng.weight(4, 1, 1, 1, 4).astype(dtype.qint8(0.009))
    bias = rng.weight(1, 1, 1, 1, 4).astype(dtype.qint32(0.008 * 0.009))
    options = {"nonlineMode": "relu", "format": "NCHW4", "dtype": dtype.qint8(0.03)}
    yield "residual", op("ConvBias", packed, weight, bias, packed, **options)
    pair = rng.input(rng.floats(2, 1, 2, 2, 4)).astype(dtype.qint8(0.008))
    weight = rng.weight(2, 4, 1, 2, 1, 4).astype(dtype.qint8(0.009))
    yield "own_filters", op("BatchConvBias", pair, weight, bias, **options)
    weight = rng.weight(4, 2, 2, 2).astype(dtype.qint8(0.009))
    yield "transposed", op("ConvolutionBackwardData", weight, signed, stride_h=2, dtype=dtype.qint8(0.03))
    yield "matmul", F.matmul(signed.reshape(-1, 4), weight.reshape(4, 8)).astype("float32")
    for name, image in (("signed", signed), ("unsigned", unsigned)):
        for mode in POOLS:
            yield f"{name}_{mode}", op("Pooling", image, mode=mode, pad_h=1, window_h=3)
        yield f"{name}_resized", op("Resize", image, mge.tensor([3, 4], dtype="int32"), imode="linear", format="NCHW")


@case("v1")
def normalizations(rng: RandomInputs) -> Outputs:
    x = rng.image(4, 2, 3, batch=2)
    area = tuple(x.numpy().shape[2:])
    scale, bias, mean, variance = (rng.weight(1, 4, 1, 1, low=0.2) for _ in range(4))
    yield "batch", F.batch_norm(x, mean, variance, scale, bias, eps=0.01)
    names = ("layer", "layer_mean", "layer_rstd")
    size = area[0] * area[1]
    weights = rng.weight(*area), rng.weight(*area)
    yield from named(names, op("LayerNorm", x, *weights, eps=0.01, normalized_dim=2, normalized_size=size))
    yield "layer_plain", F.layer_norm(x, area[1:], False)
    names = ("group", "group_mean", "group_rstd")
    yield from named(names, op("GroupNorm", x, scale.reshape(4), bias.reshape(4), group=2, eps=0.01))
    yield "instance", rng.module(M.InstanceNorm(4))(x)
    yield "general", F.general_norm(x, 1, True, scale.reshape(4), bias.reshape(4))
    yield "lrn", F.local_response_norm(x, 3, 1.5, 0.3, 0.7)
    yield "l2", F.normalize(x, axis=1)


@case("v1")
def sequences(rng: RandomInputs) -> Outputs:
    x = rng.input(rng.floats(rng.size(2, 4), 2, 4))
    width = rng.size(2, 3)
    hidden, cell = rng.weight(2, width), rng.weight(2, width)
    yield "rnn_cell", rng.module(M.RNNCell(4, width, nonlinearity="relu"))(x[0], hidden)
    weights = [rng.weight(4 * width, size) for size in (4, width)]
    biases = [rng.weight(1, 4 * width) for _ in range(2)]
    results = op("LSTMCell", x[0], weights[0], biases[0], hidden, weights[1], biases[1], cell)
    yield from named(("cell_h", "cell_c", "cell_gates"), results)
    yield from named(("rnn", "rnn_h"), rng.module(M.RNN(4, width, 2, bidirectional=True))(x))
    yield "rnn_relu", rng.module(M.RNN(4, width, nonlinearity="relu", bias=False))(x)[0]
    start = rng.weight(4, 2, width), rng.weight(4, 2, width)
    output, last = rng.module(M.LSTM(4, width, 2, bidirectional=True))(x, start)
    yield from named(("lstm", "lstm_h", "lstm_c"), (output, *last))
    yield "lstm_batch_first", rng.module(M.LSTM(4, width, batch_first=True))(x)[0]
    yield "matmul", F.matmul(rng.weight(4, 3), x[0], transpose_a=True, transpose_b=True)
    yield "batched", F.matmul(x, x, transpose_a=True)
    yield "inverse", F.matinv(rng.input(rng.floats(2, 3, 3) + floats([[0, 4, 0], [4, 0, 0], [0, 0, 4]])))
    yield "dot", F.dot(x[0, 0], x[1, 1])


@case("v1")
def attention(rng: RandomInputs) -> Outputs:
    x = rng.input(rng.floats(2, rng.size(2, 4), 4))
    keys, values = (rng.input(rng.floats(2, 3, width)) for width in (5, 3))
    yield "masked", rng.module(M.MultiHeadAttention(4, 2))(x, x, x, attn_mask=x[0, :, :1] * x[1, :, 0])[0]
    crossed = rng.module(M.MultiHeadAttention(4, 2, kdim=5, vdim=3, bias=False))(x, keys, values, need_weights=True)
    yield from named(("crossed", "crossed_weights"), crossed)
    yield "one_head", rng.module(M.MultiHeadAttention(4, 1))(x, x, x)[0]
    sizes = {"qproj_size": 0, "kproj_size": 0, "vproj_size": 0, "oproj_size": 3, "training": False}
    yield "unprojected", F.multi_head_attention(x, x, x, 4, 2, 0, 0, rng.weight(24), **sizes)[0]
