"""Where the engine has a bug or no CPU kernel, an op is held to its definition."""

import math

import numpy as np
import pytest

from runtime.formats.mnn.ops import OPS
from runtime.load import load
from runtime.model import Trait
from tests.oracles import mnn as engine
from tests.runtime.formats.mnn import test_arithmetic, test_images, test_movement, test_sequences
from tests.runtime.formats.mnn.nets import (
    Given,
    Net,
    assert_close,
    blob,
    computed,
    normal,
    op,
    plain,
)

X, IMAGE = normal(2, 3, 12), normal(2, 4, 3, 5)
GAMMA, BETA = normal(4, 1, 1, seed=1), normal(4, 1, 1, seed=2)
AFFINE = {"slopeData": GAMMA.ravel().tolist(), "biasData": BETA.ravel().tolist(), "epsilon": 0.5}


def standard(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 0.5)


def attended(query, key, value):
    shares = np.exp(np.einsum("bqhd,bkhd->bhqk", query, key) / math.sqrt(query.shape[-1]))
    return np.einsum("bhqk,bkhd->bqhd", shares / shares.sum(-1, keepdims=True), value).reshape(*query.shape[:2], -1)


def instance_norm():
    net = Net()
    x = net.tensor(Given(IMAGE, "NC4HW4"))
    net.add("InstanceNorm", x, *net.add("Moments", x, outputs=2, MomentsParam={"dim": [2, 3]}), BatchNorm=AFFINE)
    return net


def silu(x):
    return x / (1 + np.exp(-x))


RANDOM = {"RandomUniform": (3.5, 3 / 12**0.5), "RandomNormal": (2, 5)}
PADDED = np.pad(IMAGE, [(0, 0), (0, 0), (1, 0), (0, 1)])
CASES = {
    "convert at rank 3": (op("ConvertTensor", Given(X, "NHWC"), TensorConvertInfo={"dest": "NCHW"}), X.swapaxes(1, 2)),
    "space to batch with unequal pads": (
        op("SpaceToBatchND", Given(IMAGE), SpaceBatch={"blockShape": blob([2, 3]), "padding": blob([[1, 0], [0, 1]])}),
        np.concatenate([PADDED[..., row::2, column::3] for row in range(2) for column in range(3)]),
    ),
    "weighted sum": (op("Eltwise", Given(X), X[::-1], Eltwise={"type": "SUM", "coeff": [2, -1]}), 2 * X - X[::-1]),
    "sum of magnitudes": (op("Reduction", Given(X), ReductionParam={"operation": "ASUM"}), np.abs(X).sum()),
    "sum of squares": (op("Reduction", Given(X), ReductionParam={"operation": "SUMSQ"}), np.square(X).sum()),
    "div": (op("BinaryOp", Given(X), 2.0, BinaryOp={"opType": "DIV"}), X / 2),
    "reverse": (op("Reverse", Given(IMAGE), [3]), IMAGE[..., ::-1]),
    "uneven split": (op("Slice", Given(IMAGE), outputs=2, Slice={"axis": 3, "sourceType": "ONNX"}), IMAGE[..., 3:]),
    "dropout": (op("Dropout", Given(X)), X),
    "batch norm": (
        op("BatchNorm", Given(IMAGE), BatchNorm=AFFINE | {"meanData": [1] * 4, "varData": [3.5] * 4}),
        (IMAGE - 1) / 2 * GAMMA + BETA,
    ),
    "instance norm": (instance_norm(), standard(IMAGE, (2, 3)) * GAMMA + BETA),
    "group norm": (
        op(
            "GroupNorm",
            Given(IMAGE),
            GroupNorm={
                "group": 2,
                "epsilon": 0.5,
                "bSwish": 1,
                "gamma": AFFINE["slopeData"],
                "beta": AFFINE["biasData"],
            },
        ),
        silu(standard(IMAGE.reshape(2, 2, -1), 2).reshape(IMAGE.shape) * GAMMA + BETA),
    ),
    "split gelu": (
        op("SplitGeLU", Given(X)),
        X[..., :6] * X[..., 6:] * (1 + np.vectorize(math.erf)(X[..., 6:] / 2**0.5)) / 2,
    ),
    "self attention": (
        op("FmhaV2", Given(X), FmhaV2Param={"heads": 2}),
        attended(*np.moveaxis(X.reshape(2, 3, 2, 3, 2), 3, 0)),
    ),
    "cross attention": (
        op("Fmhca", plain(2, 5, 6), Given(X), FmhcaParam={"heads": 2}),
        attended(normal(2, 5, 6).reshape(2, 5, 2, 3), *np.moveaxis(X.reshape(2, 3, 2, 2, 3), 3, 0)),
    ),
    "int8 sum": (
        op(
            "EltwiseInt8",
            Given(np.int8([[10, 100]])),
            np.int8([[3, 90]]),
            EltwiseInt8={
                "type": "SUM",
                "inputQuan0": {"tensorScale": [1, 2]},
                "inputQuan1": {"tensorScale": [3, 1]},
                "outputQuan": {"tensorScale": [0.25, 1]},
            },
        ),
        [[5, 127]],
    ),
    "set difference": (op("SetDiff1D", Given(np.array([5, 1, 3, 1, 2])), [1, 9]), [5, 3, 2]),
    "gather nd with no indices": (op("GatherND", Given(X), Given(np.zeros((0, 3), np.int32))), np.zeros((0, 12))),
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mnn")
    jobs = [net.conversion(folder / f"{number}.mnn") for number, (net, _) in enumerate(CASES.values())]
    return dict(zip(CASES, engine.perform(jobs), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_matches_its_definition(saved, name):
    net, want = CASES[name]
    assert_close(computed(saved[name], net.inputs)[net.outputs[-1]].array, want)


@pytest.mark.parametrize(("op_type", "moments"), RANDOM.items())
def test_random_numbers_have_their_mean_and_deviation(tmp_path, op_type, moments):
    net = op(op_type, [200, 200], RandomUniform={"low": 2, "high": 5})
    drawn = computed(net.save(tmp_path / "random.mnn"), {})[net.outputs[0]].array
    assert (drawn.mean(), drawn.std()) == pytest.approx(moments, rel=0.05)


@pytest.mark.parametrize("training", [0, 1])
def test_dropout_follows_its_mode(tmp_path, training):
    net = op("Dropout", Given(np.ones(4000, np.float32)), 0.75, training)
    path = net.save(tmp_path / "dropout.mnn")
    result = computed(path, net.inputs)[net.outputs[0]].array
    assert set(result) == ({0, 4} if training else {1})
    assert result.mean() == pytest.approx(1, rel=0.1)
    assert (Trait.TRAINING in load(path).ops[-1].traits) == bool(training)


def test_every_op_has_a_case():
    """Only a static model has Interp3D, and test_converted makes one. test_language_models has the fused ops."""
    nets = [
        net for module in (test_arithmetic, test_images, test_movement, test_sequences) for net in module.NETS.values()
    ]
    tested = {each["type"] for net in (*nets, *(net for net, _ in CASES.values())) for each in net.ops}
    assert set(OPS) - tested - set(RANDOM) == {"Interp3D", "FusedLinear", "GatedRMSNorm"}
