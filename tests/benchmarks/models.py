"""The models that are measured. Each is made once and then kept."""

import shutil
from functools import partial
from itertools import pairwise

import numpy as np

from tests.benchmarks.measure import FOLDER

FLOAT_MODELS = {"MobileNetV2": "mobilenet", "ResNet-18": "resnet", "MiniLM": "minilm"}
TOKENS = 128


def model(name):
    path = FOLDER / name
    if not path.exists():
        unfinished = path.with_name(f"unfinished-{name}")
        _MAKERS[name](unfinished)
        unfinished.replace(path)
    return path


def chain(bench, ops):
    name = f"ops_{ops}.mnn"
    return bench.scale / name if bench.scale else model(name)


def inputs_of(stem):
    random = np.random.default_rng(0)
    if stem != "minilm":
        return {"image": random.standard_normal((1, 3, 224, 224), np.float32)}
    ids = random.integers(1000, 30000, (1, TOKENS))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def _network(name, path):
    from tests.benchmarks import networks

    path.write_bytes(getattr(networks, name)().SerializeToString())


def _minilm(path):
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)


def _converted(stem, path):
    from tests.oracles.mnn import convert

    convert(model(f"{stem}.onnx"), path)


def _int8(path):
    from tests.oracles.tflite import mobilenet_v2, quantized

    path.write_bytes(quantized(mobilenet_v2(), np.int8).to_bytes())


def _chain(count, path):
    """Residual blocks of five ops on 8×8 tensors, each of which also reads the input."""
    from tests.oracles.mnn import from_json

    ops = []

    def add(op_type, reads, kind, **fields):
        name, parameters = f"{op_type.lower()}{len(ops)}", {"main_type": kind, "main": fields}
        ops.append({"type": op_type, "name": name, "inputIndexes": reads, "outputIndexes": [len(ops)], **parameters})
        return len(ops) - 1

    x = first = add("Input", [], "Input", dims=[8, 8], dformat="NCHW")
    for _ in range(count // 5):
        y = add("Permute", [add("BinaryOp", [x, first], "BinaryOp", opType="MUL")], "Permute", dims=[1, 0])
        y = add("BinaryOp", [add("Softmax", [y], "Axis", axis=1), x], "BinaryOp", opType="ADD")
        x = add("UnaryOp", [y], "UnaryOp", opType="TANH")
    from_json({"oplists": ops, "tensorName": [op["name"] for op in ops], "sourceType": "ONNX"}, path)
    path.with_suffix(".json").unlink()


def _large_tensors(path):
    """Tensors of 100 million elements."""
    from tests.oracles.onnx import make_model, node, save

    names = ["x", "wide", *(f"transposed{count}" for count in range(8))]
    nodes = [node("Expand", "x size", "wide"), node("Tanh", "wide", "transposed0")]
    nodes += [node("Transpose", [x], [y], perm=[0, 1, 3, 2]) for x, y in pairwise(names[2:])]
    inputs, constants = {"x": (np.float32, (1, 1, 1000, 1000))}, {"size": np.int64([1, 100, 1, 1])}
    save(make_model(nodes, inputs, names[-1], constants), path)


def _heavy(path, **options):
    from tests.benchmarks import heavy

    (heavy.write_mnn if path.suffix == ".mnn" else heavy.write_onnx)(path, **options)


_MAKERS = {
    "mobilenet.onnx": partial(_network, "mobilenet_v2"),
    "resnet.onnx": partial(_network, "resnet_18"),
    "minilm.onnx": _minilm,
    "detector.onnx": partial(_network, "text_detector"),
    "language_model.onnx": partial(_network, "language_model"),
    **{f"{stem}.mnn": partial(_converted, stem) for stem in (*FLOAT_MODELS.values(), "detector")},
    "int8.tflite": _int8,
    **{f"ops_{count}.mnn": partial(_chain, count) for count in (3000, 30000)},
    "large_tensors.onnx": _large_tensors,
    "heavy.onnx": _heavy,
    "heavy.mnn": partial(_heavy, four_bit=False),
    "four_bit.mnn": partial(_heavy, four_bit=True),
}
NAMES = tuple(_MAKERS)
