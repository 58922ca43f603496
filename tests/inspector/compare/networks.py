"""Small ONNX networks of the usual kinds, with seeded weights."""

import numpy as np

from inspector.inputs.feed import InputOptions
from inspector.job import Job
from tests.oracles.onnx import make_model, node, noise, opened


class Net:
    """`net.Relu(x)` adds an op and gives its result's name. Arrays and numbers among the inputs become constants."""

    def __init__(self, *shape):
        self.inputs, self.nodes, self.constants = {"x": noise(*shape)}, [], {}

    def __getattr__(self, kind):
        def add(*inputs, name=None, outputs=1, **attributes):
            name = name or f"{kind.lower()}{len(self.nodes)}"
            results = [name] if outputs == 1 else [f"{name}.{slot}" for slot in range(outputs)]
            self.nodes.append(node(kind, [self._name(each) for each in inputs], results, name=name, **attributes))
            return name if outputs == 1 else results

        return add

    def _name(self, operand):
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand)
        name = f"k{len(self.constants)}"
        self.constants[name] = array.astype(np.float32) if array.dtype.kind == "f" else array
        return name

    def weight(self, *shape, fan_in=1):
        return noise(*shape, seed=len(self.nodes) * 8 + len(self.constants) + 1) / np.sqrt(fan_in)

    def conv(self, x, inputs, outputs, size=3, stride=1, group=1, **more):
        filters = self.weight(outputs, inputs // group, size, size, fan_in=inputs // group * size * size / 2)
        window = {"kernel_shape": [size] * 2, "pads": [size // 2] * 4, "strides": [stride] * 2, "group": group}
        return self.Conv(x, filters, self.weight(outputs) / 3, **window, **more)

    def normed(self, x, inputs, outputs, *args, **more):
        x = self.conv(x, inputs, outputs, *args, **more)
        scale, bias, mean, variance = self.weight(4, outputs) / 4
        return self.BatchNormalization(x, 1 + scale, bias, mean, 1 + variance**2)

    def dense(self, x, inputs, outputs):
        return self.Add(self.MatMul(x, self.weight(inputs, outputs, fan_in=inputs)), self.weight(outputs) / 3)

    def head(self, x, channels):
        return self.Gemm(self.Flatten(self.GlobalAveragePool(x)), self.weight(channels, 5), self.weight(5))

    def proto(self, *outputs):
        ends = dict.fromkeys(outputs or [self.nodes[-1].output[0]], (np.float32, None))
        return make_model(self.nodes, self.inputs, ends, self.constants)

    def model(self, *outputs):
        return opened(self.proto(*outputs))

    def job(self, *outputs, **more):
        return Job(self.model(*outputs), InputOptions(arrays=self.inputs), **more)


def resnet():
    net = Net(1, 3, 14, 18)
    x = net.MaxPool(net.Relu(net.normed("x", 3, 6)), kernel_shape=[2, 2], strides=[2, 2])
    for _ in range(3):
        x = net.Relu(net.Add(x, net.normed(net.Relu(net.normed(x, 6, 6)), 6, 6)))
    net.head(x, 6)
    return net


def mobilenet():
    net = Net(2, 3, 12, 12)
    x = net.HardSwish(net.normed("x", 3, 5, stride=2))
    for _ in range(2):
        wide = net.Relu(net.normed(net.Clip(net.normed(x, 5, 10, 1), 0.0, 6.0), 10, 10, group=10))
        gate = net.Sigmoid(net.conv(net.Relu(net.conv(net.GlobalAveragePool(wide), 10, 4, 1)), 4, 10, 1))
        x = net.Add(x, net.normed(net.Mul(wide, gate), 10, 5, 1))
    net.head(x, 5)
    return net


def shufflenet():
    net = Net(1, 3, 8, 8)
    x = net.Relu(net.normed("x", 3, 8))
    for _ in range(2):
        left, right = net.Split(x, axis=1, outputs=2)
        right = net.Relu(net.normed(net.normed(right, 4, 4, group=4), 4, 4, 1))
        groups = net.Reshape(net.Concat(left, right, axis=1), [1, 2, 4, 8, 8])
        x = net.Reshape(net.Transpose(groups, perm=[0, 2, 1, 3, 4]), [1, 8, 8, 8])
    net.head(net.conv(x, 8, 6, 1), 6)
    return net


def unet():
    net = Net(1, 2, 12, 16)
    top = net.LeakyRelu(net.conv("x", 2, 4), alpha=0.2)
    middle = net.Relu(net.normed(net.AveragePool(top, kernel_shape=[2, 2], strides=[2, 2]), 4, 6))
    bottom = net.Relu(net.conv(middle, 6, 6, stride=2))
    up = net.Relu(net.ConvTranspose(bottom, net.weight(6, 6, 2, 2, fan_in=6), strides=[2, 2], kernel_shape=[2, 2]))
    x = net.Relu(net.conv(net.Concat(middle, up, axis=1), 12, 4))
    x = net.Concat(top, net.Resize(x, "", [1.0, 1.0, 2.0, 2.0], mode="linear"), axis=1)
    net.Sigmoid(net.conv(x, 8, 2))
    return net


def transformer():
    net, x = Net(1, 6, 8), "x"
    for _ in range(2):
        normed = net.LayerNormalization(x, 1 + net.weight(8) / 4, net.weight(8) / 4)
        query, key, value = (
            net.Transpose(net.Reshape(net.dense(normed, 8, 8), [1, 6, 2, 4]), perm=order)
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        mixed = net.MatMul(net.Softmax(net.Mul(net.MatMul(query, key), 0.5), axis=-1), value)
        x = net.Add(x, net.dense(net.Reshape(net.Transpose(mixed, perm=[0, 2, 1, 3]), [1, 6, 8]), 8, 8))
        x = net.Add(x, net.dense(net.Relu(net.dense(x, 8, 12)), 12, 8))
    return net


NETWORKS = {each.__name__: each for each in (resnet, mobilenet, shufflenet, unet, transformer)}
