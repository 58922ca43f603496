"""What the tests of `diff` share: building two variants of a network, and dumps of one."""

import numpy as np
import pytest

from inspector.compare.diff import compare
from tests.inspector.compare.mutations import nameless
from tests.inspector.compare.networks import Net
from tests.oracles.onnx import noise, run_onnxruntime

WITH_AND_WITHOUT_NAMES = pytest.mark.parametrize("named", [lambda model: model, nameless], ids=["names", "no names"])
MATRIX, OTHER = noise(6, 6), noise(6, 6, seed=5)


def built(build, *arguments, shape=(4, 6)):
    net = Net(*shape)
    build(net, *arguments)
    return net


def first(net, reference, **options):
    return compare(net.job(), reference, **options).report().data["first"]


def partners(net, reference, **options):
    """The name of each tensor's partner."""
    pairs = compare(net.job(), reference, **options).report().data["pairs"]
    return {pair["tensor"]: pair["reference"] for pair in pairs if pair["verdict"] != "rewritten"}


def dumped(net, folder, names=None):
    """What onnxruntime computes: every tensor, or those in `names`, under the names that it gives them."""
    arrays = run_onnxruntime(net.proto(), net.inputs)
    np.savez(folder / "dump.npz", **({new: arrays[old] for old, new in names.items()} if names else arrays))
    return folder / "dump.npz"
