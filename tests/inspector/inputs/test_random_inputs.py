import shutil

import numpy as np
import pytest

import samples
from inspector.inputs.feed import InputOptions
from inspector.inputs.feed_builder import feed
from runtime.errors import UsageError
from runtime.execute import run
from runtime.load import load
from tests.inspector.inputs.models import fed, from_text, taking, tensor


def results(model):
    values = run(model, feed(model, InputOptions(), model.inputs).values)
    return [values[index].array for index in model.outputs]


def test_the_seed_decides_whatever_else_is_needed():
    model = taking(tensor("a"), tensor("b"))
    first, notes = fed(model, seed=5)
    assert "random, with seed 5" in notes
    np.testing.assert_array_equal(feed(model, InputOptions(seed=5), [1]).values[1].array, first["b"])
    assert not np.array_equal(first["a"], first["b"])
    assert not np.array_equal(first["a"], fed(model, seed=6)[0]["a"])


@pytest.mark.parametrize(
    "use",
    [
        "y = Gather<axis=1>(table, moved)",
        "y = OneHot(moved, five, pair)",
        "y = GatherElements<axis=1>(table, moved)",
    ],
)
def test_integers_fill_the_table_that_they_index(tmp_path, use):
    model = from_text(
        f"""g (int32[100, 2] ids, float[2, 5] table) => (float y)
        <int64 five = {{5}}, float[2] pair = {{0, 1}}>
        {{ wide = Cast<to=7>(ids)  moved = Transpose(wide)  {use} }}""",
        tmp_path,
    )
    assert set(fed(model)[0]["ids"].ravel()) == set(range(5))


def test_a_long_mask_that_is_gathered_from_is_all_ones(tmp_path):
    model = from_text(
        """g (int64[2000] mask) => (int64[2000] y) <int64 start = {0}, int64 end = {2000}, int64 step = {1}>
        { positions = Range(start, end, step)  y = Gather(mask, positions) }""",
        tmp_path,
    )
    assert (fed(model)[0]["mask"] == 1).all()


def test_token_ids_in_a_converted_model(tmp_path):
    model = load(shutil.copy(samples.FOLDER / "transformer.mnn", tmp_path))
    assert "from 0 to 255, within the table" in fed(model)[1]
    assert results(model)[0].shape == (1, 16, 32)


def test_inputs_that_decide_shapes_and_trips(tmp_path):
    model = from_text(
        """g (float[4, 5] x, int64[3] shape, int64 trips, bool go) => (float y, float z) {
            y = Reshape(x, shape)
            z = Loop(trips, go) <body = b (int64 i, bool c) => (bool d, float[4, 5] row) {
                d = Identity(c)  row = Identity(x) }>
        }""",
        tmp_path,
    )
    assert [each.shape for each in results(model)] == [(1, 1, 20), (3, 4, 5)]


def test_free_dimensions():
    model = taking(
        tensor("image", (None, 3, None, None)),
        tensor("ids", (None, None), "int64", dim_names=("batch", "length")),
        tensor("extra", (None, 4, None), dim_names=("batch", None, "length")),
    )
    arrays, notes = fed(model, "ids=[[1,2,3],[4,5,6]]")
    assert (arrays["image"].shape, arrays["extra"].shape) == ((1, 3, 224, 224), (2, 4, 3))
    assert "'image' ?×3×?×? is 1×3×224×224" in notes


def test_a_free_size_is_one_that_the_model_accepts(tmp_path):
    model = from_text("g (float[1, 1, n] wave, float[2, 1, 400] w) => (float y) { y = Conv(wave, w) }", tmp_path)
    assert results(model)[0].shape == (1, 2, 625)


def test_an_input_with_no_shape_asks_for_one():
    with pytest.raises(UsageError, match="--shape x="):
        fed(taking(tensor(shape=None)))
