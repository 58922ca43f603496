"""Small models for the tests of inputs and exports."""

from pathlib import Path

import numpy as np
import onnx

from inspector.inputs.feed import InputOptions
from inspector.inputs.feed_builder import feed
from runtime.load import load
from runtime.model import Graph, Model, Tensor
from runtime.value import Value


def tensor(name="x", shape=(1, 3), dtype="float32", **more):
    return {"name": name, "shape": shape, "dtype": None if dtype is None else np.dtype(dtype), **more}


def taking(*inputs, **more):
    """A model that has these inputs and no ops."""
    tensors = tuple(Tensor(index, **each) for index, each in enumerate(inputs))
    indices = tuple(range(len(tensors)))
    return Model(Path("net.onnx"), "onnx", tensors, (), (Graph(0, "main", (), indices, indices),), indices, **more)


def fed(model, *sources, **options):
    """The arrays by name, and the notes as one text."""
    found = feed(model, InputOptions(tuple(map(str, sources)), **options), model.inputs)
    return {model.labels[index]: value.array for index, value in found.values.items()}, " ".join(found.notes)


def one(source, options=None, **declared):
    (array,) = fed(taking(tensor(**declared)), source, **(options or {}))[0].values()
    return array


def holding(arrays):
    """A model with a tensor for each array, and their values."""
    model = taking(*(tensor(name, np.shape(array), np.asarray(array).dtype) for name, array in arrays.items()))
    return model, [(index, Value.of(array)) for index, array in enumerate(arrays.values())]


def from_text(text, folder):
    path = folder / "net.onnx"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}'), path)
    return load(path)


def accumulator(folder):
    """A stream whose state is the sum of its frames."""
    return from_text(
        """g (float[1, 2] frame, float[1, 2] state_in) => (float[1, 2] y, float[1, 2] state_out)
        { y = Neg(frame)  state_out = Add(frame, state_in) }""",
        folder,
    )


def numbered_files(folder, count):
    """Frames for `accumulator`, filled with 1, 2, 3 and so on."""
    folder.mkdir()
    for number in range(count):
        np.save(folder / f"{number}.npy", np.full((1, 2), number + 1, np.float32))
    return folder
