"""Mixtures of experts, in the domain com.microsoft. A router sends each token through `k` small networks."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from runtime.errors import Unsupported
from runtime.formats.onnx.ops.microsoft_weights import INT8_ACTIVATIONS, rounded_to_int8
from runtime.formats.onnx.ops.table import OPS
from runtime.formats.options import option
from runtime.model import Node
from runtime.primitives import move
from runtime.primitives.bits import split_bytes
from runtime.primitives.elementwise import add, cast, clip, div, mul, sub, unary
from runtime.primitives.index import gather, gather_elements
from runtime.primitives.matmul import matmul
from runtime.primitives.normalize import affine, softmax
from runtime.primitives.reduce import reduce
from runtime.primitives.sort import top_k
from runtime.value import Value

# The attributes that `_mixture` and `_activated` read from the node.
_SHARED: tuple[str, ...] = ("activation_alpha", "activation_beta", "activation_type", "k", "normalize_routing_weights")
_SHARED += ("swiglu_fusion", "swiglu_limit", "swiglu_limit_after_activation", "use_sparse_mixer")
_AT_ONCE = 8  # pairs of a token and an expert, each of which needs a copy of that expert's weights

Layer: TypeAlias = Callable[[Value, Value], Value]  # from rows, and the expert for each, to rows


@OPS.op("com.microsoft.MoE", reading=_SHARED)
def mixture_of_experts(
    x: Value,
    logits: Value,
    first: Value,
    first_bias: Value | None,
    second: Value,
    second_bias: Value | None = None,
    *,
    node: Node,
) -> Value:
    layers = (
        partial(_layer, partial(gather, weight), bias) for weight, bias in ((first, first_bias), (second, second_bias))
    )
    return _mixture(node, x, logits, None, *layers)


@OPS.op("com.microsoft.QMoE", reading=_SHARED, ignoring=("fc3_expert_weight_bits",))  # a third layer is refused
def quantized_mixture_of_experts(
    x: Value,
    logits: Value,
    first: Value,
    first_scales: Value,
    first_bias: Value | None,
    second: Value,
    second_scales: Value,
    second_bias: Value | None = None,
    third: Value | None = None,
    third_scales: Value | None = None,
    third_bias: Value | None = None,
    first_zero: Value | None = None,
    second_zero: Value | None = None,
    third_zero: Value | None = None,
    router_weights: Value | None = None,
    *,
    node: Node,
    accuracy_level: int = 0,
    block_size: int = 0,
    expert_weight_bits: int = 4,
    fc1_expert_weight_bits: int = 0,
    fc2_expert_weight_bits: int = 0,
    quant_type: str = "int",
    weights_prepacked: int = -1,
) -> Value:
    if third or third_scales or third_bias or third_zero:
        raise Unsupported("opscope does not support a third layer in an expert")
    if weights_prepacked == 1:
        raise Unsupported("its weights are rearranged for one GPU kernel; export it for the CPU")
    option("quant_type", quant_type, {"int": None})

    def layer(codes: Value, scales: Value, zero_points: Value | None, bias: Value | None, bits: int) -> Layer:
        exact = partial(_layer, partial(_dequantized, codes, scales, zero_points, bits), bias)
        if block_size and (bits == 8 or (bits == 4 and accuracy_level == INT8_ACTIVATIONS)):  # as on the CPU
            return lambda rows, experts: exact(rounded_to_int8(rows, block_size), experts)
        return exact

    return _mixture(
        node,
        x,
        logits,
        router_weights,
        layer(first, first_scales, first_zero, first_bias, fc1_expert_weight_bits or expert_weight_bits),
        layer(second, second_scales, second_zero, second_bias, fc2_expert_weight_bits or expert_weight_bits),
    )


def _dequantized(packed: Value, scales: Value, zero_points: Value | None, bits: int, experts: Value) -> Value:
    """There is a scale for each row, or for each block of a row."""
    codes, steps = cast(split_bytes(gather(packed, experts), bits), np.float32), gather(scales, experts)
    offsets: Value | int = 1 << bits - 1
    if zero_points:
        offsets = move.unsqueeze(
            move.slice_axis(split_bytes(gather(zero_points, experts), bits), -1, 0, steps.shape[-1]), [-1]
        )
    blocks = move.reshape(codes, (*steps.shape, -1))
    return move.reshape(mul(sub(blocks, offsets), move.unsqueeze(steps, [-1])), codes.shape)


def _layer(weights_of: Callable[[Value], Value], bias: Value | None, rows: Value, experts: Value) -> Value:
    products = matmul(move.unsqueeze(rows, [1]), cast(weights_of(experts), np.float32), transpose_b=True)
    return affine(move.squeeze(products, [1]), None, bias and gather(bias, experts))


def _mixture(node: Node, x: Value, logits: Value, router_weights: Value | None, first: Layer, second: Layer) -> Value:
    attrs = node.op.attrs
    option("use_sparse_mixer", attrs.get("use_sparse_mixer", 0), {0: None})
    tokens, k = move.reshape(cast(x, np.float32), (-1, 1, x.shape[-1])), attrs.get("k", 1)
    _, experts = top_k(logits, k, 1, np.int64)
    shares = gather_elements(
        cast(router_weights, np.float32) if router_weights else softmax(cast(logits, np.float32), 1), experts, 1
    )
    if attrs.get("normalize_routing_weights"):
        shares = div(shares, reduce("sum", shares, [1], keep=True))
    rows = move.flatten(move.broadcast_to(tokens, (1, k, 1)), 2)
    batches = zip(move.chunks(rows, 0, _AT_ONCE), move.chunks(move.reshape(experts, [-1]), 0, _AT_ONCE), strict=True)
    results = move.concat([second(_activated(node, first(part, chosen)), chosen) for part, chosen in batches], 0)
    weighted = mul(move.reshape(results, (*shares.shape, -1)), move.unsqueeze(shares, [2]))
    return cast(move.reshape(reduce("sum", weighted, [1]), x.shape), x.dtype)


def _activated(node: Node, x: Value) -> Value:
    attrs = node.op.attrs
    kind = attrs.get("activation_type", "relu")
    if kind == "identity":
        return x
    if kind != "swiglu":
        return unary(option("activation_type", kind, {"relu": "relu", "gelu": "gelu_tanh", "silu": "silu"}), x)
    option("swiglu_limit_after_activation", attrs.get("swiglu_limit_after_activation", 0), {0: None})
    if option("swiglu_fusion", attrs.get("swiglu_fusion", 0), {1: True, 2: False}):
        gate, linear = (move.slice_axis(x, -1, start, None, 2) for start in (0, 1))
    else:
        gate, linear = move.split_evenly(x, -1, 2)
    limit = attrs.get("swiglu_limit", math.inf)
    gated = unary("silu", clip(gate, None, limit), alpha=attrs.get("activation_alpha", 1.0))
    return mul(gated, add(clip(linear, -limit, limit), attrs.get("activation_beta", 0.0)))
