"""Detection, and MediaPipe's transposed convolution."""

import struct

import numpy as np
import pytest
from flatbuffers import flexbuffers

from tests.oracles.tflite import Builder, grid, litert
from tests.runtime.formats.tflite.compare import OPTIMISED, agree, in_opscope, integers, normal, opened, single


def ssd(*, uint8=False, classes=3, **changes):
    attrs = {"max_detections": 12, "max_classes_per_detection": 1, "num_classes": classes, "nms_score_threshold": 0.5}
    attrs |= {"nms_iou_threshold": 0.4, "y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0, **changes}
    anchors = np.concatenate([integers(0, 255, 60, 2), integers(40, 99, 60, 2)], 1)
    scores = np.random.default_rng(0).permutation(240).reshape(1, 60, 4)
    parts = (integers(0, 255, 1, 60, 6), 1 / 64, 128), (scores, 1 / 256, 0), (anchors, 1 / 256, 0)
    net = Builder()
    inputs = [
        net.input(steps.astype(np.uint8), grid(scale, zero)) if uint8 else net.input(np.float32((steps - zero) * scale))
        for steps, scale, zero in parts
    ]
    stored = list(flexbuffers.Dumps(attrs))
    net.op("TFLite_Detection_PostProcess", *inputs, out=[np.float32] * 4, customOptions=stored)
    return net


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"uint8": True},
        {"classes": 4},
        {"max_classes_per_detection": 2},
        {"nms_score_threshold": 230 / 256},
        {"nms_score_threshold": 2.0},
        {"use_regular_nms": True},
        {"use_regular_nms": True, "detections_per_class": 2, "classes": 4},
    ],
    ids=str,
)
def test_ssd_post_process(how):
    net = ssd(**how)
    want, got = litert(net, OPTIMISED), in_opscope(net)
    *lists, count = net.graph.outputs
    np.testing.assert_array_equal(got[count].array, want[count])
    filled = int(want[count].item()) * how.get("max_classes_per_detection", 1)
    for slot in lists:  # LiteRT leaves the rest as it found it in memory
        assert got[slot].shape == want[slot].shape
        np.testing.assert_allclose(got[slot].array[:, :filled], want[slot][:, :filled], 1e-6)
        assert not got[slot].array[:, filled:].any()


def test_custom_options_become_attributes():
    assert opened(ssd(use_regular_nms=True)).ops[0].attrs.items() >= {"num_classes": 3, "use_regular_nms": True}.items()


@pytest.mark.parametrize("sigma", [None, 0.0, 0.3])
@pytest.mark.parametrize("limit", [4, 50])
def test_non_max_suppression(sigma, limit):
    operands = normal(30, 4), np.abs(normal(30)), limit, 0.3, 0.2
    if sigma is None:
        agree(single("NON_MAX_SUPPRESSION_V4", *operands, out=[np.int32, np.int32]))
    else:
        agree(single("NON_MAX_SUPPRESSION_V5", *operands, sigma, out=[np.int32, np.float32, np.int32]))


@pytest.mark.parametrize(
    ("padding", "kernel", "size"), [(1, 2, (8, 12)), (1, 4, (8, 12)), (1, 3, (8, 12)), (2, 3, (9, 13))]
)
def test_mediapipe_transposed_convolution(padding, kernel, size):
    net = Builder()
    operands = net.input(normal(1, 4, 6, 3)), normal(2, kernel, kernel, 3), normal(2)
    stored = list(struct.pack("<3i", padding, 2, 2))
    out = net.op("Convolution2DTransposeBias", *operands, out=net.tensor(shape=(1, *size, 2)), customOptions=stored)
    at_stored_size = agree(net, kernels="BUILTIN")[out].array
    net.graph.tensors[out].shape = []
    np.testing.assert_array_equal(in_opscope(net)[out].array, at_stored_size)
