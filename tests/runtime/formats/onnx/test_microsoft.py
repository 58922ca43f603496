"""The com.microsoft ops, against onnxruntime, which defines them."""

import itertools

import numpy as np
import pytest

from tests.oracles.onnx import (
    assert_matches_onnxruntime,
    assert_op_matches_onnxruntime,
    make_model,
    node,
    noise,
    opened,
    run_onnxruntime,
    run_opscope,
)

X, IMAGE = noise(2, 3, 16), noise(1, 4, 5, 5)
SCALE, SHIFT, BIAS = (noise(16, seed=seed) for seed in range(3))
KEY, VALUE, PAST = noise(2, 3, 16, seed=1), noise(2, 3, 16, seed=2), noise(2, 2, 4, 8)
MASK, IDS = np.int32([[1, 1, 1], [1, 1, 0]]), np.int32([[1, 0, 2], [2, 2, 1]])
ANGLES = [np.cos(noise(9, 8)), np.sin(noise(9, 8))]
GROUPED = {"num_heads": 2, "kv_num_heads": 1}


def codes(*shape, seed=0):
    return (noise(*shape, seed=seed) * 20 + 64).clip(0, 127).astype(np.uint8)


def grid(scale, zero_point):
    return [np.float32(scale), np.uint8(zero_point)]


def quantized_lstm(ways, dtype, zero_point, rows):
    weights = [(codes(ways, depth, 12).astype(int) - 64 + zero_point).astype(dtype) for depth in (16, 3)]
    grid = [abs(noise(ways, *rows)) / 50, np.full((ways, *rows), zero_point, dtype)]
    return [X, *weights, noise(ways, 24), None, noise(ways, 3, 3), None, None, *grid, *grid]


