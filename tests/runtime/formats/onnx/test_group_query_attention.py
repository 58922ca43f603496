"""Every input and attribute of GroupQueryAttention, against onnxruntime."""

import numpy as np
import pytest

from tests.oracles.onnx import make_model, node, noise, opened, run_onnxruntime, run_opscope

SLOTS = "query key value past_key past_value last total cos sin ids bias sink key_scale value_scale"
SLOTS += " query_norm key_norm lengths"
ROTARY = {"cos": np.cos(noise(32, 8)), "sin": np.sin(noise(32, 8))}
STEPS = {"prompt": (2, 0, 4), "token": (2, 5, 1), "chunk": (1, 3, 4)}  # batch, past tokens, new tokens


def inputs_for(batch, past, tokens, capacity=None):
    cache = (batch, 2, past if capacity is None else capacity, 16)
    return {
        "query": noise(batch, tokens, 64),
        "key": noise(batch, tokens, 32),
        "value": noise(batch, tokens, 32, seed=1),
        "past_key": noise(*cache),
        "past_value": noise(*cache, seed=1),
        "last": np.full(batch, past + tokens - 1, np.int32),
        "total": np.array(past + tokens, np.int32),
    }


def model_for(inputs, **attributes):
    names = " ".join(name if name in inputs else "_" for name in SLOTS.split()).rstrip("_ ")
    outputs = "y keys values" + (" scores" if attributes.get("qk_output") else "")
    op = node("com.microsoft.GroupQueryAttention", names, outputs, num_heads=4, kv_num_heads=2, **attributes)
    return make_model([op], inputs, outputs)


def both(inputs, **attributes):
    model = model_for(inputs, **attributes)
    values = run_opscope(opened(model), inputs)
    return {name: (values[name].array, want) for name, want in run_onnxruntime(model, inputs).items()}


def assert_same(pairs):
    for got, want in pairs:
        np.testing.assert_allclose(got, want, atol=2e-5, strict=True)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(
    "attributes",
    [
        {"causal": 1, "qk_output": 0, "sliding_window_cache": 0, "k_quant_type": "NONE", "smooth_softmax": -1},
        {"causal": 0},
        {"smooth_softmax": 1, "softcap": 2.0},
        {"local_window_size": 2, "do_rotary": 1, "rotary_interleaved": 1},
        {"qk_output": 1, "softcap": 2.0},
        {"qk_output": 2, "local_window_size": 2},
    ],
    ids=str,
)
@pytest.mark.parametrize("extra", ["", "bias", "sink"])
def test_attributes(step, attributes, extra):
    inputs = inputs_for(*STEPS[step]) | ROTARY
    _, past, tokens = STEPS[step]
    inputs |= {"": {}, "bias": {"bias": noise(1, 4, tokens, past + tokens)}, "sink": {"sink": noise(4)}}[extra]
    assert_same(both(inputs, **attributes).values())


def test_entries_end_at_their_own_places_in_a_cache_with_room():
    inputs = inputs_for(2, 5, 1, capacity=9) | ROTARY | {"last": np.int32([5, 2])}
    assert_same(both(inputs, do_rotary=1).values())


def test_a_prompt_is_padded_on_the_right():
    pairs = both(inputs_for(2, 0, 4) | ROTARY | {"last": np.int32([3, 1])}, do_rotary=1)
    assert_same(pairs.values())


def test_a_layer_can_share_the_cache_of_another():
    inputs = inputs_for(1, 4, 1, capacity=5) | ROTARY | {"key": noise(1, 0, 32), "value": noise(1, 0, 32)}
    assert_same(both(inputs, do_rotary=1).values())


def test_a_padded_chunk_has_its_own_lengths():
    inputs = inputs_for(2, 4, 4, capacity=9) | ROTARY | {"last": np.int32([5, 3]), "lengths": np.int32([3, 1])}
    pairs = both(inputs, do_rotary=1)
    for entry, (end, length) in enumerate([(6, 3), (4, 1)]):  # the rest is unspecified
        assert_same([[each[entry, :length] for each in pairs["y"]], [each[entry, :, :end] for each in pairs["keys"]]])


@pytest.mark.parametrize(("past", "tokens", "resident"), [(0, 2, 2), (0, 7, 4), (5, 1, 3), (6, 1, 4), (7, 6, 4)])
def test_a_windowed_cache_drops_old_tokens(past, tokens, resident):
    inputs = inputs_for(1, past, tokens, capacity=5) | ROTARY | {"bias": noise(1, 1, tokens, past + tokens)}
    pairs = both(inputs, do_rotary=1, sliding_window_cache=1, local_window_size=3)
    assert_same([pairs["y"], *([each[:, :, :resident] for each in pairs[name]] for name in ("keys", "values"))])


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize(("mode", "shape"), [("PER_TENSOR", (1,)), ("PER_CHANNEL", (1, 2, 1, 16))])
def test_a_quantised_cache(step, bits, mode, shape):
    inputs = inputs_for(*STEPS[step])
    for name in ("key", "value"):
        integers = (inputs[f"past_{name}"] * 30).astype(np.int8)
        inputs[f"past_{name}"] = integers if bits == 8 else integers[..., :8].astype(np.uint8)
        inputs[f"{name}_scale"] = (abs(noise(*shape, seed=len(name))) + 3) / 2**bits
    assert_same(both(inputs, k_quant_type=mode, v_quant_type=mode, kv_cache_bit_width=bits).values())


def test_queries_and_keys_are_normalised_by_head_before_they_are_rotated():
    inputs, weights = inputs_for(1, 3, 2) | ROTARY, {"query_norm": noise(16), "key_norm": noise(16, seed=1)}
    model = model_for(inputs | weights, do_rotary=1, qk_norm_epsilon=0.1, k_norm_epsilon=0.5)
    got = run_opscope(opened(model), inputs | weights)["y"].array
    for name, epsilon in (("query", 0.1), ("key", 0.5)):
        heads = inputs[name].reshape(1, 2, -1, 16)
        unit = heads / np.sqrt(np.square(heads).mean(-1, keepdims=True) + epsilon)
        inputs[name] = (unit * weights[f"{name}_norm"]).reshape(1, 2, -1)
    assert_same([(got, both(inputs, do_rotary=1)["y"][1])])


def test_an_empty_windowed_cache_stands_for_one_of_the_window_size():
    attributes, inputs = {"sliding_window_cache": 1, "local_window_size": 3}, inputs_for(1, 0, 5)
    values = run_opscope(opened(model_for(inputs, **attributes)), inputs)
    assert_same((values[name].array, want) for name, (_, want) in both(inputs_for(1, 0, 5, 3), **attributes).items())
