"""ONNX graphs written op by op, so that every op and tensor has a short name, and their conversion to MNN."""

import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

Shapes = dict[str, list[int | str]]


@dataclass
class Sketch:
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: dict[str, NDArray[Any]] = field(default_factory=dict)
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def op(self, kind: str, name: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def constant(self, name: str, contents: ArrayLike) -> str:
        array = np.asarray(contents)
        self.constants[name] = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        return name

    def weight(self, name: str, *shape: int, spread: float) -> str:
        return self.constant(name, self.rng.normal(0, spread, shape))

    def reshape(self, name: str, source: str, *shape: int) -> str:
        return self.op("Reshape", name, source, self.constant(f"{name}.shape", shape))

    def model(self, inputs: Shapes, outputs: Shapes, input_type: int = onnx.TensorProto.FLOAT) -> onnx.ModelProto:
        graph = helper.make_graph(
            self.nodes,
            "sample",
            [helper.make_tensor_value_info(name, input_type, shape) for name, shape in inputs.items()],
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in outputs.items()],
            [numpy_helper.from_array(array, name) for name, array in self.constants.items()],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        onnx.checker.check_model(model, full_check=True)
        return model


def run_mnn_tool(tool: str, *arguments: object, makes: Path, folder: Path) -> None:
    """MNN's own scripts install packages and send usage logs, so this calls the native module behind them."""
    makes.unlink(missing_ok=True)
    call = f"import _tools; _tools.{tool}({[tool, *map(str, arguments)]!r})"
    done = subprocess.run([sys.executable, "-c", call], cwd=folder, capture_output=True, text=True, check=False)
    if not makes.exists():  # the tools report success whatever happened
        raise SystemExit(f"{tool} did not make {makes}:\n{done.stdout}{done.stderr}")


def save_mnn(model: onnx.ModelProto, path: Path, **inputs: Any) -> None:
    """Write the converted model, with its input beside it."""
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder, "source.onnx"))
        command = ["-f", "ONNX", "--modelFile", "source.onnx", "--MNNModel", path]
        run_mnn_tool("mnnconvert", *command, makes=path, folder=Path(folder))
    np.savez_compressed(path.with_suffix(".input.npz"), **inputs)
