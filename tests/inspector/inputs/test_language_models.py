"""Prompts, generated tokens, and the inputs that follow from them."""

import json
import shutil
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from inspector.inputs.feed import InputOptions
from inspector.inputs.llm_files import EmbeddingTable
from inspector.job import Job
from runtime.errors import OpscopeError
from runtime.value import Value
from tests.inspector.inputs.models import from_text, taking, tensor

WORDS = ["zero", "one", "two", "three", "four", "five"]


@pytest.fixture
def counter(tmp_path):
    """After each token it says the next number. Its cache holds the tokens so far."""
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "zero"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    table = ", ".join(map(str, np.roll(np.eye(6, dtype=int), 1, 1).ravel()))
    return from_text(
        f"""g (int64[1, n] input_ids, int64[1, total] attention_mask, int64[1, n] position_ids,
            float[1, past, 6] "past_key_values.0.key") => (float[1, n, 6] logits, float[1, total, 6] "present.0.key")
        <float[6, 6] table = {{{table}}}>
        {{ logits = Gather(table, input_ids)  "present.0.key" = Concat<axis=1>("past_key_values.0.key", logits) }}""",
        tmp_path,
    )


def summary(feed):
    return [value.array.tolist() if value.rank < 3 else value.shape for value in feed.values.values()]


def test_generation_keeps_the_cache_mask_and_positions_right(counter):
    job = Job(counter, InputOptions(prompt="five one", generate=2))
    runs = list(job.runs())
    assert [summary(run.job.feed) for run in runs] == [
        [[[5, 1]], [[1, 1]], [[0, 1]], (1, 0, 6)],
        [[[2]], [[1, 1, 1]], [[2]], (1, 2, 6)],
        [[[3]], [[1, 1, 1, 1]], [[3]], (1, 3, 6)],
    ]
    assert runs[2].name == "step 2 (token 3, 'three')"
    assert runs[2].job.feed.tokens.tolist() == [[5, 1, 2, 3]]


@pytest.mark.parametrize("command", ["diff", "sensitivity"])
def test_the_tokenizer_may_lie_beside_the_reference(counter, opscope, tmp_path, command):
    (folder := tmp_path / "app" / "assets").mkdir(parents=True)
    converted = shutil.copy(counter.path, folder)
    status, out, err = opscope(command, converted, counter.path, "--prompt", "five one")
    assert (status, "The prompt is 2 tokens" in err) == (0, True)
    assert command != "diff" or "engine --prompt 'five one' --tokenizer " in out


def test_a_bare_list_is_the_tokens_of_an_encoder():
    model = taking(*(tensor(name, (1, None), "int64") for name in ("input_ids", "attention_mask", "token_type_ids")))
    assert summary(Job(model, InputOptions(("[101,7,102]",))).feed) == [[[101, 7, 102]], [[1, 1, 1]], [[0, 0, 0]]]


def test_padding_stays_masked_and_takes_no_position(counter):
    job = Job(counter, InputOptions(("input_ids=[[0,1]]", "attention_mask=[[0,1]]"), generate=1))
    assert [summary(run.job.feed)[1:3] for run in job.runs()] == [[[[0, 1]], [[0, 0]]], [[[0, 1, 1]], [[1]]]]


def test_the_token_can_come_from_another_model(counter):
    job = Job(counter, InputOptions(("[[1]]",), generate=1))
    own = job.final_state()
    feed = job.run(1, own, tokens_from=replace(own, inputs={}, next_tokens=np.array([5]))).job.feed
    assert summary(feed) == [[[5]], [[1, 1]], [[1]], (1, 1, 6)]


def test_without_a_cache_every_token_is_fed_again(counter):
    job = Job(counter, InputOptions(("[[1]]",), generate=2, carry=("none",)))
    assert summary(list(job.runs())[-1].job.feed) == [[[1, 2, 3]], [[1, 1, 1]], [[0, 1, 2]], (1, 0, 6)]


def test_random_inputs_fit_each_other(counter):
    assert [value.shape for value in Job(counter).feed.values.values()] == [(1, 16), (1, 16), (1, 16), (1, 0, 6)]
    feed = Job(counter, InputOptions(shapes=("past=3", "n=2"))).feed
    assert summary(feed)[1:] == [[[1] * 5], [[3, 4]], (1, 3, 6)]


def test_a_prompt_is_padded_to_a_fixed_length(counter):
    inputs = (tensor(name, (1, 4), "int32") for name in ("input_ids", "attention_mask", "token_type_ids"))
    feed = Job(replace(taking(*inputs), path=counter.path), InputOptions(prompt="two one")).feed
    assert summary(feed) == [[[2, 1, 0, 0]], [[1, 1, 0, 0]], [[0, 0, 0, 0]]]


