"""Running a built model here and in LiteRT."""

from pathlib import Path

import numpy as np

from runtime.execute import run
from runtime.formats.tflite.reader import read
from runtime.graph.shapes import infer
from runtime.graph.validate import validated
from runtime.value import Value
from tests.oracles.tflite import Builder, Slot, litert

OPTIMISED = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"


def normal(*shape, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), np.float32)


def integers(low, high, *shape, dtype=np.int32):
    return np.asarray(np.random.default_rng(shape).integers(low, high, shape), dtype)


def single(name, *operands, **how):
    """A model of one op. Its first array is the input, and the other operands are constants."""
    net = Builder()
    first = next(i for i, each in enumerate(operands) if isinstance(each, np.ndarray))
    x: Slot = net.input(operands[first])
    net.op(name, *operands[:first], x, *operands[first + 1 :], **how)
    return net


def opened(net):
    return validated(read(Path("built.tflite"), memoryview(net.to_bytes())))


def in_opscope(net):
    return run(opened(net), {slot: Value.of(array) for slot, array in net.feed.items()})


def agree(net, *, steps=0, tolerance=1e-5, kernels="BUILTIN_REF", inferred=True):
    """Every tensor matches LiteRT's: integers within `steps`. So do the shapes that are inferred without running."""
    want, got = litert(net, kernels), in_opscope(net)
    inference = infer(opened(net), {slot: Value(array.shape, array.dtype) for slot, array in net.feed.items()})
    assert not inference.errors
    assert len(want) > len(net.feed)
    for slot, expected in want.items():
        array = got[slot].array
        assert (array.shape, array.dtype) == (expected.shape, expected.dtype)
        assert inference[slot].shape == expected.shape or (not inferred and inference[slot].value is None)
        if expected.dtype.kind in "iub":
            assert np.abs(array.astype(np.int64) - expected).max(initial=0) <= steps
        else:
            np.testing.assert_allclose(array, expected, rtol=0, atol=tolerance * np.abs(expected).max(initial=1e-6))
    return got
