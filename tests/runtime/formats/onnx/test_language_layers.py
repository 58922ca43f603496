"""The ops of hybrid, multimodal and mixture-of-experts language models, against onnxruntime."""

import numpy as np
import pytest

from tests.oracles.onnx import assert_op_matches_onnxruntime, noise
from tests.runtime.formats.onnx.test_microsoft import codes

SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
FILTERS = [noise(4, 1, 3), noise(4)]


def linear_attention(queries, keys, values):
    arrays = [noise(2, 3, queries * 4), noise(2, 3, keys * 4) / 2, noise(2, 3, values * 5), noise(2, values, 4, 5)]
    rates = abs(noise(2, 3, values)) / 2
    return "LinearAttention", [*arrays, -rates, rates], 2, {"q_num_heads": queries, "kv_num_heads": values}


def multimodal_rotary(layout):
    arrays = [noise(2, 3, 32), np.int64(codes(3, 2, 3) % 9), noise(9, 8), noise(9, 8, seed=1)]
    return (
        "MRotaryEmbedding",
        arrays,
        1,
        {"mrope_section": [4, 2, 2], "mrope_layout": layout, "scale": 0.5, "num_heads": 2},
    )


def experts(normalize=0, **attributes):
    width = 32 if "swiglu_fusion" in attributes else 16
    arrays = [noise(5, 8), noise(5, 4), noise(4, width, 8), noise(4, width), noise(4, 8, 16), noise(4, 8)]
    return "MoE", arrays, 1, {"k": 2, "normalize_routing_weights": normalize, **attributes}


def quantized_experts(bits=4, block=0, level=0, zero_points=False, weighted=False):
    layers, offsets = [], []
    for rows in (128, 64):
        shape = (4, rows, 64 // block) if block else (4, rows)
        layers += [codes(4, rows, 8 * bits), abs(noise(*shape)) / 2**bits / 3, noise(4, rows)]
        offsets.append(codes(*shape[:-1], -(-shape[-1] * bits // 8)) if zero_points else None)
    arrays = [noise(5, 64), noise(5, 4), *layers, None, None, None, *offsets, None]
    attributes = {"k": 2, "normalize_routing_weights": 1, "expert_weight_bits": bits, "accuracy_level": level}
    attributes |= {"block_size": block} if block else {}
    return [*arrays, abs(noise(5, 4, seed=2)) if weighted else None], attributes | SWIGLU


CASES = [
    ("CausalConvWithState", [noise(2, 4, 5), *FILTERS, noise(2, 4, 2)], 2, {"activation": "silu"}),
    ("CausalConvWithState", [noise(2, 5, 4), *FILTERS, noise(2, 4, 4)], 2, {"channels_last": 1, "dilation": 2}),
    *(linear_attention(*heads) for heads in [(4, 2, 2), (2, 2, 4), (2, 1, 2)]),
    ("LinearAttentionGate", [noise(2, 3, 4), noise(4), noise(4, seed=1), noise(2, 3, 4, seed=1)], 2, {}),
    ("GatedRMSNorm", [noise(2, 3, 8), noise(4), noise(2, 3, 8, seed=1)], 1, {}),
    ("GatedAdd", [noise(2, 3, 8), noise(2, 3, 8, seed=1), noise(2, 3, 1)], 1, {}),
    *map(multimodal_rotary, (0, 1)),
    *(experts(activation_type=kind) for kind in ("relu", "gelu", "silu", "identity")),
    experts(1, **SWIGLU, swiglu_limit=1.0, activation_alpha=1.7, activation_beta=1.0),
]


@pytest.mark.parametrize(("kind", "arrays", "outputs", "attributes"), CASES, ids=[case[0] for case in CASES])
def test_op(kind, arrays, outputs, attributes):
    assert_op_matches_onnxruntime(f"com.microsoft.{kind}", arrays, outputs, **attributes)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(("block", "level"), [(0, 0), (0, 4), (16, 0), (32, 0), (32, 4), (64, 0)])
@pytest.mark.parametrize("extra", [False, True])
def test_quantised_experts(bits, block, level, extra):
    arrays, attributes = quantized_experts(bits, block, level, zero_points=extra, weighted=extra)
    tolerance = 0.03 if bits == 2 and block else 1e-4  # there onnxruntime approximates the products with a table
    assert_op_matches_onnxruntime("com.microsoft.QMoE", arrays, tolerance=tolerance, **attributes)