def test_the_head_size_comes_from_the_builders_configuration(tmp_path):
    names = ("batch_size", None, "past_sequence_length", "kv_cache_dim")
    model = taking(tensor("past_key_values.0.key", (None, 3, None, None), dim_names=names))
    model = replace(model, path=tmp_path / "model.onnx")
    with pytest.raises(OpscopeError, match="--shape kv_cache_dim=64"):
        Job(model).stepper()
    (tmp_path / "genai_config.json").write_text('{"model": {"decoder": {"head_size": 8}}}')
    assert Job(model).feed.values[0].shape == (1, 3, 0, 8)


def test_a_state_that_is_too_large_is_named():
    model = taking(tensor("past_key_values.0.key", (None, 1 << 20, None, 1 << 20)))
    with pytest.raises(OpscopeError, match=r"^The state 'past_key_values\.0\.key' of .* is over the limit"):
        Job(model).stepper()


def test_mnns_export_gets_embeddings_and_a_causal_mask(tmp_path):
    table = np.arange(12, dtype=np.float32).reshape(3, 4)
    table.astype(ml_dtypes.bfloat16).tofile(tmp_path / "embeddings_bf16.bin")
    (tmp_path / "llm_config.json").write_text('{"hidden_size": 4}')
    model = taking(
        tensor("input_ids", (1, 1, 4)),
        tensor("attention_mask", (1, 1, None, None)),
        tensor("position_ids", (1, None), "int32"),
        tensor("logits_index", (1,), "int32"),
        tensor("logits", (1, 3), variable=True),
    )
    graph = replace(model.graphs[0], inputs=(0, 1, 2, 3))
    job = Job(
        replace(model, path=tmp_path / "llm.mnn", graphs=(graph,), outputs=(4,)), InputOptions(("[2,0]",), generate=1)
    )
    step = job.sequence.feed(1, job.sequence.state_after(job.feed, {4: Value.of([[0.0, 1, 0]])}))
    assert [[each.array.tolist() for each in feed.values.values()] for feed in (job.feed, step)] == [
        [table[[2, 0], None].tolist(), [[[[0, np.finfo("f4").min], [0, 0]]]], [[0, 1]], [-1]],
        [table[[1], None].tolist(), [[[[0, 0, 0]]]], [[2]], [-1]],
    ]


@pytest.mark.parametrize(
    ("scales", "row"), [([1, 1, 0.5, 2], [-4, 3.5, 0, 2]), ([0, 1] * 2 + [10, 0.5, 20, 2], [6, 13.5, 20, 22])]
)
def test_a_table_tied_to_quantised_weights(tmp_path, scales, row):
    (tmp_path / "llm.mnn.weight").write_bytes(bytes([0, 0, 0, 0x0F, 0x89]) + np.float32(scales).tobytes())
    config = {"hidden_size": 4, "tie_embeddings": [1, 5, 4 * len(scales), 4, 2]}
    (tmp_path / "llm_config.json").write_text(json.dumps(config))
    assert EmbeddingTable.beside(tmp_path / "llm.mnn").lookup(np.array([[1]])).ravel().tolist() == row


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ([tensor()], {"generate": 1}, "needs an input for token ids"),
        ([tensor("input_ids", (1, None), "int64")], {"prompt": "a", "tokenizer": "lost.json"}, "lost.json"),
        ([tensor("tokens", (1, 1), "int64"), tensor("kv_cache", (1, 8, 4))], {"generate": 1}, "fixed length"),
        ([tensor("input_ids", (1, 1, 4))], {"generate": 1}, "takes embeddings"),
    ],
)
def test_what_cannot_be_generated_is_explained(inputs, options, message):
    with pytest.raises(OpscopeError, match=message):
        list(Job(taking(*inputs), InputOptions(**options)).runs())


def test_a_vast_token_id_is_refused_before_the_library_sees_it(counter):
    model = {"type": "BPE", "vocab": {"a": 0, "b": 1 << 25}, "merges": []}
    counter.path.with_name("tokenizer.json").write_text(json.dumps({"version": "1.0", "model": model}))
    with pytest.raises(OpscopeError, match=r"tokenizer\.json.*token id 33554432"):
        Job(counter, InputOptions(prompt="a")).stepper()


@pytest.mark.filterwarnings("error")
def test_a_damaged_embedding_table(tmp_path):
    def looked_up(tied, **more):
        (tmp_path / "llm_config.json").write_text(json.dumps({"hidden_size": 2, "tie_embeddings": tied, **more}))
        return EmbeddingTable.beside(tmp_path / "llm.mnn").lookup(np.array([[0]]))

    (tmp_path / "llm.mnn.weight").write_bytes(bytes([0, 0xFF]) + np.float32(3e38).tobytes())
    assert np.isinf(looked_up([1, 2, 4, 4, 0])).all()
    with pytest.raises(OpscopeError, match=r"Cannot read the embedding table: .* has 6 bytes"):
        looked_up([5, 90, 0, 16, 0])
    with pytest.raises(OpscopeError, match=r"llm_config\.json.*does not describe an embedding table"):
        looked_up([0, 31, 0, 16], embedding_file=True)
