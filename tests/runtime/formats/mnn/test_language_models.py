"""What MNN's exporter of language models writes: a cache inside Attention, dead ops and fused layers."""

import flatbuffers
import numpy as np
import pytest

from runtime.errors import RunError
from runtime.execute import Stepper
from runtime.graph.shapes import infer
from runtime.load import load
from runtime.value import Value
from tests.runtime.formats.mnn.nets import (
    Given,
    Net,
    assert_close,
    assert_matches,
    computed,
    engine_fixture,
    normal,
    op,
    packed,
    plain,
)

TOKENS = 7
QKV = normal(1, TOKENS, 4, 8), normal(1, TOKENS, 2, 8, seed=1), normal(1, TOKENS, 2, 8, seed=2)
CAUSAL = np.where(np.tri(TOKENS), 0, -1e9).astype(np.float32)
FILTERS = [(normal(6, 8, seed=seed), normal(6, seed=seed)) for seed in range(3)]
GAMMA, BETA = normal(8, seed=4), normal(8, seed=5)
NORM = {"axis": [-1], "epsilon": 0.5, "gamma": GAMMA.tolist(), "beta": BETA.tolist(), "useRMSNorm": True}


def attention(**attrs):
    return op("Attention", *map(Given, (*QKV, CAUSAL)), AttentionParam=attrs)


def with_dead_ops(broken):
    net = Net()
    x = net.tensor(plain(2, 3))
    net.names.append("never written")
    net.add("Sigmoid", net.add("TanH", "never written" if broken else x))
    net.add("UnaryOp", x, UnaryOp={"opType": "NEG"})
    return net


def unfused_linear(gated, norm):
    net = Net()
    x, sums = net.tensor(packed(3, 8, 1, 1)), []
    if norm:
        *sums, x = net.add(
            "LayerNorm", x, packed(3, 8, 1, 1, seed=1), outputs=2, default_format="NC4HW4", LayerNorm=NORM
        )
    common = {"inputCount": 8, "outputCount": 6}
    results = [
        net.add("Convolution", x, Convolution2D={"common": common, "weight": w.ravel().tolist(), "bias": b.tolist()})
        for w, b in FILTERS[: 2 if gated else 3]
    ]
    if gated:
        results = [net.add("BinaryOp", results[1], results[0], BinaryOp={"opType": "MUL_SILU"})]
    net.outputs = [*results, *sums]
    return net


def unfused_gated_norm():
    net = Net()
    rows = net.add("LayerNorm", packed(6, 8, 1, 1), default_format="NC4HW4", LayerNorm=NORM)
    tokens = net.add("Reshape", rows, Reshape={"dims": [2, 24, 1, 1], "dimType": "NCHW"})
    net.add("BinaryOp", tokens, packed(2, 24, 1, 1), BinaryOp={"opType": "MUL_SILU"})
    return net


FORMS = [(gated, norm) for gated in (False, True) for norm in (False, True)]
results = engine_fixture(
    {"cached": attention(), "uncached": attention(kv_cache=False), "gated norm": unfused_gated_norm()}
    | {"broken": with_dead_ops(True), "sound": with_dead_ops(False)}
    | {form: unfused_linear(*form) for form in FORMS}
)


def feed(model, start, stop, mask):
    return dict(zip(model.inputs, map(Value.of, (*(each[:, start:stop] for each in QKV), mask)), strict=True))


def step(model, inputs, variables):
    (only,) = Stepper(model, inputs, variables=variables).steps()
    return only.written[model.outputs[0]].array, only.state.variables


@pytest.mark.parametrize(
    "mask",
    [lambda a, b: CAUSAL[a:b, :b], lambda a, b: CAUSAL[a:b, a:b], lambda a, b: np.float32(0)],
    ids=["all tokens", "new tokens", "a lone zero"],
)
def test_a_prompt_and_decode_steps_give_the_engines_result_for_the_whole_sequence(results, mask):
    path, _, expected = results["cached"]
    model, variables, rows = load(path), {}, []
    for start, stop in [(0, 3), (3, 4), (4, 6), (6, 7)]:
        row, variables = step(model, feed(model, start, stop, mask(start, stop)), variables)
        rows.append(row)
    assert_close(np.concatenate(rows, 1), *expected.values())
    assert [each.shape for each in variables.values()] == [(1, TOKENS, 2, 8)] * 2


