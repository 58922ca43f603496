"""ONNX models for the real converter: what it makes of them is what users' files look like."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper

from runtime.value import Array
from samples.make.sketch import Sketch


@dataclass(frozen=True)
class Source:
    name: str
    model: onnx.ModelProto
    feed: dict[str, Array]
    config: str = ""


def sources() -> Iterator[Source]:
    yield recurrence()
    yield speech()
    yield stylised()
    yield perceptron("dynamic_int8", _quantised("DYNAMIC_QUANT", 8))
    yield perceptron("mixed_bits", _quantised("WEIGHT_QUANT", 0))
    for bits in (1, 3, 8, 12, 16):
        yield embeddings(bits)


def recurrence() -> Source:
    """A recurrent cell, run until its state stops changing."""
    body = Sketch()
    mixed = body.op("MatMul", "mixed", "state", body.weight("cell", 8, 8, spread=0.2))
    new = body.op("Tanh", "new_state", body.op("Add", "driven", mixed, "drive"))
    change = body.op("Abs", "distance", body.op("Sub", "difference", new, "state"))
    total = body.op("ReduceSum", "change", change, keepdims=0)
    body.op("Greater", "moving", total, body.constant("enough", 0.01))
    # This converter gives a reader of carried value k the value k - 2, so two spare ones follow the state.
    spares = [body.op("Neg", f"spare{i}_out", f"spare{i}") for i in range(2)]
    carried = [_info(name, 1, 8) for name in ("state", "spare0", "spare1")]
    graph = helper.make_graph(
        body.nodes,
        "cell",
        [_info("turn", kind=TensorProto.INT64), _info("going", kind=TensorProto.BOOL), *carried],
        [_info("moving", kind=TensorProto.BOOL), *(_info(name, 1, 8) for name in (new, *spares))],
        [onnx.numpy_helper.from_array(array, name) for name, array in body.constants.items()],
    )
    net = Sketch()
    drive = net.op("MatMul", "drive", "x", net.weight("encoder", 5, 8, spread=0.4))
    net.constants["always"] = np.array(True)
    starts = [net.op("Tanh", "start", drive), *(net.constant(f"zeros{i}", np.zeros((1, 8))) for i in range(2))]
    operands = [net.constant("most_turns", 20), "always", *starts]
    net.nodes.append(helper.make_node("Loop", operands, ["unused0", "unused1", "settled"], "settle", body=graph))
    net.op("Softmax", "y", net.op("MatMul", "scores", "settled", net.weight("decoder", 8, 3, spread=1)))
    return Source("recurrence", net.model({"x": [1, 5]}, {"y": [1, 3]}), {"x": _random(1, 5)})


def speech() -> Source:
    """A Conformer-like block over any number of frames: a gated convolution, masked attention and a greedy choice."""
    net = Sketch()
    window = {"kernel_shape": [3], "pads": [1, 1], "dilations": [1], "strides": [1]}
    wide = net.op("Conv", "wide", "x", net.weight("wide.w", 16, 6, 3, spread=0.3), **window)
    net.nodes.append(helper.make_node("Split", [wide], ["signal", "gate"], "halves", axis=1))
    gated = net.op("Mul", "gated", "signal", net.op("Sigmoid", "opening", "gate"))
    local = net.op("Conv", "local", gated, net.weight("local.w", 8, 1, 3, spread=0.5), group=8, **window)
    frames = net.op("Transpose", "frames", local, perm=[0, 2, 1])
    centred = net.op("Sub", "centred", frames, net.op("ReduceMean", "mean", frames, axes=[-1], keepdims=1))
    squares = net.op("Pow", "squares", centred, net.constant("two", 2.0))
    variance = net.op("ReduceMean", "variance", squares, axes=[-1], keepdims=1)
    spread = net.op("Sqrt", "spread", net.op("Add", "padded", variance, net.constant("epsilon", 1e-5)))
    normal = net.op("Div", "normal", centred, spread)
    heads = net.op("Transpose", "heads", net.reshape("parted", normal, 0, -1, 2, 4), perm=[0, 2, 1, 3])
    scores = net.op("MatMul", "scores", heads, net.op("Transpose", "keys", heads, perm=[0, 1, 3, 2]))
    length = net.op("Gather", "length", net.op("Shape", "shape", "x"), net.constant("time_axis", 2))
    times = net.op("Range", "times", net.constant("zero", 0), length, net.constant("one", 1))
    future = net.op("Less", "future", net.op("Unsqueeze", "rows", times, net.constant("axis", [1])), times)
    mask = net.op("Mul", "mask", net.op("Cast", "hidden", future, to=TensorProto.FLOAT), net.constant("low", -1e4))
    weights = net.op("Softmax", "attention", net.op("Add", "masked", scores, mask), axis=-1)
    mixed = net.op("Transpose", "joined", net.op("MatMul", "attended", weights, heads), perm=[0, 2, 1, 3])
    logits = net.op("MatMul", "logits", net.reshape("flat", mixed, 0, -1, 8), net.weight("out", 8, 5, spread=1))
    net.op("LogSoftmax", "y", logits, axis=2)
    return Source("speech", net.model({"x": [1, 6, "frames"]}, {"y": [1, "frames", 5]}), {"x": _random(1, 6, 11)})


def stylised() -> Source:
    """The converter leaves the first InstanceNorm in NCHW, and puts the one after the convolution in NHWC."""
    net = Sketch()

    def normalised(name: str, x: str) -> str:
        return net.op("InstanceNormalization", name, x, *(net.weight(f"{name}.{part}", 4, spread=1) for part in "wb"))

    window = {"kernel_shape": [1, 1], "pads": [0] * 4, "dilations": [1, 1], "strides": [1, 1]}
    normalised("first", "x")
    normalised("second", net.op("Conv", "mixed", "x", net.weight("mixed.w", 4, 4, 1, 1, spread=1), **window))
    shape = (1, 4, 4, 4)
    model = net.model({"x": [*shape]}, {"first": [*shape], "second": [*shape]})
    return Source("stylised", model, {"x": _random(*shape)})


def perceptron(name: str, config: str) -> Source:
    net = Sketch()
    hidden = net.op("Relu", "active", net.op("MatMul", "hidden", "x", net.weight("first", 32, 24, spread=0.3)))
    net.op("Gemm", "y", hidden, net.weight("second", 24, 24, spread=0.3), net.weight("bias", 24, spread=1), transB=1)
    return Source(name, net.model({"x": [2, 32]}, {"y": [2, 24]}), {"x": _random(2, 32)}, config)


def embeddings(bits: int) -> Source:
    """Gather shows the engine's decoded weights, where its Python build fails to load a quantised MatMul.

    Tables with few different numbers, or nearly all zeros, make the converter choose its other encodings.
    """
    net, shape = Sketch(), (6, 128)
    rare = net.rng.random(shape) < 0.04
    rare[:, :2] = True
    tables = {
        "dense": _random(*shape),
        "few": net.rng.integers(-2, 3, shape) / 4,
        "rare": np.sign(_random(*shape)) * rare,
    }
    if bits > 8:  # the converter crashes on those encodings of wider integers
        tables = {"dense": tables["dense"]}
    for name, table in tables.items():
        net.op("Gather", name, net.constant(f"{name}.table", table), "rows")
    model = net.model({"rows": [6]}, {name: [*shape] for name in tables}, TensorProto.INT32)
    return Source(f"weights_{bits}bit", model, {"rows": np.arange(6, dtype=np.int32)}, _quantised("WEIGHT_QUANT", bits))


def _quantised(kind: str, bits: int) -> str:
    settings = {"quant_type": kind, "bit_num": bits, "min_quant_weight_size": 0, "min_quant_weight_channel": 1}
    return "[common_quant_param]\n" + "".join(f"{key}={value}\n" for key, value in settings.items())


def _info(name: str, *shape: int, kind: int = TensorProto.FLOAT) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, shape)


def _random(*shape: int) -> Array:
    return np.random.RandomState(1).standard_normal(shape).astype(np.float32)
