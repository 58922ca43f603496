import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from inspector.compare.match.fingerprint import fingerprint
from inspector.compare.pair import Basis, Sides
from runtime.record import RunRecord
from runtime.value import Layout, Value
from tests.oracles.onnx import noise


def sides(actual, expected):
    return Sides(RunRecord(["a"], values={0: actual}), RunRecord(["b"], values={0: expected}), 1e-3)


@st.composite
def transposed(draw):
    array = noise(*draw(st.lists(st.integers(1, 5), min_size=1, max_size=4)))
    return array, array.transpose(draw(st.permutations(range(array.ndim))))


@given(transposed(), st.booleans(), st.booleans())
def test_any_transposition_agrees_even_after_flattening(arrays, flatten, swap):
    actual, expected = (arrays[0], arrays[1].ravel() if flatten else arrays[1])[:: -1 if swap else 1]
    both = sides(Value.of(actual), Value.of(expected))
    np.testing.assert_array_equal(both.aligned_reference(both.agreeing(0, 0, Basis.VALUE)), actual)


@given(transposed(), st.floats(0, 1))
def test_a_fingerprint_moves_no_more_than_the_elements(arrays, gap):
    other = arrays[1] + gap * np.tanh(noise(*arrays[1].shape, seed=1))
    assert np.abs(np.subtract(fingerprint(arrays[0]), fingerprint(other))).max() <= gap + 1e-6


def test_packed_channels_are_a_layout():
    image = noise(2, 8, 3, 5)
    packed = Value.of(image.reshape(2, 2, 4, 3, 5).transpose(0, 1, 3, 4, 2)).with_layout(Layout.NCHW44)
    for plain in (Value.of(image), Value.of(image.transpose(0, 2, 3, 1)).with_layout(Layout.NHWC)):
        assert sides(packed, plain).strictly(0, 0, Basis.STATED).agrees
        assert sides(plain, packed).strictly(0, 0, Basis.STATED).agrees


def test_a_cube_is_transposed_only_if_the_layouts_say_so():
    cube = noise(1, 4, 4, 4)
    moved = Value.of(cube.transpose(0, 2, 3, 1))
    assert sides(moved.with_layout(Layout.NHWC), Value.of(cube)).strictly(0, 0, Basis.STATED).agrees
    assert not sides(moved, Value.of(cube)).strictly(0, 0, Basis.STATED).agrees
