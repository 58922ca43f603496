import pytest

from runtime.model import SourceLine
from tests.oracles.onnx import make_model, node, noise, opened


def op_with(**metadata):
    relu = node("Relu", "x", "y")
    for key, value in metadata.items():
        relu.metadata_props.add(key=f"pkg.torch.onnx.{key}", value=value)
    return opened(make_model([relu], {"x": noise(2)}, "y")).ops[0]


@pytest.mark.parametrize(
    ("scopes", "module"),
    [
        ("['', 'model', 'model.layers.17', 'model.layers.17.self_attn', 'relu']", "model.layers.17.self_attn"),
        ("['', 'relu']", ""),
        ("['']", ""),
        ("['_empty_nn_module_stack_from_metadata_hook', 'sym_size_int_2']", ""),
        ("no list", ""),
    ],
)
def test_an_op_has_the_module_that_pytorch_names(scopes, module):
    assert op_with(name_scopes=scopes).scope == (tuple(module.split(".")) if module else ())


@pytest.mark.parametrize(
    ("files", "chosen"),
    [
        (["/p/net.py", "/v/site-packages/torch/nn/a.py", "/p/unit.py", "/v/site-packages/torch/ao/b.py"], 2),
        (["C:\\p\\net.py", "C:\\v\\Lib\\site-packages\\torch\\nn\\modules\\conv.py"], 0),
        (["/p/net.py", "/v/site-packages/torchvision/models/resnet.py"], 1),
        (["/home/me/torch/net.py", "/src/pytorch/torch/nn/modules/conv.py", "<eval_with_key>.3"], 0),
        (["/v/site-packages/torch/nn/modules/conv.py"], None),
    ],
)
def test_the_source_is_the_last_frame_outside_torch(files, chosen):
    trace = "\n  ".join(f'File "{file}", line {10 + at}, in forward\n    x = f(x)' for at, file in enumerate(files))
    assert op_with(stack_trace=trace).source == (None if chosen is None else SourceLine(files[chosen], 10 + chosen))
