"""Real exports against the modules that they were made from."""

import pytest

import inspector
from tests.pytorch.architectures import ARCHITECTURES, built
from tests.pytorch.exports import all_exports
from tests.pytorch.faults import with_fault

FAULTS = {
    "ResNet": [
        ("other weights", "3.conv2"),
        ("no bias", "4.bn2"),
        ("activation", "4.relu"),
        ("other weights", "2.bn1"),
    ],
    "MobileNetV3": [("flipped kernel", "2.depthwise.0"), ("epsilon", "2.project.1")],
    "U-Net": [("align_corners", "grow"), ("weights 3% off", "deconv")],
    "ShuffleNet detector": [("padding mode", "backbone.3.branch.1.0"), ("no bias", "box")],
    "LSTM and GRU": [("other weights", "gru"), ("softmax axis", "classes.1")],
    "ViT": [("other weights", "blocks.1.norm2"), ("weights 3% off", "blocks.0.linear1")],
    "BERT": [("other weights", "norm"), ("softmax axis", "layers.1.attention.softmax")],
    "Llama": [("epsilon", "layers.1.norm1"), ("weights 3% off", "layers.0.attention.k")],
    "Super-resolution": [("activation", "body.2"), ("flipped kernel", "leave.0")],
}


@pytest.fixture(scope="module", params=ARCHITECTURES)
def exported(request, tmp_path_factory):
    module, inputs = built(ARCHITECTURES[request.param])
    files = all_exports(module, inputs, tmp_path_factory.mktemp("exports"))
    assert len(files) >= 3
    return request.param, module, inputs, files


def test_a_right_export_agrees(exported):
    _, module, inputs, files = exported
    for path in files.values():
        result = inspector.diff(path, module, inputs)
        assert result.agrees, result


def test_a_fault_is_named_by_its_module(exported):
    title, module, inputs, files = exported
    for kind, name in FAULTS[title]:
        faulty = with_fault(module, kind, name)
        named = {file: inspector.diff(path, faulty, inputs).first["module"] for file, path in files.items()}
        assert named == dict.fromkeys(files, name), kind
