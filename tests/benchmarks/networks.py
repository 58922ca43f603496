"""Well-known architectures in ONNX with seeded weights. Batch norm is folded away, as an exporter leaves it."""

import numpy as np

from tests.oracles.onnx import make_model, node


class _Network:
    def __init__(self, input_name="image"):
        self.nodes, self.constants, self.channels = [], {"zero": np.float32(0), "six": np.float32(6)}, {input_name: 3}
        self.random = np.random.default_rng(0)

    def op(self, kind, *inputs, channels=None, **attributes):
        name = f"{kind.lower()}{len(self.nodes)}"
        self.nodes.append(node(kind, inputs, name, **attributes))
        self.channels[name] = channels or self.channels[inputs[0]]
        return name

    def weight(self, *shape, variance):
        name = f"weight{len(self.constants)}"
        self.constants[name] = self.random.standard_normal(shape, np.float32) * np.float32(variance**0.5)
        return name

    def constant(self, array):
        name = f"constant{len(self.constants)}"
        self.constants[name] = array
        return name

    def conv(self, x, outputs, kernel=1, stride=1, groups=1, gain=2):
        inputs = self.channels[x] // groups
        weight = self.weight(outputs, inputs, kernel, kernel, variance=gain / (inputs * kernel**2))
        window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [kernel // 2] * 4}
        return self.op("Conv", x, weight, self.weight(outputs, variance=0.01), channels=outputs, group=groups, **window)

    def classifier(self, x):
        features = self.op("Flatten", self.op("GlobalAveragePool", x))
        weight = self.weight(1000, self.channels[x], variance=1 / self.channels[x])
        logits = self.op("Gemm", features, weight, self.weight(1000, variance=0.01), transB=1)
        return make_model(self.nodes, {"image": (np.float32, (1, 3, 224, 224))}, logits, self.constants)


def mobilenet_v2():
    net = _Network()

    def relu6(x):
        return net.op("Clip", x, "zero", "six")

    x = relu6(net.conv("image", 32, 3, 2))
    stages = (1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)
    for expansion, outputs, blocks, stride in stages:
        for block in range(blocks):
            inner = net.channels[x] * expansion
            y = relu6(net.conv(x, inner)) if expansion > 1 else x
            y = net.conv(relu6(net.conv(y, inner, 3, 1 if block else stride, groups=inner)), outputs, gain=1)
            x = net.op("Add", x, y) if block else y
    return net.classifier(relu6(net.conv(x, 1280)))


def resnet_18():
    net = _Network()
    x = net.op("Relu", net.conv("image", 64, 7, 2))
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for outputs in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = outputs // net.channels[x]
        y = net.conv(net.op("Relu", net.conv(x, outputs, 3, stride)), outputs, 3, gain=1)
        x = net.op("Relu", net.op("Add", y, x if stride == 1 else net.conv(x, outputs, 1, stride, gain=1)))
    return net.classifier(x)


def text_detector():
    """Like PP-OCRv4's detector at 1280×1280: a depthwise backbone, a feature pyramid and a full-size score map."""
    net = _Network()

    def affine(x):
        return net.op("Add", net.op("Mul", x, net.constant(np.float32([1.1]))), net.constant(np.float32([0.1])))

    def layer(x, outputs, *window, **options):
        return affine(net.op("HardSwish", affine(net.conv(x, outputs, *window, **options))))

    def enlarged(x, factor):
        return net.op("Resize", x, "", net.constant(np.float32([1, 1, factor, factor])), mode="nearest")

    def excited(x):
        squeezed = net.op("Relu", net.conv(net.op("GlobalAveragePool", x), net.channels[x] // 4))
        return net.op("Add", x, net.op("Mul", x, net.op("HardSigmoid", net.conv(squeezed, net.channels[x]))))

    x, levels = net.conv("image", 16, 3, 2), []
    for outputs, kernel, stride, blocks in (32, 3, 1, 1), (48, 3, 2, 2), (96, 3, 2, 2), (192, 5, 2, 5), (384, 5, 2, 4):
        for block in range(blocks):
            x = layer(x, net.channels[x], kernel, 1 if block else stride, groups=net.channels[x], gain=1)
            x = layer(x, outputs)
        levels.append(x)
    pyramid = []
    for level in reversed(levels[1:]):
        lateral = excited(net.conv(level, 96, gain=1))
        pyramid.append(net.op("Add", lateral, enlarged(pyramid[-1], 2)) if pyramid else lateral)
    maps = [enlarged(excited(net.conv(level, 24, 3, gain=0.2)), 8 >> place) for place, level in enumerate(pyramid)]
    x = net.conv(net.op("Concat", *maps, axis=1, channels=96), 24, 3)
    for outputs in (24, 1):
        weight = net.weight(24, outputs, 2, 2, variance=1 / 24)
        x = net.op("ConvTranspose", net.op("Relu", x), weight, strides=[2, 2], channels=outputs)
    scores = net.op("Sigmoid", x)
    return make_model(net.nodes, {"image": (np.float32, (1, 3, 1280, 1280))}, scores, net.constants)


def language_model(layers=30, width=576, heads=9, key_heads=3, hidden=1536, vocabulary=49152):
    """The sizes of SmolLM2-135M, without a cache, for up to 1,024 tokens."""
    net, size, longest = _Network("ids"), width // heads, 1024

    def op(kind, *inputs, **attributes):
        names = [each if isinstance(each, str) else net.constant(np.asarray(each)) for each in inputs]
        return net.op(kind, *names, channels=width, **attributes)

    def linear(x, inputs, outputs):
        return op("MatMul", x, net.weight(inputs, outputs, variance=1 / inputs))

    def normalised(x):
        mean = op("ReduceMean", op("Pow", x, np.float32(2)), axes=[-1])
        scaled = op("Mul", x, op("Reciprocal", op("Sqrt", op("Add", mean, np.float32(1e-5)))))
        return op("Mul", scaled, np.ones(width, np.float32))

    def projected(x, count):
        return op("Transpose", op("Reshape", linear(x, width, count * size), [1, -1, count, size]), perm=[0, 2, 1, 3])

    def rotated(x):
        first, second = (op("Slice", x, [start], [start + size // 2], [3]) for start in (0, size // 2))
        return op("Add", op("Mul", x, cos), op("Mul", op("Concat", op("Neg", second), first, axis=3), sin))

    def repeated(x):
        return op("Reshape", op("Expand", op("Unsqueeze", x, [2]), [heads // key_heads, 1, 1]), [1, heads, -1, size])

    tokens = op("Shape", "ids", start=1)
    angles = np.outer(np.arange(longest), np.tile(1e5 ** -(np.arange(0, size, 2) / size), 2)).astype(np.float32)
    cos, sin = (op("Slice", table, [0], tokens, [0]) for table in (np.cos(angles), np.sin(angles)))
    future = np.triu(np.full((longest, longest), np.finfo(np.float32).min), 1)
    mask = op("Slice", future, [0, 0], op("Concat", tokens, tokens, axis=0))
    embeddings = net.weight(vocabulary, width, variance=0.01)
    x = op("Gather", embeddings, "ids")
    for _ in range(layers):
        y = normalised(x)
        queries, keys = rotated(projected(y, heads)), repeated(rotated(projected(y, key_heads)))
        scores = op("MatMul", op("Mul", queries, np.float32(size**-0.5)), op("Transpose", keys, perm=[0, 1, 3, 2]))
        y = op("MatMul", op("Softmax", op("Add", scores, mask)), repeated(projected(y, key_heads)))
        x = op("Add", x, linear(op("Reshape", op("Transpose", y, perm=[0, 2, 1, 3]), [1, -1, width]), width, width))
        y = normalised(x)
        gate = linear(y, width, hidden)
        y = op("Mul", op("Mul", gate, op("Sigmoid", gate)), linear(y, width, hidden))
        x = op("Add", x, linear(y, hidden, width))
    logits = op("MatMul", normalised(x), op("Transpose", embeddings))
    return make_model(net.nodes, {"ids": (np.int64, (1, "tokens"))}, logits, net.constants)