A, B, OUT = [codes(1, 4, 5, 5), *grid(0.053, 60)], [codes(4, 1, 1), *grid(0.0217, 70)], grid(0.0411, 128)
WEIGHTS, COLUMNS = (noise(16, 5) * 20).astype(np.int8), abs(noise(5))
PROJECTION = [codes(2, 3, 16), (noise(16, 48) * 20).astype(np.int8), noise(48), A[1] / 2]
TABLES = [codes(3, 16), codes(5, 16), codes(2, 16), codes(16), codes(16, seed=1)]
CASES = [
    *(
        (
            "FusedGemm",
            [noise(2, 3), noise(3, 4)],
            1,
            {"activation": name, **{f"activation_{key}": 0.7 + len(key) / 9 for key in keys.split()}},
        )
        for name, keys in {
            "Elu": "alpha",
            "Selu": "alpha gamma",
            "HardSigmoid": "alpha beta",
            "ThresholdedRelu": "alpha",
            "ScaledTanh": "alpha beta",
            "ParametricSoftplus": "alpha beta",
        }.items()
    ),
    ("SkipLayerNormalization", [X, KEY, SCALE], 4, {}),
    ("SkipSimplifiedLayerNormalization", [X, KEY, SCALE], 4, {}),
    ("Attention", [X, noise(16, 48) / 4, noise(48), np.int32([3, 2, 1, 0])], 1, {"num_heads": 2}),
    ("MultiHeadAttention", [X, KEY, VALUE, None, MASK, noise(1, 2, 3, 3)], 3, {"num_heads": 2}),
    ("RotaryEmbedding", [noise(2, 3, 32), np.int64([4]), *ANGLES], 1, {"num_heads": 2, "rotary_embedding_dim": 8}),
    ("QAttention", [*PROJECTION, np.float32(0.02), MASK, A[2], np.int8(0)], 1, {"num_heads": 2}),
    (
        "QAttention",
        [*PROJECTION, abs(noise(48)) / 50, None, A[2], np.zeros(48, np.int8), noise(2, 2, 2, 4, 8)],
        2,
        {"num_heads": 2, "unidirectional": 1},
    ),
    ("QEmbedLayerNormalization", [IDS, MASK, *TABLES, MASK, *np.float32([1, 2, 3, 4, 5]) / 9, *codes(5)], 2, {}),
    ("QLinearConv", [*A, codes(3, 5, 2, 2), *B[1:], *grid(0.1, 128)], 1, {"channels_last": 1, "pads": [1, 0, 0, 1]}),
    ("NhwcMaxPool", A[:1], 1, {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": 1}),
    *(
        ("MatMulBnb4", [X, codes(40) * 3, noise(3)], 1, {"K": 16, "N": 5, "block_size": 32, "quant_type": kind})
        for kind in (0, 1)
    ),
    ("GatherBlockQuantized", [codes(3, 2, 16), IDS, noise(3, 2, 2)], 1, {"block_size": 16, "quantize_axis": 2}),
    ("FusedConv", [IMAGE, noise(2, 4, 3, 3), noise(2), noise(1, 2, 3, 3)], 1, {"activation": "Relu"}),
    ("FusedConv", [IMAGE, noise(2, 4, 3, 3)], 1, {"activation": "Clip", "activation_params": [-1.0, 6.0]}),
    ("FusedGemm", [noise(2, 3), noise(3, 4), noise(4)], 1, {"activation": "LeakyRelu", "activation_alpha": 0.3}),
    ("FusedMatMul", [X, KEY], 1, {"transB": 1, "alpha": 0.25}),
    ("FusedMatMul", [noise(3, 2, 4), noise(5, 2, 4)], 1, {"transBatchA": 1, "transBatchB": 1, "transB": 1}),
    ("Gelu", [X], 1, {}),
    ("BiasGelu", [X, BIAS], 1, {}),
    ("FastGelu", [X, BIAS], 1, {}),
    ("QuickGelu", [X], 1, {}),
    ("SkipLayerNormalization", [X, KEY, SCALE, SHIFT, BIAS], "y _ _ sum", {}),
    ("SkipSimplifiedLayerNormalization", [X, KEY, SCALE], "y _ _ sum", {"epsilon": 0.1}),
    ("EmbedLayerNormalization", [IDS, MASK, noise(3, 16), noise(5, 16), noise(2, 16), SCALE, SHIFT, MASK], 3, {}),
    ("Attention", [X, noise(16, 48) / 4, noise(48), MASK], 1, {"num_heads": 2}),
    ("Attention", [X, noise(16, 48) / 4, noise(48), np.int32([3, 1])], 1, {"num_heads": 2, "scale": 0.2}),
    (
        "Attention",
        [X, noise(16, 48) / 4, noise(48), None, noise(2, 2, 2, 4, 8)],
        2,
        {"num_heads": 2, "unidirectional": 1},
    ),
    ("MultiHeadAttention", [X, KEY, VALUE, noise(48), MASK, noise(1, 2, 3, 3)], 1, {"num_heads": 2}),
    ("MultiHeadAttention", [X, KEY, VALUE, None, None, None, PAST, -PAST], 3, {"num_heads": 2, "unidirectional": 1}),
    ("RotaryEmbedding", [noise(2, 3, 32), IDS.astype(np.int64), *ANGLES], 1, {"interleaved": 1}),
    ("RotaryEmbedding", [noise(2, 2, 3, 16), np.int64([4]), *ANGLES], 1, {}),
    (
        "GroupQueryAttention",
        [noise(2, 3, 32), KEY, VALUE, None, None, np.int32([2, 2]), np.int32(3), *ANGLES],
        3,
        {**GROUPED, "do_rotary": 1, "softcap": 2.0},
    ),
    (
        "GroupQueryAttention",
        [
            noise(1, 1, 64),
            None,
            None,
            noise(1, 1, 4, 16),
            noise(1, 1, 4, 16, seed=1),
            np.int32([4]),
            np.int32(5),
            *ANGLES,
        ],
        3,
        {**GROUPED, "do_rotary": 1, "local_window_size": 3},
    ),
    ("GatherBlockQuantized", [codes(3, 24), IDS, noise(3, 3)], 1, {"block_size": 16}),
    ("GatherBlockQuantized", [codes(3, 24), IDS, noise(3, 3), codes(3, 2)], 1, {"block_size": 16}),
    ("QLinearAdd", [*A, *B, *OUT], 1, {}),
    ("QLinearMul", [*A, *B, *OUT], 1, {}),
    ("QLinearSigmoid", [*A, *grid(1 / 256, 0)], 1, {}),
    ("QLinearLeakyRelu", [*A, *OUT], 1, {"alpha": 0.2}),
    ("QLinearGlobalAveragePool", [*A, *OUT], 1, {"channels_last": 1}),
    ("QLinearAveragePool", [*A, *OUT], 1, {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1], "strides": [2, 2]}),
    ("QLinearConcat", [np.array(OUT[0]), OUT[1], *A, A[0], *B[1:]], 1, {"axis": 1}),
    ("QLinearWhere", [IMAGE > 0, *A, *B, *OUT], 1, {}),
    (
        "QGemm",
        [codes(3, 16), *A[1:], WEIGHTS.T, COLUMNS / 99, np.zeros(5, np.int8), np.int32([900] * 5), *OUT],
        1,
        {"transB": 1},
    ),
    ("MatMulIntegerToFloat", [codes(3, 16), WEIGHTS, A[1], COLUMNS, A[2], None, noise(5)], 1, {}),
    ("DynamicQuantizeLSTM", quantized_lstm(1, np.uint8, 64, ()), 3, {"hidden_size": 3}),
    ("DynamicQuantizeLSTM", quantized_lstm(2, np.int8, 0, (12,)), 3, {"hidden_size": 3, "direction": "bidirectional"}),
    ("DynamicQuantizeMatMul", [X, WEIGHTS, COLUMNS], 1, {}),
    (
        "MatMulNBits",
        [noise(2, 40), codes(5, 3, 8), noise(15), codes(10)],
        1,
        {"K": 40, "N": 5, "block_size": 16, "bits": 4},
    ),
    (
        "MatMulNBits",
        [X, codes(5, 1, 8), noise(5), None, None, noise(5)],
        1,
        {"K": 16, "N": 5, "block_size": 16, "bits": 4},
    ),
]


@pytest.mark.parametrize(("kind", "arrays", "outputs", "attributes"), CASES, ids=[case[0] for case in CASES])
def test_op(kind, arrays, outputs, attributes):
    assert_op_matches_onnxruntime(f"com.microsoft.{kind}", arrays, outputs, **attributes)


def test_half_floats_are_added_in_float32_before_they_are_normalised():
    x = np.float16(abs(X) * 1e4 + 3e4).clip(max=6e4)
    for kind in ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"):
        assert_op_matches_onnxruntime(f"com.microsoft.{kind}", [x, x[::-1], np.float16(SCALE)], tolerance=2e-3)


def test_the_simplified_layer_normalization_gives_its_inverse_deviation():
    assert_op_matches_onnxruntime("SimplifiedLayerNormalization", [X, SCALE], 2)


@pytest.mark.parametrize("packing", ["query", "key"])
def test_packed_attention_inputs_mean_the_same_as_separate_ones(packing):
    parts = [each.reshape(2, 3, 2, 8) for each in (X, KEY, VALUE)]
    packed = {"q": np.stack(parts, 3)} if packing == "query" else {"q": X, "k": np.stack(parts[1:], 3)}
    models = [
        (make_model([node("com.microsoft.MultiHeadAttention", list(inputs), "y", num_heads=2)], inputs, "y"), inputs)
        for inputs in (packed, {"q": X, "k": KEY, "v": VALUE})
    ]
    got = run_opscope(opened(models[0][0]), packed)["y"].array
    np.testing.assert_allclose(got, run_onnxruntime(*models[1])["y"], atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("level", [0, 3, 4])
def test_accuracy_level_4_rounds_the_activations_where_onnxruntime_does(level, bits, dtype):
    for block, depth, extra in itertools.product([16, 32, 128, 256, 512], [256, 300], ["", "whole", "float", "groups"]):
        if (
            (extra in ("float", "groups") and bits != 4)
            or (extra == "groups" and depth % block)
            or (bits, block) == (2, 512)
        ):
            continue
        blocks = -(-depth // block)
        arrays = [dtype(noise(3, depth)), codes(5, blocks, block * bits // 8), dtype(noise(5, blocks) / 9)]
        arrays += {
            "": [],
            "whole": [codes(5, -(-blocks * bits // 8))],
            "float": [dtype(noise(5, blocks) + 8)],
            "groups": [None, np.arange(depth, dtype=np.int32) % blocks],
        }[extra]
        attributes = {"K": depth, "N": 5, "bits": bits, "block_size": block, "accuracy_level": level}
        tolerance = 2e-5 if dtype == np.float32 else 1e-3
        assert_op_matches_onnxruntime("com.microsoft.MatMulNBits", arrays, tolerance=tolerance, **attributes)


@pytest.mark.parametrize(("steps", "opset"), [(255, 13), (256, 13), (256, 11)])
def test_quantised_softmax(steps, opset):
    softmax = node("com.microsoft.QLinearSoftmax", "x xs xz ys yz", "y", opset=opset, axis=2)
    constants = dict(zip(["xs", "xz", "ys", "yz"], [*A[1:], *grid(1 / steps, 0)], strict=True))
    assert_matches_onnxruntime(make_model([softmax], {"x": A[0]}, "y", constants), {"x": A[0]})


def test_quantised_addition_rounds_halves_after_adding_the_zero_point():
    arrays = [A[0], *grid(0.25, 60), codes(4, 1, 5), *grid(0.25, 70), *grid(0.5, 127)]
    assert_op_matches_onnxruntime("com.microsoft.QLinearAdd", arrays)


def test_multi_head_attention_gives_its_scores():
    op = node("com.microsoft.MultiHeadAttention", "q k v _ mask", "y keys values scores", num_heads=2)
    inputs = {"q": X, "k": KEY, "v": VALUE, "mask": MASK}
    assert_matches_onnxruntime(make_model([op], inputs, {"scores": noise(2, 2, 3, 3)}), inputs, 1e-7)
