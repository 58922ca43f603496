"""Runs a model in LiteRT and writes its tensors as an opscope dump. It needs only NumPy and ai-edge-litert.

    python litert_driver.py MODEL.tflite INPUTS.npz FOLDER [SETTING=VALUE ...]

The settings are those in SETTINGS, where the first value of each is its default, and `signature`.

LiteRT's option to preserve tensors would split XNNPACK's work into single ops. So a copy of the model that lists
every tensor as an output runs beside the plain one.
"""

from __future__ import annotations

import json
import struct
import sys
from collections.abc import Mapping
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

Array = np.ndarray[Any, Any]

KERNELS = {"xnnpack": "AUTO", "none": "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "reference": "BUILTIN_REF"}
SETTINGS = {
    "threads": [str(count) for count in range(1, 257)],
    "delegate": [*KERNELS, "gpu"],
    "precision": ["fp32", "fp16"],
}
TYPES = {
    getattr(schema.TensorType, name.upper()): np.dtype(name)
    for name in (
        "bool",
        "float16",
        "float32",
        "float64",
        *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)),
    )
}
HYBRID = (
    "For an op with float inputs and int8 weights, XNNPACK rounds the input to another grid than LiteRT's own kernels "
    "do, which opscope follows. -E delegate=none compares with those."
)
XNNPACK_FP16 = 1 | 2 | 4  # Its flags: keep the int8 and uint8 kernels, and force fp16.
OUTPUTS_SLOT, SIGNATURES_SLOT = 8, 18  # in the vtables of SubGraph and of Model