def test_without_kv_cache_there_is_no_state(results):
    assert not any(tensor.variable for tensor in load(results["uncached"][0]).tensors)


def test_shapes_are_inferred_for_a_decode_step(results):
    model = load(results["cached"][0])
    inference = infer(model, {i: each.without_data() for i, each in feed(model, 3, 4, CAUSAL[3:4, :4]).items()})
    assert inference[model.outputs[0]].value.shape == (1, 1, 32)


def test_a_mask_for_a_history_that_is_not_there_is_refused(results):
    model = load(results["cached"][0])
    with pytest.raises(RunError, match="4 columns for 0 cached and 1 new tokens"):
        step(model, feed(model, 3, 4, CAUSAL[3:4, :4]), {})


def test_a_broken_dead_op_does_not_stop_a_run(results):
    assert_matches(*results["broken"])
    model = load(results["broken"][0])
    assert [each.type for each in model.ops_of(1)] == ["TanH", "Sigmoid"]
    assert [note[:32] for note in model.notes] == ["No output depends on 2 of the op"]


def test_dead_ops_that_can_run_do(results):
    assert {"t2", "t3"} <= computed(*results["sound"][:2]).keys()


def serialized(builder, value):
    """A table is a dict by slot. This writes what the converter of MNN 3.6.1 cannot."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value.ravel())
    if isinstance(value, list):
        offsets = [serialized(builder, each) for each in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    scalars = {int: builder.PrependInt32Slot, float: builder.PrependFloat32Slot, bool: builder.PrependBoolSlot}
    offsets = {slot: serialized(builder, each) for slot, each in value.items() if type(each) not in scalars}
    builder.StartObject(max(value) + 1)
    for slot, each in value.items():
        if slot in offsets:
            builder.PrependUOffsetTRelativeSlot(slot, offsets[slot], 0)
        else:
            scalars[type(each)](slot, each, None)
    return builder.EndObject()


def one_op(path, op_type, kind, table, inputs, count):
    """Write a net of one op, with the numbers of its type and of its kind of table. Give its results."""
    names = [*inputs, *(f"y{number}" for number in range(count))]
    ops = [{1: 21, 2: {0: np.int32(each.shape)}, 4: np.int32([i]), 5: 34} for i, each in enumerate(inputs.values())]
    indices = np.arange(len(names), dtype=np.int32)
    ops.append({0: indices[: len(inputs)], 1: kind, 2: table, 4: indices[len(inputs) :], 5: op_type})
    builder = flatbuffers.Builder()
    builder.Finish(serialized(builder, {3: ops, 7: names}))
    path.write_bytes(builder.Output())
    values = computed(path, inputs)
    return [values[name].array for name in names[len(inputs) :]]


NORM_TABLE = {0: np.int32([-1]), 1: 0.5, 2: GAMMA, 3: BETA, 6: True}


@pytest.mark.parametrize(("gated", "norm"), FORMS)
def test_fused_linear_gives_what_the_engine_gives_for_its_parts(results, tmp_path, gated, norm):
    _, inputs, expected = results[gated, norm]
    layers = [{0: {10: 6, 11: 8}, 1: weight, 2: bias} for weight, bias in FILTERS[: 2 if gated else 3]]
    table = {0: layers, 1: gated} | ({2: True, 3: NORM_TABLE} if norm else {})
    got = one_op(tmp_path / "fused.mnn", 307, 103, table, inputs, len(expected))
    for result, want in zip(got, expected.values(), strict=True):
        assert_close(result, want)


def test_gated_rms_norm_gives_what_the_engine_gives_for_its_parts(results, tmp_path):
    _, inputs, expected = results["gated norm"]
    assert_close(*one_op(tmp_path / "gated.mnn", 308, 88, NORM_TABLE, inputs, 1), *expected.values())


def test_a_field_from_a_newer_converter_is_refused(results, tmp_path):
    with pytest.raises(RunError, match="attribute that opscope does not know"):
        one_op(tmp_path / "newer.mnn", 308, 88, NORM_TABLE | {7: 1}, results["gated norm"][1], 1)
    with pytest.raises(RunError, match="attribute that opscope does not know"):
        one_op(tmp_path / "loop.mnn", 600, 92, {20: 1}, {"x": GAMMA}, 1)
