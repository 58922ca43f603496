"""Small ONNX models for testing the debugger, with what they should compute written out in NumPy."""

import numpy as np

from inspector.debugger.commands import execute
from inspector.debugger.core import Debugger
from inspector.inputs.feed import InputOptions
from inspector.job import Job
from runtime.record import DEFAULT_MEMORY
from tests.oracles.onnx import make_graph, make_model, node, noise, save

X = noise(2, 8)
W = noise(8, 8, seed=1)


def residual(folder):
    """a = x @ w; b = relu(a); c = a + b; d = tanh(c); y = d * x"""
    nodes = [
        node("MatMul", "x w", "a", name="dense"),
        node("Relu", "a", "b", name="block/relu"),
        node("Add", "a b", "c", name="block/add"),
        node("Tanh", "c", "d"),
        node("Mul", "d x", "y"),
    ]
    return save(make_model(nodes, {"x": X}, "y", {"w": W}), folder / "residual.onnx")


def looping(folder, trips=3):
    """y = -(s), where s starts as x and becomes (s + x) * half in each iteration. None loops for ever."""
    flag = (np.bool_, ())
    body = make_graph(
        [node("Add", "s x", "sum"), node("Mul", "sum half", "next"), node("Identity", "go", "again")],
        {"iteration": (np.int64, ()), "go": flag, "s": X},
        {"again": flag, "next": X},
        name="body",
    )
    constants = {"half": np.float32(0.5), "true": np.array(True)} | ({"trips": np.int64(trips)} if trips else {})
    nodes = [
        node("Loop", f"{'trips' if trips else '_'} true x", "last", body=body, name="loop"),
        node("Neg", "last", "y"),
    ]
    return save(make_model(nodes, {"x": X}, "y", constants), folder / "loop.onnx")


def making_nan(folder):
    """The logarithm of negative numbers, two ops before the output."""
    nodes = [node("Neg", "x", "a"), node("Log", "a", "b"), node("Relu", "b", "c"), node("Add", "c x", "y")]
    return save(make_model(nodes, {"x": X}, "y"), folder / "nan.onnx")


def with_unknown_op(folder):
    nodes = [node("Relu", "x", "a"), node("acme.Mystery", "a", "b"), node("Neg", "b", "y")]
    return save(make_model(nodes, {"x": X}, "y"), folder / "unknown.onnx")


def debugger_for(path, memory=DEFAULT_MEMORY, **options):
    arrays = {"x": X} if path.suffix == ".onnx" and path.parent.name != "samples" else None
    return Debugger(Job.open(path, InputOptions(arrays=arrays), **options), memory)


def say(debugger, *lines):
    """Run commands, and give the last one's text."""
    return [execute(debugger, line).text() for line in lines][-1]


def array(debugger, name):
    return debugger.read(debugger.model.find_tensor(name)).array
