import numpy as np
import pytest

from inspector.debugger.attention import attention_stages
from inspector.debugger.commands import execute
from inspector.debugger.core import Debugger
from inspector.inputs.feed import InputOptions
from inspector.job import Job
from runtime.errors import UsageError
from runtime.formats.mnn.ops import OPS
from runtime.model import Graph, Model, Op, Tensor
from runtime.value import Value
from tests.models import debugger_for, residual, say
from tests.oracles.onnx import make_model, node, noise, save

Q, K, V = (noise(1, 5, 16, seed=seed) for seed in range(3))
HEADS = [each.reshape(1, 5, 2, 8).transpose(0, 2, 1, 3) for each in (Q, K)]
SCORES = np.where(np.tri(5), HEADS[0] @ HEADS[1].swapaxes(2, 3) / np.sqrt(8), -np.inf)
PROBABILITIES = np.exp(SCORES) / np.exp(SCORES).sum(-1, keepdims=True)

NODES = {
    "standard": node("Attention", "q k v", "y", q_num_heads=2, kv_num_heads=2, is_causal=1),
    "multi-head": node("com.microsoft.MultiHeadAttention", "q k v", "y", num_heads=2, unidirectional=1),
    "grouped": node("com.microsoft.GroupQueryAttention", "q k v _ _ last total", "y", num_heads=2, kv_num_heads=2),
}


def attending(folder, kind="standard"):
    inputs, lengths = {"q": Q, "k": K, "v": V}, {"last": np.int32([4]), "total": np.array(5, np.int32)}
    path = save(make_model([NODES[kind]], inputs, "y", lengths, opset=23), folder / "attention.onnx")
    return Debugger(Job.open(path, InputOptions(arrays=inputs)))


@pytest.mark.parametrize("kind", NODES)
def test_step_passes_the_scores_and_the_probabilities(tmp_path, kind):
    debugger = attending(tmp_path, kind)
    assert "at its scores" in say(debugger, "step")
    np.testing.assert_allclose(debugger.stage.value.array, SCORES, atol=1e-5)
    assert "at its probabilities" in say(debugger, "step")
    np.testing.assert_allclose(execute(debugger, "print $probabilities").data["value"], PROBABILITIES, atol=1e-6)
    say(debugger, "step")
    assert debugger.op is None and debugger.stage is None
    assert "at its probabilities" in say(debugger, "reverse-step")


def test_a_sink_is_left_out_of_the_stages_of_an_mnn_op(tmp_path):
    values = [
        *(Value.of(each.reshape(1, 5, 2, 8)) for each in (Q, K, V)),
        Value.of(np.float32(0)),
        Value.of(Q[0, 0, :2]),
    ]
    attrs = {"output_c4": False, "attnScale": 0.0, "kv_shared_layer_index": -1}
    op = Op(0, "", "Attention", tuple(range(5)), (5,), attrs, OPS.find("Attention"))
    tensors = tuple(Tensor(index, f"t{index}") for index in range(6))
    model = Model(tmp_path, "mnn", tensors, (op,), (Graph(0, "", (0,), tuple(range(5)), (5,)),), (5,))
    scores, probabilities = attention_stages(model, op, values.__getitem__, None)
    total = np.exp(SCORES).sum(-1, keepdims=True) + np.exp(Q[0, 0, :2]).reshape(2, 1, 1)
    np.testing.assert_allclose(scores.value.array, SCORES, atol=1e-5)
    np.testing.assert_allclose(probabilities.value.array, np.exp(SCORES) / total, atol=1e-6)


def test_another_op_has_no_stages(tmp_path):
    debugger = debugger_for(residual(tmp_path))
    with pytest.raises(UsageError, match="not a fused attention"):
        say(debugger, "print $scores")
    say(debugger, "step")
    assert debugger.time == 1