class Driver:
    def __init__(self, model: str, settings: Mapping[str, str]) -> None:
        self.path, self.content = Path(model), Path(model).read_bytes()
        self.settings = {key: values[0] for key, values in SETTINGS.items()} | dict(settings)
        self.model = schema.Model.GetRootAs(self.content)
        signatures = map(self.model.SignatureDefs, range(self.model.SignatureDefsLength()))
        self.signatures = {(each.SignatureKey() or b"").decode(): each for each in signatures}
        for key, value in settings.items():
            if (values := {**SETTINGS, "signature": [*self.signatures]}.get(key)) is None:
                sys.exit(f"LiteRT has no setting {key!r}. Its settings are {', '.join(SETTINGS)}.")
            if value not in values:
                known = "a number from 1 to 256" if key == "threads" else f"one of {', '.join(values)}"
                sys.exit(f"LiteRT's {key} is {known}, and not {value!r}.")
        self.number = self.signatures[settings["signature"]].SubgraphIndex() if "signature" in settings else 0
        self.graph = self.model.Subgraphs(self.number)
        self.first = sum(self.model.Subgraphs(each).TensorsLength() for each in range(self.number))
        self.outputs = _indices(self.graph.OutputsAsNumpy())
        is_compiled = self.settings["precision"] == "fp16" or self.settings["delegate"] == "gpu"
        if is_compiled and (self.number or self.settings["delegate"] in ("none", "reference")):
            sys.exit("fp16 and the GPU need delegate=xnnpack or delegate=gpu, and the model's first signature.")
        self.api = CompiledApi if is_compiled else InterpreterApi

    def name(self, tensor: int) -> str:
        return (self.graph.Tensors(tensor).Name() or b"").decode(errors="replace")

    def feed(self, arrays: Mapping[str, Array]) -> dict[int, Array]:
        """The input arrays by tensor index. If tensors share a name, opscope appends the index to it."""
        found = {}
        for tensor in _indices(self.graph.InputsAsNumpy()):
            names = f"{self.name(tensor)}%{self.first + tensor}", self.name(tensor)
            if (array := next((arrays[name] for name in names if name in arrays), None)) is None:
                sys.exit(f"The inputs have no array named {names[1]!r}.")
            found[tensor] = array.astype(TYPES.get(self.graph.Tensors(tensor).Type(), array.dtype), order="C")
        return found

    @cached_property
    def inner(self) -> list[int]:
        """Results that come from constants alone are left out, since XNNPACK cannot fold an output."""
        graph, found = self.graph, list[int]()
        constant = {each for each in range(graph.TensorsLength()) if self._is_stored(graph.Tensors(each))}
        constant.difference_update(_indices(graph.InputsAsNumpy()))
        for op in map(graph.Operators, range(graph.OperatorsLength())):
            inputs, outputs = _indices(op.InputsAsNumpy()), _indices(op.OutputsAsNumpy())
            if inputs and constant.issuperset(inputs):
                constant.update(outputs)
            else:
                found += (each for each in outputs if graph.Tensors(each).Type() in TYPES and each not in self.outputs)
        return found

    def _is_stored(self, tensor: Any) -> bool:
        buffer = self.model.Buffers(tensor.Buffer()) if tensor.Buffer() else None
        return bool(buffer and (buffer.DataLength() or buffer.Offset() > 1)) and not tensor.IsVariable()

    def _has_hybrid_ops(self) -> bool:
        ops = map(self.graph.Operators, range(self.graph.OperatorsLength()))
        types = ([self.graph.Tensors(each).Type() for each in _indices(op.InputsAsNumpy())[:2]] for op in ops)
        return self.settings["delegate"] == "xnnpack" and [schema.TensorType.FLOAT32, schema.TensorType.INT8] in types

    @cached_property
    def plain(self) -> InterpreterApi | CompiledApi:
        return self.api(self, self.content, self.outputs)

    @cached_property
    def watched(self) -> InterpreterApi | CompiledApi:
        """The model with its inner tensors as further outputs.

        The longer list of outputs is appended to the file's bytes, and the graph's offset is pointed at it.
        """
        content, table = bytearray(self.content + bytes(-len(self.content) % 4)), self.graph._tab
        outputs, place = [*self.outputs, *self.inner], table.Pos + table.Offset(OUTPUTS_SLOT)
        struct.pack_into("<I", content, place, len(content) - place)
        return self.api(self, bytes(content) + np.array([len(outputs), *outputs], "<i4").tobytes(), outputs)

    def dump(self, inputs: str, folder: str, inner: bool = True) -> None:
        given, entries = self.feed(np.load(inputs)), list[dict[str, Any]]()
        outputs = self.plain.run(given)
        watched = self.watched.run(given) if inner else outputs
        is_half = self.settings["precision"] == "fp16"

        def keep(tensor: int, array: Array, **more: str) -> None:
            with np.errstate(over="ignore"):
                if is_half and array.dtype == np.float32 and np.array_equal(array, array.astype("e"), equal_nan=True):
                    array = array.astype(np.float16)
            entry = {"name": self.name(tensor), "index": self.first + tensor, **more, "file": f"{len(entries):04}.npy"}
            entries.append({**entry, "shape": array.shape, "dtype": array.dtype.name})
            np.save(Path(folder, entries[-1]["file"]), array)

        Path(folder).mkdir(parents=True)
        for tensor in (each for each in given if given[each].dtype in TYPES.values()):
            keep(tensor, given[tensor], role="input")
        for tensor in self.inner if inner else ():
            keep(tensor, watched[tensor])
        for tensor, array in outputs.items():
            keep(tensor, array, role="output")
            if not np.array_equal(array, watched[tensor], equal_nan=True):
                keep(tensor, watched[tensor], name=f"{self.name(tensor)} (watched)", role="watched output")
        types = [each["dtype"] for each in entries if "float" in each["dtype"] and each.get("role") != "input"]
        note = f"LiteRT computed {types.count('float32')} of {len(types)} float results in float32, and not in fp16."
        notes = [note] if is_half and "float32" in types else []
        engine = {
            "hints": [HYBRID] if self._has_hybrid_ops() else [],
            "name": "LiteRT",
            "version": version("ai-edge-litert"),
            "backend": self.plain.backend(),
        }
        about = {"format": "opscope-dump", "version": 1, "kind": "npy", "model": self.path.name}
        manifest = {**about, "driver": {**engine, "settings": self.settings, "notes": notes}, "tensors": entries}
        Path(folder, "manifest.json").write_text(json.dumps(manifest, indent=1))


