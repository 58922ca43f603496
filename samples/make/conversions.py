"""shapes.onnx as MNN models: converted well, converted wrongly, and quantised badly."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from samples.make import shape_images
from samples.make.sketch import run_mnn_tool, save_mnn

FOLDER = Path(__file__).resolve().parents[1]
SOURCE = FOLDER / "shapes.onnx"


def misplaced_padding() -> onnx.ModelProto:
    """One strided convolution padded as TensorFlow's SAME would: every shape stays right."""
    model = onnx.load(SOURCE)
    (node,) = (node for node in model.graph.node if node.name == "depth2.conv")
    (pads,) = (each for each in node.attribute if each.name == "pads")
    pads.ints[:] = [0, 0, 1, 1]
    return model


def loud_channel(channel: int = 5, gain: float = 512) -> onnx.ModelProto:
    """The same function, with one channel of expand3 made huge and scaled back by the op that reads it."""
    model = onnx.load(SOURCE)
    factors = {"expand3.scale": gain, "expand3.bias": gain, "depth3.weight": 1 / gain}
    for tensor in model.graph.initializer:
        if tensor.name in factors:
            array = numpy_helper.to_array(tensor).copy()
            array[channel] *= factors[tensor.name]
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    return model


def quantise(source: Path, target: Path) -> None:
    """With MNN's own calibrator."""
    with tempfile.TemporaryDirectory() as name:
        folder, rng = Path(name), np.random.default_rng(0)
        (folder / "pictures").mkdir()
        for number, kind in enumerate(shape_images.CLASSES * 16):
            shape_images.at_random(kind, rng).save(folder / "pictures" / f"{number}.png")
        settings = {
            "format": "RGB",
            "mean": [0.0] * 3,
            "normal": [1 / 255] * 3,
            "width": shape_images.SIDE,
            "height": shape_images.SIDE,
            "path": "pictures/",
            "feature_quantize_method": "KL",
            "weight_quantize_method": "MAX_ABS",
        }
        (folder / "settings.json").write_text(json.dumps(settings))
        run_mnn_tool("mnnquant", source, "int8.mnn", "settings.json", makes=folder / "int8.mnn", folder=folder)
        shutil.copyfile(folder / "int8.mnn", target)
    shutil.copyfile(source.with_suffix(".input.npz"), target.with_suffix(".input.npz"))


def main() -> None:
    picture = shape_images.example()
    picture.save(FOLDER / "shapes.png")
    image = shape_images.as_input(picture)
    save_mnn(onnx.load(SOURCE), FOLDER / "shapes.mnn", image=image)
    save_mnn(misplaced_padding(), FOLDER / "shapes_faulty.mnn", image=image)
    save_mnn(loud_channel(), FOLDER / "shapes_float.mnn", image=image)
    quantise(FOLDER / "shapes_float.mnn", FOLDER / "shapes_int8.mnn")


if __name__ == "__main__":
    main()
