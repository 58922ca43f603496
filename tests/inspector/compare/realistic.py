"""Small networks with the traits of real ones: outputs of mixed scale, masks, outliers, recurrence and int8.

`hooked` holds the results that forward hooks would see, under module names that no tensor or op has.
"""

import numpy as np

from tests.inspector.compare.networks import Net
from tests.oracles.onnx import noise


class ModuleNet(Net):
    def __init__(self, *shape):
        super().__init__(*shape)
        self.hooked = {}

    def module(self, name, result):
        """Say that a module returns this result."""
        self.hooked[name] = result
        return result


def detector():
    net = ModuleNet(1, 3, 16, 16)
    x = "x"
    for stage, (inputs, outputs, stride) in enumerate([(3, 8, 2), (8, 8, 1), (8, 12, 2), (12, 12, 1)]):
        y = net.module(f"stages.{stage}.conv", net.conv(x, inputs, outputs, stride=stride))
        y = net.module(f"stages.{stage}.act", net.Mul(y, net.Sigmoid(y)))
        x = net.module(f"stages.{stage}", net.Add(x, y)) if inputs == outputs else y
    offsets = net.Sigmoid(net.module("box", net.conv(x, 12, 4, 1)))
    grid = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4) % 4
    boxes = net.Mul(net.Add(offsets, grid), 160.0)
    scores = net.Sigmoid(net.Sub(net.module("cls", net.conv(x, 12, 3, 1)), 4.0))
    net.module("output", net.Transpose(net.Reshape(net.Concat(boxes, scores, axis=1), [1, 7, 16]), perm=[0, 2, 1]))
    return net


def language_model():
    length, width, heads = 6, 16, 2
    net = ModuleNet(1)
    net.inputs = {"x": np.array([[5, 1, 4, 2, 9, 7]])}
    outlier = np.zeros((1, length, width))
    outlier[0, 0, 3] = 24_000
    mask = np.where(np.tri(length), 0, -1e9)
    angles = np.arange(length)[:, None] * np.tile(0.3 ** np.arange(4), 2)

    def linear(name, x, inputs, outputs):
        return net.module(name, net.MatMul(x, net.weight(inputs, outputs, fan_in=inputs)))

    def norm(name, x):
        root = net.Sqrt(net.Add(net.ReduceMean(net.Mul(x, x), axes=[-1]), 1e-5))
        return net.module(name, net.Mul(net.Div(x, root), 1 + net.weight(width) / 4))

    def split(x):
        return net.Transpose(net.Reshape(x, [1, length, heads, 8]), perm=[0, 2, 1, 3])

    def rotated(x):
        half = net.Concat(net.Neg(net.Slice(x, [4], [8], [3])), net.Slice(x, [0], [4], [3]), axis=3)
        return net.Add(net.Mul(x, np.cos(angles)), net.Mul(half, np.sin(angles)))

    x = net.module("embed", net.Gather(net.weight(12, width), "x"))
    for layer in range(3):
        name = f"layers.{layer}"
        normed = norm(f"{name}.norm1", x)
        query, key, value = (split(linear(f"{name}.attn.{each}", normed, width, width)) for each in "qkv")
        scores = net.Mul(net.MatMul(rotated(query), net.Transpose(rotated(key), perm=[0, 1, 3, 2])), 0.35)
        mixed = net.Transpose(net.MatMul(net.Softmax(net.Add(scores, mask), axis=-1), value), perm=[0, 2, 1, 3])
        x = net.Add(x, linear(f"{name}.attn.o", net.Reshape(mixed, [1, length, width]), width, width))
        normed = norm(f"{name}.norm2", x)
        gate = linear(f"{name}.mlp.gate", normed, width, 24)
        gate = net.module(f"{name}.mlp.act", net.Mul(gate, net.Sigmoid(gate)))
        change = linear(f"{name}.mlp.down", net.Mul(gate, linear(f"{name}.mlp.up", normed, width, 24)), 24, width)
        x = net.module(name, net.Add(x, net.Add(change, outlier) if layer == 0 else change))
    linear("head", norm("norm", x), width, 12)
    return net


def unet():
    net = ModuleNet(1, 2, 12, 16)

    def block(name, x, inputs, outputs, **more):
        x = net.module(f"{name}.conv", net.conv(x, inputs, outputs, **more))
        scale, bias, mean, variance = net.weight(4, outputs) / 4
        x = net.module(f"{name}.bn", net.BatchNormalization(x, 1 + scale, bias, mean, 1 + variance**2))
        return net.module(f"{name}.relu", net.Relu(x))

    top = block("down1", "x", 2, 4)
    middle = block("down2", net.module("pool", net.MaxPool(top, kernel_shape=[2, 2], strides=[2, 2])), 4, 6)
    bottom = block("bottom", middle, 6, 6, stride=2)
    up = net.ConvTranspose(bottom, net.weight(6, 6, 2, 2, fan_in=6), strides=[2, 2], kernel_shape=[2, 2])
    x = block("up2", net.Concat(middle, net.module("deconv", up), axis=1), 12, 4)
    x = net.module("upsample", net.Resize(x, "", [1.0, 1.0, 2.0, 2.0], mode="linear"))
    x = block("up1", net.Concat(top, x, axis=1), 8, 4)
    net.module("output", net.Sigmoid(net.module("head", net.conv(x, 4, 2, 1))))
    return net


def recurrent_net():
    net = ModuleNet(10, 1, 6)
    x = net.module("act", net.Tanh(net.module("project", net.dense("x", 6, 8))))
    for name in ("lstm1", "lstm2"):
        weights = [net.weight(1, 32, 8, fan_in=4) + each for each in (0, 0.01)]
        y = net.LSTM(x, *weights, net.weight(1, 64) / 4, hidden_size=8, outputs=3)[0]
        x = net.Add(x, net.module(name, net.Squeeze(y, [1])))
    gain = net.module("gate", net.Sigmoid(net.module("mask", net.dense(x, 8, 6))))
    net.module("output", net.Add(net.Mul(gain, "x"), 1000.0))
    return net


def int8_cnn():
    net = ModuleNet(2, 3, 10, 10)

    def quantised(x, scale, zero_point):
        steps = net.QuantizeLinear(x, scale, np.int8(zero_point))
        return net.DequantizeLinear(steps, scale, np.int8(zero_point))

    def conv(name, x, inputs, outputs, stride=1):
        filters = np.rint(noise(outputs, inputs, 3, 3, seed=len(net.nodes)) * 40).clip(-127, 127).astype(np.int8)
        weight = net.DequantizeLinear(filters, (inputs * 9) ** -0.5 / 30)
        y = net.Conv(x, weight, net.weight(outputs) / 3, kernel_shape=[3, 3], pads=[1] * 4, strides=[stride] * 2)
        return net.module(name, quantised(net.Relu(y), 0.03, -128))

    x = conv("conv1", quantised("x", 0.03, 0), 3, 6)
    x = net.module("add", quantised(net.Add(x, conv("conv2", x, 6, 6)), 0.05, -128))
    x = net.module("pool", quantised(net.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]), 0.05, -128))
    x = conv("conv3", x, 6, 8, stride=2)
    net.module("output", quantised(net.Gemm(net.Flatten(x), net.weight(72, 5, fan_in=72), net.weight(5)), 0.05, 0))
    return net


NETWORKS = {each.__name__: each for each in (detector, language_model, unet, recurrent_net, int8_cnn)}
