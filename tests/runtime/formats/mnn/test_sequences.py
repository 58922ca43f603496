"""Control flow, recurrent layers and attention, against the engine."""

import numpy as np
import pytest

from tests.runtime.formats.mnn.nets import (
    Given,
    Net,
    assert_matches,
    engine_fixture,
    normal,
    numbers,
    op,
    packed,
    plain,
)


def arithmetic(net, kind, a, b):
    return net.add("BinaryOp", a, b, BinaryOp={"opType": kind})


def aliases(*groups):
    return [{"data": list(names)} for names in groups]


def branch(condition):
    net, arms = Net(), [Net("then"), Net("else")]
    for arm, kind in zip(arms, ("ADD", "MUL"), strict=True):
        net.subgraph(arm, [arithmetic(arm, kind, plain(3), 2.0)])
    table = {
        "then_graph": "then",
        "else_graph": "else",
        "aliases_inputs": aliases([], ["thent0", "elset0"]),
        "aliases_outputs": aliases(arm.outputs[0] for arm in arms),
    }
    net.add("If", Given(np.array(condition)), plain(3), IfParam=table)
    return net


def counted(limit):
    """Doubles x and keeps each result, until the fourth iteration."""
    net, body = Net(), Net("body")
    iteration, _, x = (body.tensor(each) for each in (Given(np.array(0)), Given(np.array(1)), plain(3)))
    doubled = arithmetic(body, "MUL", x, 2.0)
    net.subgraph(body, [arithmetic(body, "LESS", iteration, 3), doubled, arithmetic(body, "ADD", doubled, 1.0)])
    net.add("While", Given(np.array(limit)), 1, plain(3), outputs=2, WhileParam={"body_graph": "body"})
    return net


def conditional():
    net, test, body = Net(), Net("test"), Net("body")
    net.subgraph(test, [arithmetic(test, "LESS", Given(np.array(0)), 3)])
    count, x = body.tensor(Given(np.array(0))), body.tensor(plain(3))
    more, squared = arithmetic(body, "ADD", count, 1), arithmetic(body, "MUL", x, x)
    net.subgraph(body, [more, squared])
    table = {
        "cond_graph": "test",
        "body_graph": "body",
        "aliases_inputs": aliases(["testt0", count], [x]),
        "aliases_outputs": [squared, more],
        "aliases_updates": aliases([more, "testt0"], [more, count], [squared, x]),
    }
    net.add("While", Given(np.array(0)), plain(3), outputs=2, WhileParam=table)
    return net


def layer(op_type, gates, directions, states):
    weights = normal(directions, gates * 4, 3), normal(directions, gates * 4, 4), normal(directions, gates * 4)
    initial = [plain(directions, 2, 4, seed=seed) for seed in range(states)]
    return op(op_type, plain(5, 2, 3), *weights, *initial, outputs=3 if gates == 4 else 2, LSTM={"outputCount": 4})


def gru(directions, *state, outputs=2, **fields):
    weights = [
        normal(*shape, seed=seed) for seed in range(directions) for shape in ((7, 8), (1, 8), (7, 4), (1, 4), (1, 12))
    ]
    table = {"numUnits": 4, "isBidirectionalRNN": directions == 2, "keepAllOutputs": outputs == 2, **fields}
    net = op("RNNSequenceGRU", plain(5, 2, 3), *weights, *state, outputs=outputs, RNNParam=table)
    net.outputs = net.outputs[: 3 - directions]  # the engine never writes the last backward state
    return net


def attention(*rest, groups=4, **fields):
    parts = plain(1, 5, 4, 16), plain(1, 5, groups, 16, seed=1), plain(1, 5, groups, 16, seed=2)
    return op("Attention", *parts, *rest, AttentionParam={"kv_cache": False, **fields})


def rope(width, **fields):
    table = {"num_head": 2, "kv_num_head": 1, "head_dim": 16, "rope_cut_head_dim": width, **fields}
    return op(
        "RoPE",
        packed(3, 32, 1, 1),
        packed(3, 16, 1, 1),
        plain(1, 3, 1, width),
        plain(1, 3, 1, width, seed=1),
        outputs=2,
        RoPEParam=table,
    )


def block_cell():
    peepholes = (normal(4, seed=seed) for seed in range(3))
    operands = plain(1, 3), plain(1, 4), plain(1, 4, seed=1), normal(7, 16), *peepholes, normal(16)
    return op("LSTMBlockCell", *operands, outputs=7, LSTMBlockCell={"cell_clip": -1, "use_peephole": True})


NETS = {
    "then": branch(1),
    "else": branch(0),
    "loop to its limit": counted(2),
    "loop to its condition": counted(9),
    "tensorflow loop": conditional(),
    "lstm": layer("LSTM", 4, 1, 0),
    "lstm both ways": layer("LSTM", 4, 2, 2),
    "rnn": layer("RNN", 1, 2, 1),
    "gru": gru(1),
    "gru both ways": gru(2, plain(2, 2, 4), linearBeforeReset=True),
    "gru's last state": gru(1, outputs=1),
    "block cell": block_cell(),
    "attention": attention(plain(1, 1, 5, 5)),
    "causal attention in groups": attention(groups=2),
    "attention with sinks": attention(plain(1, 1, 5, 5), normal(4)),
    "packed attention": attention(0.0, output_c4=True),
    "rope": rope(16),
    "partial rope with a norm": rope(
        8, q_norm={"axis": [-1], "epsilon": 0.01, "gamma": numbers(16), "useRMSNorm": True}
    ),
}

engine = engine_fixture(NETS)


@pytest.mark.parametrize("name", NETS)
def test_matches_the_engine(engine, name):
    assert_matches(*engine[name])
