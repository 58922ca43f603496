"""The MNN samples with seeded weights: a transformer, an overflow in half precision, and a baked size."""

from pathlib import Path

import numpy as np
import onnx

from samples.make import shape_images
from samples.make.sketch import Sketch, save_mnn

FOLDER = Path(__file__).resolve().parents[1]
WIDTH, HEADS = 32, 2


def linear(net: Sketch, name: str, x: str, given: int, made: int) -> str:
    return net.op("MatMul", name, x, net.weight(f"{name}.weight", given, made, spread=given**-0.5))


def normalise(net: Sketch, name: str, x: str) -> str:
    scale, bias = net.constant(f"{name}.scale", np.ones(WIDTH)), net.weight(f"{name}.bias", WIDTH, spread=0.1)
    return net.op("LayerNormalization", name, x, scale, bias, axis=-1)


def attend(net: Sketch, x: str) -> str:
    def heads(name: str, order: list[int]) -> str:
        split = net.reshape(f"{name}.split", linear(net, name, x, WIDTH, WIDTH), 1, -1, HEADS, WIDTH // HEADS)
        return net.op("Transpose", f"{name}.heads", split, perm=order)

    scores = net.op("MatMul", "scores", heads("query", [0, 2, 1, 3]), heads("key", [0, 2, 3, 1]))
    scaled = net.op("Mul", "scaled", scores, net.constant("scale", (WIDTH // HEADS) ** -0.5))
    attention = net.op("Softmax", "attention", scaled, axis=-1)
    attended = net.op("MatMul", "attended", attention, heads("value", [0, 2, 1, 3]))
    merged = net.reshape("merged", net.op("Transpose", "by_token", attended, perm=[0, 2, 1, 3]), 1, -1, WIDTH)
    return net.op("Add", "residual", x, linear(net, "projected", merged, WIDTH, WIDTH))


def transformer() -> None:
    net = Sketch()
    words = net.op("Gather", "words", net.weight("vocabulary", 256, WIDTH, spread=1), "tokens")
    zero, one = net.constant("zero", [0]), net.constant("one", [1])
    length = net.op("Gather", "length", net.op("Shape", "shape", "tokens"), one)
    places = net.op("Slice", "places", net.weight("positions", 128, WIDTH, spread=0.5), zero, length, zero)
    x = normalise(net, "norm2", attend(net, normalise(net, "norm1", net.op("Add", "embedded", words, places))))
    wide = linear(net, "wide", x, WIDTH, 2 * WIDTH)
    gated = net.op("Mul", "gated", wide, net.op("Sigmoid", "gate", wide))
    net.op("Add", "hidden", x, linear(net, "narrow", gated, 2 * WIDTH, WIDTH))
    model = net.model({"tokens": [1, "length"]}, {"hidden": [1, "length", WIDTH]}, onnx.TensorProto.INT64)
    save_mnn(model, FOLDER / "transformer.mnn", tokens=np.array([list(b"hello, tensors")], np.int32))


def convolve(net: Sketch, name: str, x: str, given: int, made: int, *, patch: int = 1, gain: float = 1) -> str:
    weight = net.weight(f"{name}.weight", made, given, patch, patch, spread=gain / given**0.5 / patch)
    return net.op("Conv", name, x, weight, strides=[patch] * 2)


def overflow() -> None:
    """Queries and keys fit in float16, and so do the scaled scores; a few of the scores between them do not."""
    net, side = Sketch(), shape_images.SIDE // 6
    patches = convolve(net, "patches", "image", 3, 16, patch=6)
    query, key, value = (
        net.reshape(f"{name}.flat", convolve(net, name, patches, 16, 16, gain=gain), 1, 16, -1)
        for name, gain in (("query", 170), ("key", 170), ("value", 1))
    )
    net.constants["key.weight"] = (net.constants["key.weight"] + net.constants["query.weight"]) / 2  # like finds like
    scores = net.op("MatMul", "scores", net.op("Transpose", "query.rows", query, perm=[0, 2, 1]), key)
    attention = net.op("Softmax", "attention", net.op("Mul", "scaled", scores, net.constant("scale", 0.25)), axis=-1)
    attended = net.op("MatMul", "attended", value, net.op("Transpose", "attention.columns", attention, perm=[0, 2, 1]))
    residual = net.op("Add", "residual", patches, net.reshape("grid", attended, 1, 16, side, side))
    net.op("Sigmoid", "mask", convolve(net, "logits", residual, 16, 1))
    model = net.model({"image": [1, 3, shape_images.SIDE, shape_images.SIDE]}, {"mask": [1, 1, side, side]})
    save_mnn(model, FOLDER / "overflow.mnn", image=shape_images.as_input(shape_images.example()))


def baked() -> None:
    """Height and width are declared free, but two Reshapes hold the sizes that the model was traced with."""
    net, side = Sketch(), shape_images.SIDE // 4
    patches = convolve(net, "patches", "image", 3, 16, patch=4)
    shares = net.op("Softmax", "shares", net.reshape("flat", patches, 1, 16, side * side), axis=-1)
    focused = net.op("Mul", "focused", patches, net.reshape("grid", shares, 1, 16, side, side))
    net.op("Conv", "saliency", focused, net.weight("saliency.weight", 1, 16, 3, 3, spread=4), pads=[1] * 4)
    model = net.model({"image": [1, 3, "height", "width"]}, {"saliency": [1, 1, "rows", "columns"]})
    save_mnn(model, FOLDER / "baked.mnn", image=shape_images.as_input(shape_images.example()))


if __name__ == "__main__":
    transformer()
    overflow()
    baked()
