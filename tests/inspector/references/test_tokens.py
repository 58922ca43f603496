"""Two exports of one language model, of which one takes ids and a cache, and the other embeddings."""

import ml_dtypes
import numpy as np
import pytest

from inspector.compare.diff import compare
from inspector.inputs.feed import InputOptions
from inspector.job import Job
from tests.inspector.inputs.models import from_text

TABLE = np.roll(np.eye(6), 1, 1) + np.arange(6) / 16  # After each token, the next number is the likeliest.


def takes_ids(folder):
    return from_text(
        f"""g (int64[1, n] input_ids, float[1, past, 6] "past_key_values.0.key")
            => (float[1, n, 6] logits, float[1, total, 6] "present.0.key")
        <float[6, 6] table = {{{", ".join(map(str, TABLE.ravel()))}}}>
        {{ x = Gather(table, input_ids)  logits = Tanh(x)
           "present.0.key" = Concat<axis=1>("past_key_values.0.key", x) }}""",
        folder,
    )


def takes_embeddings(folder, table):
    folder.mkdir()
    table.astype(ml_dtypes.bfloat16).tofile(folder / "embeddings_bf16.bin")
    (folder / "llm_config.json").write_text('{"hidden_size": 6}')
    return from_text(
        """g (float[n, 1, 6] input_ids, int32[1] logits_index) => (float[1, m, 6] logits)
        <int32[1] end = {99}, int32[1] axes = {1}>
        { x = Transpose<perm=[1, 0, 2]>(input_ids)  last = Slice(x, logits_index, end, axes)  logits = Tanh(last) }""",
        folder,
    )


@pytest.mark.parametrize("wrong_token", [None, 4])
@pytest.mark.parametrize("swapped", [False, True])
def test_both_get_the_same_tokens(tmp_path, wrong_token, swapped):
    table = TABLE * np.where(np.arange(6) == wrong_token, 2, 1)[:, None]
    model, other = [takes_embeddings(tmp_path / "other", table), takes_ids(tmp_path)][:: -1 if swapped else 1]
    job = Job(model, InputOptions(("[1,2]",), generate=2), only=(model.find_tensor("logits"),))
    outcomes = [each.outcome for each in compare(job, other).totals.results]
    assert outcomes == ["agree", "agree", "agree" if wrong_token is None else "differ"]
