"""Sizes at which the kernels cut their work into panels and bands, whatever machine the test runs on."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runtime.primitives import panels, sliding
from runtime.primitives.conv import conv
from runtime.primitives.matmul import matmul
from runtime.primitives.window import Window
from runtime.value import Value
from tests.oracles.onnx import noise


def on_each_machine(work):
    """The result with plain BLAS, and with panels."""
    results = []
    for small_products in (False, True):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(panels, "has_small_products", lambda answer=small_products: answer)
            patch.setattr(sliding, "BAND_BYTES", 5000)
            results.append(work().array)
    return results


def by_definition(x, weight, window, groups):
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), *zip(window.before, window.after, strict=True)])
    axes = tuple(range(2, x.ndim))
    views = np.lib.stride_tricks.sliding_window_view(padded, window.extent, axes)
    views = views[(..., *(slice(None, None, step) for step in window.strides + window.dilations))]
    sizes = views.shape[2 : x.ndim]
    grouped = views.reshape(len(x), groups, weight.shape[1], np.prod(sizes), -1)
    filters = weight.reshape(groups, -1, weight.shape[1], grouped.shape[-1])
    return np.einsum("ngcpk,gock->ngop", grouped, filters, optimize=True).reshape(len(x), -1, *sizes)


@settings(max_examples=40)
@given(
    st.sampled_from([1, 32, 49, 131]),
    st.sampled_from([0, 7, 384, 1153, 2304]),
    st.sampled_from([5, 96, 192, 200]),
    st.booleans(),
)
def test_products(rows, depth, columns, transposed):
    a, b = noise(rows, depth), noise(depth, columns)
    stored = Value.of(b.T.copy() if transposed else b)
    for result in on_each_machine(lambda: matmul(Value.of(a), stored, transpose_b=transposed)):
        np.testing.assert_allclose(result, a.astype(float) @ b, atol=1e-3)


@settings(max_examples=150)
@given(
    st.data(),
    st.sampled_from([(90,), (18, 12), (7, 8, 7)]),
    st.sampled_from([(3, 64, 1), (8, 128, 1), (8, 12, 2), (8, 8, 8), (4, 8, 4)]),
)
def test_convolutions(data, sizes, channels):
    def each_axis(low, high):
        return data.draw(st.tuples(*[st.integers(low, high)] * len(sizes)))

    inputs, outputs, groups = channels
    window = Window.of(each_axis(1, 3), each_axis(1, 2), each_axis(1, 3), each_axis(0, 4), each_axis(0, 4))
    x, weight, bias = noise(2, inputs, *sizes), noise(outputs, inputs // groups, *window.kernel), noise(outputs)
    want = by_definition(x, weight, window, groups) + bias.reshape(-1, *[1] * len(sizes))
    operands = tuple(map(Value.of, (x, weight, bias)))
    for result in on_each_machine(lambda: conv(*operands, window, groups=groups, limits=(-1, None))):
        np.testing.assert_allclose(result, np.maximum(want, -1), atol=1e-4)


def test_a_long_bias_reaches_every_pixel():
    x, weight, bias = noise(1, 4, 61, 59), noise(24, 4, 1, 1), noise(24)
    result = conv(Value.of(x), Value.of(weight), Value.of(bias), Window.of((1, 1))).array
    np.testing.assert_allclose(result, by_definition(x, weight, Window.of((1, 1)), 1) + bias[:, None, None], atol=1e-5)


def test_nan_reaches_only_the_windows_that_hold_it():
    x = noise(1, 8, 12, 12)
    x[0, 3, 5, 5] = np.nan
    operands = Value.of(x), Value.of(noise(64, 8, 3, 3)), None
    for result in on_each_machine(lambda: conv(*operands, Window.of((3, 3), before=(1, 1)), limits=(0, 6))):
        assert np.isnan(result[..., 4:7, 4:7]).all()
        assert np.isnan(result).sum() == 64 * 9
