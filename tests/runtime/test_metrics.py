import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime.metrics import class_agreement, mean_slice_error, measure, sqnr
from tests.oracles.onnx import noise

TOLERANCE = 1e-3


def scaled(got, want, **options):
    return measure(np.float32(got), np.float32(want), **options).scaled


def detections(rows=50):
    boxes, scores = 300 + 100 * noise(rows, 4), 0.02 + 0.01 * np.tanh(noise(rows, 2, seed=1))
    return np.concatenate([boxes, scores], 1)


def test_the_usual_measures():
    found = measure(np.float32([3, 2]), np.float32([3, 4]))
    assert (found.error, found.absolute) == (0.5, 2)
    assert found.cosine == pytest.approx(17 / math.sqrt(13) / 5)
    assert sqnr(found.signal, found.noise) == pytest.approx(10 * math.log10(25 / 4))


@given(st.lists(st.integers(2, 6), min_size=2, max_size=4), st.data())
def test_a_slice_that_moves_by_two_percent_is_seen_whatever_the_scales_of_the_others(shape, data):
    axis = data.draw(st.integers(0, len(shape) - 1))
    scales = 10.0 ** np.array(data.draw(st.lists(st.integers(-3, 4), min_size=shape[axis], max_size=shape[axis])))
    want = noise(shape[axis], 4, *shape[:axis], *shape[axis + 1 :]) * scales.reshape(-1, *[1] * len(shape))
    got = want.copy()
    got[0] *= 1.02
    assert scaled(np.moveaxis(got, 0, axis), np.moveaxis(want, 0, axis)) > TOLERANCE


@given(st.lists(st.integers(1, 6), min_size=1, max_size=4), st.integers(-12, 12), st.sampled_from([0, 3, 1e5]))
def test_rounding_is_no_error(shape, exponent, offset):
    want = (noise(*shape) + offset) * 10.0**exponent
    assert scaled(want * (1 + 1e-6 * noise(*shape, seed=1)), want) < TOLERANCE / 10


@pytest.mark.parametrize("rows", [1, 50])
def test_scores_are_judged_apart_from_boxes(rows):
    want = detections(rows)
    assert scaled(want * [1, 1, 1, 1, 1, 0.8], want) > TOLERANCE > measure(want * [1, 1, 1, 1, 1, 0.8], want).error


def test_one_outlier_hides_nothing():
    want = noise(64)
    want[3] = 24_000
    assert scaled(want + 0.1, want) > TOLERANCE


@pytest.mark.parametrize("offsets", [101_325, [101_325, 0, 0]])
def test_values_are_centred(offsets):
    change = noise(20, 3, seed=1) * [10, 0, 0]
    assert scaled(noise(20, 3) * 10 + offsets + change, noise(20, 3) * 10 + offsets) > TOLERANCE


def test_tiny_values_have_their_own_scale():
    assert scaled(-1e-10 * noise(8), 1e-10 * noise(8)) > 1


def test_ids_in_floats_must_be_equal():
    ids = np.array([101, 29_000, 2023, 7592])
    assert scaled(ids + np.array([0, 1, 0, 0]), ids) == 1
    rows = np.stack([ids, noise(4)], 1)
    assert scaled(rows + np.array([[0, 0], [1, 0], [0, 0], [0, 0]]), rows) >= 1


@pytest.mark.parametrize("ids", [[262_000], [2_000_000, 1_500_000, 900_000, 3_000_000], [16_000_000, 70, 9_000_000, 5]])
def test_large_ids_must_be_equal(ids):
    assert scaled(np.array(ids) + np.eye(len(ids))[0], ids) == 1


def test_large_numbers_that_are_whole_by_chance_may_be_rounded():
    assert scaled([4_000_002, 0, 0, 0], [4_000_000, 0, 0, 0]) == 0
    assert scaled([9_000_002, 8_500_001, 9_100_000, 9_900_003], [9_000_000, 8_500_000, 9_100_001, 9_900_000]) == 0


def test_a_channel_that_a_relu_almost_silenced_is_not_judged_on_its_remains():
    want = np.maximum(noise(8, 16), 0)
    want[0] = 0
    want[0, 0] = 1e-5
    assert scaled(np.where(want > 0, want + 2e-6, 0), want) < TOLERANCE


@pytest.mark.parametrize("spellings", [(-np.inf, -3.4e38), (-65504, -3.4e38), (-1e9, -np.inf), (-1e4, -1e9)])
def test_a_mask_is_a_mask_however_it_is_spelt(spellings):
    got, want = (np.where(np.tri(4), noise(4, 4), each) for each in spellings)
    assert scaled(got, want) == 0
    assert scaled(got + np.eye(4) / 10, want) > TOLERANCE


def test_a_large_negative_activation_is_no_mask():
    assert scaled([1, 2, 3, -30_000], [1, 2, 3, -24_000]) > TOLERANCE


def test_a_mask_on_one_side_is_an_error():
    assert scaled([1, 2, 3, 4], [1, 2, 3, -1e9]) > TOLERANCE
    assert scaled([1, 2, 3, -np.inf], [1, 2, 3, 4]) == math.inf


def test_a_typical_slice_shows_lost_scores():
    want = detections()
    assert mean_slice_error(want * [1, 1, 1, 1, 0, 0], want) == pytest.approx(2 / 6)


@pytest.mark.parametrize("form", [np.log, np.asarray], ids=["logits", "probabilities"])
def test_classes_are_compared_by_top_class_and_divergence(form):
    same, divergence = class_agreement(form([[0.2, 0.8], [0.6, 0.4]]), form([[0.2, 0.8], [0.25, 0.75]]))
    assert same.tolist() == [True, False]
    assert divergence == pytest.approx([0, 0.25 * math.log(0.25 / 0.6) + 0.75 * math.log(0.75 / 0.4)])


def test_logits_are_judged_apart_from_a_majority_of_masked_ones():
    logits = noise(2, 50) + np.where(np.arange(50) % 20, -1e4, 0)
    assert scaled(logits + 0.3, logits) > TOLERANCE


def test_ids_must_be_equal_beside_one_that_is_too_large_to_tell():
    assert scaled([101, 50258, 1e6, 20045], [101, 50257, 1e6, 20045]) > TOLERANCE
