"""shapes.onnx: a ShuffleNet-style classifier, trained on drawn images. The ONNX graph itself is what trains."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch.nn import functional

from samples.make import shape_images
from samples.make.sketch import Sketch

STEPS, BATCH = 700, 32


def convolve(net: Sketch, name: str, x: str, given: int, made: int, *, kernel: int = 1, stride: int = 1) -> str:
    """With batch normalisation. One that keeps its channels and has a wide kernel is depthwise, and has no ReLU."""
    depthwise = kernel > 1 and given == made
    group = given if depthwise else 1
    weight = net.weight(f"{name}.weight", made, given // group, kernel, kernel, spread=0.2)
    window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [kernel // 2] * 4}
    x = net.op("Conv", f"{name}.conv", x, weight, group=group, **window)
    roles = {"scale": 1.0, "bias": 0.0, "mean": 0.0, "variance": 1.0}
    statistics = [net.constant(f"{name}.{role}", np.full(made, start)) for role, start in roles.items()]
    x = net.op("BatchNormalization", name if depthwise else f"{name}.norm", x, *statistics)
    return x if depthwise else net.op("Relu", name, x)


def unit(net: Sketch, n: int, x: str, channels: int, side: int, *, stride: int = 1) -> str:
    """A ShuffleNet V2 unit, whose result has this many channels and this side."""
    half = channels // 2
    if stride == 1:
        left, right = f"left{n}", f"right{n}"
        net.nodes.append(onnx.helper.make_node("Split", [x], [left, right], f"split{n}", axis=1))
    else:
        left = convolve(net, f"shrink{n}", x, half, half, kernel=3, stride=stride)
        left, right = convolve(net, f"left{n}", left, half, half), x
    right = convolve(net, f"expand{n}", right, half, half)
    right = convolve(net, f"depth{n}", right, half, half, kernel=3, stride=stride)
    right = convolve(net, f"mix{n}", right, half, half)
    groups = net.reshape(f"groups{n}", net.op("Concat", f"concat{n}", left, right, axis=1), -1, 2, half, side, side)
    swapped = net.op("Transpose", f"swap{n}", groups, perm=[0, 2, 1, 3, 4])
    return net.reshape(f"shuffled{n}", swapped, -1, channels, side, side)


def network() -> Sketch:
    net = Sketch()
    x = convolve(net, "stem", "image", 3, 12, kernel=3, stride=2)
    x = unit(net, 1, x, 12, 24)
    x = unit(net, 2, x, 24, 12, stride=2)
    x = unit(net, 3, x, 48, 6, stride=2)
    x = convolve(net, "gather", x, 48, 48, kernel=3)
    x = net.op("GlobalAveragePool", "pooled", convolve(net, "features", x, 48, 64))
    weight = net.weight("logits.weight", len(shape_images.CLASSES), 64, spread=0.1)
    bias = net.constant("logits.bias", np.zeros(len(shape_images.CLASSES)))
    net.op("Softmax", "classes", net.op("Gemm", "logits", net.op("Flatten", "flat", x), weight, bias, transB=1))
    return net


def logits(net: Sketch, constants: dict[str, Any], images: Any, *, training: bool) -> Any:
    rules: dict[str, Any] = {
        "Conv": lambda x, w, strides, pads, group, **_: functional.conv2d(x, w, None, strides, pads[0], 1, group),
        "BatchNormalization": lambda x, scale, bias, *seen: functional.batch_norm(x, *seen, scale, bias, training),
        "Relu": torch.relu,
        "Split": lambda x, axis: x.chunk(2, axis),
        "Concat": lambda *parts, axis: torch.cat(parts, axis),
        "Reshape": lambda x, shape: x.reshape(shape.tolist()),
        "Transpose": lambda x, perm: x.permute(perm),
        "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
        "Flatten": lambda x: x.flatten(1),
        "Gemm": lambda x, w, bias, **_: functional.linear(x, w, bias),
        "Softmax": lambda x: x.softmax(-1),
    }
    values = {**constants, "image": images}
    for node in net.nodes:
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        results = rules[node.op_type](*(values[name] for name in node.input), **attributes)
        values.update(zip(node.output, results if isinstance(results, tuple) else [results], strict=True))
    return values["logits"]


def train(net: Sketch) -> None:
    """In place: torch shares the memory of the sketch's constants."""
    torch.set_num_threads(1)
    constants = {name: torch.from_numpy(array) for name, array in net.constants.items()}
    learnt = [each.requires_grad_() for name, each in constants.items() if name.endswith(("weight", "scale", "bias"))]
    optimiser = torch.optim.AdamW(learnt)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, total_steps=STEPS)
    for step in range(STEPS):
        images, labels = map(torch.from_numpy, shape_images.labelled(BATCH, seed=step))
        optimiser.zero_grad()
        functional.cross_entropy(logits(net, constants, images, training=True), labels, label_smoothing=0.02).backward()
        optimiser.step()
        schedule.step()
    images, labels = map(torch.from_numpy, shape_images.labelled(1000, seed=STEPS))
    with torch.no_grad():
        right = int((logits(net, constants, images, training=False).argmax(1) == labels).sum())
    print(f"shapes.onnx gets {right} of {len(labels)} unseen images right")


def main() -> None:
    net = network()
    train(net)
    model = net.model(
        {"image": [1, 3, shape_images.SIDE, shape_images.SIDE]}, {"classes": [1, len(shape_images.CLASSES)]}
    )
    onnx.helper.set_model_props(model, {"classes": ", ".join(shape_images.CLASSES), "input": "RGB, pixel/255"})
    onnx.save(model, Path(__file__).parents[1] / "shapes.onnx")


if __name__ == "__main__":
    main()