class InterpreterApi:
    def __init__(self, driver: Driver, content: bytes, outputs: list[int]) -> None:
        kernels, threads = (
            getattr(OpResolverType, KERNELS.get(driver.settings["delegate"], "AUTO")),
            driver.settings["threads"],
        )
        self.engine = Interpreter(
            model_content=content, num_threads=int(threads), experimental_op_resolver_type=kernels
        )
        self.driver, self.shapes = driver, list[tuple[int, ...]]()
        self.outputs = [each for each in outputs if driver.graph.Tensors(each).Type() in TYPES]

    def run(self, inputs: Mapping[int, Array]) -> dict[int, Array]:
        engine, number = self.engine, self.driver.number
        if number:
            runner = engine.get_signature_runner(self.driver.settings["signature"])
            runner(**{name: inputs[details["index"]] for name, details in runner.get_input_details().items()})
        else:
            if (shapes := [array.shape for array in inputs.values()]) != self.shapes or not shapes:
                for tensor, array in inputs.items():
                    engine.resize_tensor_input(tensor, array.shape)
                engine.allocate_tensors()  # This resets the variables, so it is done only when it must be.
                self.shapes = shapes
            for tensor, array in inputs.items():
                engine.set_tensor(tensor, array)
            engine.invoke()
        return {tensor: engine.get_tensor(tensor, number) for tensor in self.outputs}

    def backend(self) -> str:
        if self.driver.settings["delegate"] == "reference":
            return "cpu, with reference kernels"
        parts = sum(op["op_name"] == "DELEGATE" for op in self.engine._get_ops_details())
        if self.driver.number and self.driver.settings["delegate"] == "xnnpack":  # LiteRT lists only the first graph.
            return "cpu, with XNNPACK where it applies"
        return f"cpu, with XNNPACK in {parts} partition{'s' * (parts > 1)}" if parts else "cpu, without XNNPACK"


class CompiledApi:
    """Only this interface offers fp16 and the GPU."""

    def __init__(self, driver: Driver, content: bytes, outputs: list[int]) -> None:
        from ai_edge_litert.compiled_model import CompiledModel
        from ai_edge_litert.hardware_accelerator import HardwareAccelerator
        from ai_edge_litert.options import CpuOptions, GpuOptions, Options

        settings, table, unsigned = driver.settings, driver.model._tab, bytearray(content)
        if offset := table.Offset(SIGNATURES_SLOT):  # Without signatures, the buffers follow the graph's own lists.
            struct.pack_into("<I", unsigned, table.Vector(offset) - 4, 0)
        self.on_gpu, self.graph, self.outputs = settings["delegate"] == "gpu", driver.graph, outputs
        cpu = CpuOptions(num_threads=int(settings["threads"]), xnnpack_flags=None if self.on_gpu else XNNPACK_FP16)
        options = Options(cpu_options=cpu)
        if self.on_gpu:
            gpu = GpuOptions(enforce_f32=settings["precision"] == "fp32")
            options = Options(HardwareAccelerator.GPU | HardwareAccelerator.CPU, cpu_options=cpu, gpu_options=gpu)
        self.content = bytes(unsigned)  # The engine reads it for as long as it lives.
        self.engine = CompiledModel.from_buffer(self.content, options=options)
        self.sizer, self.is_resized = InterpreterApi(driver, content, outputs), False

    def run(self, inputs: Mapping[int, Array]) -> dict[int, Array]:
        from ai_edge_litert.tensor_buffer import TensorBuffer

        for position, (tensor, array) in enumerate(inputs.items()):
            if self.is_resized or list(array.shape) != _indices(self.graph.Tensors(tensor).ShapeAsNumpy()):
                self.engine.resize_input_tensor(position, array.shape, strict=False)
                self.is_resized = True
        sources, results = self.engine.create_input_buffers(0), self.engine.create_output_buffers(0)
        sized = self.sizer.run(inputs) if self.is_resized else {}
        if sized:  # Its own buffers would still have the sizes that the file states.
            results = [TensorBuffer.create_from_host_memory(np.array(each, ndmin=1)) for each in sized.values()]
        for buffer, array in zip(sources, inputs.values(), strict=True):
            buffer.write(array)
        self.engine.run_by_index(0, sources, results)
        found = {}
        for tensor, buffer in zip(self.outputs, results, strict=True):
            shape, dtype = buffer.get_tensor_details()["shape"], TYPES[self.graph.Tensors(tensor).Type()]
            shape = sized[tensor].shape if sized else shape
            found[tensor] = np.array(buffer.read(int(np.prod(shape)), dtype.type), dtype).reshape(shape)
        return found

    def backend(self) -> str:
        whole = self.engine.is_fully_accelerated()
        if self.on_gpu:
            return "gpu" if whole else "cpu, and the gpu for the ops that it takes, if any"
        return "cpu, with XNNPACK for " + ("every op" if whole else "the ops that it takes")


def _indices(vector: Any) -> list[int]:
    """The schema gives 0 for a vector that is absent, and -1 for an input that is left out."""
    return [each for each in vector.tolist() if each >= 0] if isinstance(vector, np.ndarray) else []


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    Driver(sys.argv[1], dict(each.partition("=")[::2] for each in sys.argv[4:])).dump(sys.argv[2], sys.argv[3])
