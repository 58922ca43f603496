import numpy as np
import pytest

from tests.oracles.onnx import make_model, node, opened, run_opscope

X = np.zeros((200, 200), np.float16)


def drawn(*nodes):
    model = opened(make_model(nodes, {"x": X}, [each.output[0] for each in nodes]))
    values = run_opscope(model, {"x": X})
    return [values[each.output[0]].array for each in nodes]


@pytest.mark.parametrize(
    ("op", "dtype", "mean", "deviation"),
    [
        (node("RandomNormal", "", "y", shape=X.shape, mean=2.0, scale=5.0), np.float32, 2, 5),
        (node("RandomNormalLike", "x", "y", seed=7.0), np.float16, 0, 1),
        (node("RandomUniform", "", "y", shape=X.shape), np.float32, 0.5, 12**-0.5),
        (node("RandomUniformLike", "x", "y", low=2.0, high=5.0, dtype=11), np.float64, 3.5, 3 * 12**-0.5),
    ],
)
def test_a_draw_follows_its_law(op, dtype, mean, deviation):
    (y,) = drawn(op)
    assert (y.shape, y.dtype) == (X.shape, dtype)
    assert (y.mean(dtype=float), y.std(dtype=float)) == pytest.approx((mean, deviation), abs=0.03 * deviation)


def test_a_draw_goes_by_the_name_of_its_result_and_not_by_its_place():
    y, z = node("RandomNormalLike", "x", "y"), node("RandomNormalLike", "x", "z")
    (first_y, first_z), (second_z, second_y) = drawn(y, z), drawn(z, y)
    assert np.array_equal(first_y, second_y) and np.array_equal(first_z, second_z)
    assert not np.array_equal(first_y, first_z)
