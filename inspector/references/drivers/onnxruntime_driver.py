"""Runs a model in onnxruntime and writes its tensors as an opscope dump. It needs only NumPy and onnxruntime.

    python onnxruntime_driver.py MODEL.onnx INPUTS.npz FOLDER [SETTING=VALUE ...]

The settings are threads, optimization (all, extended, basic or none), provider (such as cpu or cuda), and any of the
session's configuration entries, such as session.x64quantprecision=1.

Further outputs would stop onnxruntime from fusing ops. So the graph that it has optimised is saved, and a copy of
that, in which every tensor is an output, runs beside the plain session.
"""

from __future__ import annotations

import json
import os
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

Array = np.ndarray[Any, Any]

LEVELS = {"all": "ENABLE_ALL", "extended": "ENABLE_EXTENDED", "basic": "ENABLE_BASIC", "none": "DISABLE_ALL"}
DEFAULTS = {"threads": "1", "optimization": "all", "provider": "cpu"}
BLOCKED = "com.microsoft.nchwc"  # the domain of the ops that keep channels in blocks
INTEGER_PRODUCTS = ("QLinearConv", "QLinearMatMul", "QGemm", "Integer", "DynamicQuantize", "QAttention")
TYPE_CODES = {"float32": 1, "uint8": 2, "int8": 3}
KEEPS_SCALE = ("Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "MaxPool", "NhwcMaxPool", "Resize")


class GraphNode(NamedTuple):
    name: str
    type: str
    domain: str
    inputs: list[str]
    outputs: list[str]


class Driver:
    def __init__(self, model: str, settings: Mapping[str, str]) -> None:
        self.model, self.settings = model, DEFAULTS | dict(settings)
        self.notes: list[str] = []
        available = onnxruntime.get_available_providers()
        # The Azure provider sends tensors to a server.
        providers = {each.removesuffix("ExecutionProvider").lower(): each for each in available if "Azure" not in each}
        for key, known in (("optimization", LEVELS), ("provider", providers)):
            if self.settings[key] not in known:
                sys.exit(f"This onnxruntime's {key} is one of {', '.join(known)}, and not {self.settings[key]!r}.")
        if not self.settings["threads"].isdecimal() or not 0 < int(self.settings["threads"]) <= 256:
            sys.exit(f"onnxruntime's threads is a number from 1 to 256, and not {self.settings['threads']!r}.")
        if unknown := [key for key in settings if key not in DEFAULTS and "." not in key]:
            known_keys = f"{', '.join(DEFAULTS)}, and configuration entries such as session.x64quantprecision"
            sys.exit(f"onnxruntime has no setting {unknown[0]!r}. Its settings are {known_keys}.")
        self.providers = [*dict.fromkeys([providers[self.settings["provider"]], "CPUExecutionProvider"])]

    def options(self, level: str | None = None) -> Any:
        options = onnxruntime.SessionOptions()
        name = f"ORT_{LEVELS[level or self.settings['optimization']]}"
        options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, name)
        options.intra_op_num_threads, options.log_severity_level = int(self.settings["threads"]), 4
        for key in self.settings.keys() - DEFAULTS:
            options.add_session_config_entry(key, self.settings[key])
        return options

    def session(self, model: str | bytes, options: Any) -> Any:
        return onnxruntime.InferenceSession(model, options, providers=self.providers)

    @cached_property
    def plain(self) -> Any:
        return self.session(self.model, self.options())

    @cached_property
    def watched(self) -> tuple[Any, list[GraphNode]]:
        self.scratch = tempfile.TemporaryDirectory()  # It lives as long as the session that maps its weights.
        path, options = Path(self.scratch.name, "optimised.onnx"), self.options()
        options.optimized_model_filepath = str(path)
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
        try:
            self.session(self.model, options)
            return self._with_all_outputs(path, self.options("none"))
        except Exception:  # noqa: BLE001  (Its errors share no narrower class.)
            self.notes.append(
                "onnxruntime cannot save and reload this model's optimised graph, so the inner tensors come from the "
                "file's own graph, in which fewer ops are fused."
            )
            return self._with_all_outputs(Path(self.model), self.options())

    def _with_all_outputs(self, path: Path, options: Any) -> tuple[Any, list[GraphNode]]:
        """The scales and zero points of quantised ops become outputs too."""
        model = path.read_bytes()
        graph = _fields(_fields(model)[7][0])
        nodes, outputs = [_node(_fields(each)) for each in graph[1]], {_text(_fields(each)[1]) for each in graph[12]}
        stored = {_text(fields[8]) for fields in map(_fields, graph[5]) if len(fields[1]) <= 1}
        quantised = (node for node in nodes if "Q" in node.type or "Integer" in node.type or "quantize" in node.type)
        scales = (name for node in quantised for name in node.inputs if name in stored)
        names = dict.fromkeys([*(name for node in nodes for name in node.outputs if name), *scales])
        more = _field(7, *(_field(12, _field(1, name.encode())) for name in names if name not in outputs))
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(path.parent))
        return self.session(model + more, options), nodes  # Protobuf merges this second graph into the first.

    def run(self, session: Any, inputs: Mapping[str, Array]) -> dict[str, Array]:
        if missing := [each.name for each in session.get_inputs() if each.name not in inputs]:
            sys.exit(f"The inputs have no array named {missing[0]!r}.")
        if odd := [each for each in session.get_inputs() if not _is_numpy_type(each.type)]:
            sys.exit(f"onnxruntime cannot be given {odd[0].name!r} from Python, since it is {odd[0].type}.")
        names = [each.name for each in session.get_outputs() if _is_numpy_type(each.type)]
        taken = {each.name for each in (*session.get_inputs(), *session.get_overridable_initializers())}
        feed = {name: array for name, array in inputs.items() if name in taken}
        return dict(zip(names, session.run(names, feed), strict=True)) if names else {}

    def dump(self, inputs: str, folder: str, inner: bool = True) -> None:
        given = dict(np.load(inputs))
        outputs = self.run(self.plain, given)
        tensors: list[tuple[dict[str, Any], Array]] = [({"name": n, "role": "input"}, a) for n, a in given.items()]
        watched = self.run(self.watched[0], given) if inner else outputs
        tensors += (each for each in self._inner(watched) if each[0]["name"] not in outputs) if inner else ()
        for name, array in outputs.items():
            tensors.append(({"name": name, "role": "output"}, array))
            if array.dtype.kind != "O" and not np.array_equal(array, watched[name], equal_nan=True):
                tensors.append(({"name": f"{name} (watched)", "role": "watched output", "tensor": name}, watched[name]))
        Path(folder).mkdir(parents=True)
        entries: list[dict[str, Any]] = []
        for entry, array in (each for each in tensors if each[1].dtype.kind not in "OU"):
            entries.append({**entry, "shape": array.shape, "dtype": array.dtype.name, "file": f"{len(entries):04}.npy"})
            np.save(Path(folder, entries[-1]["file"]), array)
        about = {"format": "opscope-dump", "version": 1, "kind": "npy", "model": Path(self.model).name}
        driver = {**self.describe(), "hints": [*self._hints(watched)] if inner else []}
        manifest = {**about, "driver": driver, "tensors": entries}
        Path(folder, "manifest.json").write_text(json.dumps(manifest, indent=1))

    def profile(self, inputs: str, fewest: int, most: int, seconds: float) -> dict[str, Any]:
        """Plain runs take turns with profiled ones. The profile and the optimised graph go beside the inputs."""
        given, folder = dict(np.load(inputs)), Path(inputs).parent
        self.settings.setdefault("session.force_spinning_stop", "1")  # Idle threads would slow the other session.
        options, graph = self.options(), str(folder / "optimised.onnx")
        options.enable_profiling, options.profile_file_prefix = True, str(folder / "profile")
        if self.settings["provider"] == "cpu":  # A graph with nodes that a provider has compiled cannot be saved.
            options.optimized_model_filepath = graph
            options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
        profiled, plain = self.session(self.model, options), list[tuple[float, float]]()
        for session in (self.plain, profiled):
            self.run(session, given)
        feed = {each.name: given[each.name] for each in self.plain.get_inputs()}
        names = [each.name for each in self.plain.get_outputs() if _is_numpy_type(each.type)]
        deadline = time.perf_counter() + seconds
        while len(plain) < fewest or (len(plain) < most and time.perf_counter() < deadline):
            start_cpu, start = time.process_time(), time.perf_counter()
            self.plain.run(names, feed)
            plain.append((time.perf_counter() - start, time.process_time() - start_cpu))
            profiled.run(names, feed)
        files = {"profile": profiled.end_profiling(), "graph": options.optimized_model_filepath}
        return {"driver": self.describe(), "plain": plain, **files}

    def describe(self) -> dict[str, Any]:
        backend = self.plain.get_providers()[0].removesuffix("ExecutionProvider").lower()
        asked = self.settings["provider"]
        fallback = [f"onnxruntime could not start its {asked} provider, so it ran on the {backend}."] * (
            asked != backend
        )
        version = onnxruntime.__version__
        return {
            "name": "onnxruntime",
            "version": version,
            "backend": backend,
            "settings": self.settings,
            "notes": fallback + self.notes,
        }

    def _hints(self, arrays: Mapping[str, Array]) -> Iterator[str]:
        """Known ways in which onnxruntime departs from the ops' definitions, if this graph and CPU allow for them."""
        nodes = self.watched[1]
        products = (node for node in nodes if any(word in node.type for word in INTEGER_PRODUCTS))
        signed = (
            name for node in products for name in node.inputs[1:] if name in arrays and arrays[name].dtype == "i1"
        )
        if next(signed, None) and self._saturates():
            yield (
                "On this CPU, as on any x86 without VNNI, onnxruntime saturates sums of uint8 × int8 products at 16 "
                "bits. For a QDQ model, the session option session.x64quantprecision=1 avoids it; try it with -E. "
                "For any model, so does quantising with reduce_range or with uint8 weights."
            )
        if any(node.type == "MatMulNBits" for node in nodes):
            yield (
                "At accuracy_level 4, MatMulNBits rounds its input to int8, and onnxruntime chooses that level when it "
                "fuses DequantizeLinear with MatMul. The session option session.qdq_matmulnbits_accuracy_level=1 "
                "avoids it; try it with -E."
            )

    def _saturates(self) -> bool:
        result = self._probe("MatMulInteger", "", np.full((2, 64), 255, "u1"), np.full((64, 16), 127, "i1"))
        return result[0, 0] != 64 * 255 * 127

    def _inner(self, arrays: Mapping[str, Array]) -> Iterator[tuple[dict[str, Any], Array]]:
        nodes, blocked = self.watched[1], set[str]()
        scales = _scales(nodes, arrays)
        for node in nodes:
            if node.type != "ReorderOutput" and (node.domain == BLOCKED or blocked.intersection(node.inputs)):
                blocked.update(node.outputs)
            for slot, name in enumerate(node.outputs):
                if (array := arrays.get(name)) is None:
                    continue
                entry: dict[str, Any] = {"name": name, "op": node.name, "type": node.type, "slot": slot}
                if name in scales:
                    entry["quantization"] = scales[name]
                if name in blocked and array.ndim == 4 and array.shape[1] % self.block == 0:
                    batch, channels, height, width = array.shape
                    array = array.reshape(batch, channels // self.block, height, width, self.block)
                    array = np.moveaxis(array, 4, 2).reshape(batch, channels, height, width)
                    entry["padded_channels"] = True
                    if node.name.endswith("_nchwc"):  # Such a node is named after the tensor that it stands for.
                        entry["tensor"] = node.name.removesuffix("_nchwc").removesuffix("_bn")
                yield entry, array

    @cached_property
    def block(self) -> int:
        """How many channels this CPU keeps together."""
        return self._probe("ReorderInput", BLOCKED, np.ones((1, 4, 1, 1), np.float32)).shape[1]

    def _probe(self, op_type: str, domain: str, *operands: Array) -> Array:
        """The result of a model of one op."""
        feed = {f"x{slot}": array for slot, array in enumerate(operands)}
        reads = (_field(1, name.encode()) for name in feed)
        node = _field(1, *reads, _field(2, b"y"), _field(4, op_type.encode()), _field(7, domain.encode()))
        types = {name: _field(2, _field(1, bytes([8, TYPE_CODES[array.dtype.name]]))) for name, array in feed.items()}
        inputs = (_field(11, _field(1, name.encode()), types[name]) for name in feed)
        opsets = _field(8, _field(1, BLOCKED.encode()), b"\x10\x01"), _field(8, b"\x10\x0d")  # versions 1 and 13
        model = b"".join([b"\x08\x08", _field(7, node, *inputs, _field(12, _field(1, b"y"))), *opsets])
        return self.session(model, self.options("none")).run(None, feed)[0]


def _is_numpy_type(name: str) -> bool:
    return name.startswith("tensor(") and not any(
        word in name for word in ("bfloat", "float8", "float4", "int4", "int2")
    )


def _scales(nodes: list[GraphNode], arrays: Mapping[str, Array]) -> dict[str, dict[str, Any]]:
    """The optimised graph holds bare integers. Each quantised op reads them with their scale and zero point behind."""
    found: dict[str, dict[str, Any]] = {}
    for node in reversed(nodes):
        if node.type in KEEPS_SCALE and node.outputs[0] in found:
            found.setdefault(node.inputs[0], found[node.outputs[0]])
        for names in zip(node.inputs, node.inputs[1:], node.inputs[2:], strict=False):
            if "Q" in node.type.upper() and all(name in arrays for name in names):
                data, scale, zero = (arrays[name] for name in names)
                is_grid = scale.size == zero.size == 1 and scale.dtype.kind == "f" and zero.dtype == data.dtype
                if is_grid and data.dtype.kind in "iu":
                    found[names[0]] = {"scale": [scale.item()], "zero_point": [zero.item()], "axis": 0}
    return found


def _node(fields: Mapping[int, list[Any]]) -> GraphNode:
    inputs, outputs = ([bytes(each).decode() for each in fields[number]] for number in (1, 2))
    return GraphNode(_text(fields[3]), _text(fields[4]), _text(fields[7]), inputs, outputs)


def _text(values: list[Any]) -> str:
    return bytes(values[0]).decode() if values else ""


def _fields(message: bytes) -> Mapping[int, list[Any]]:
    """The fields of a Protobuf message by number, each as integers or as bytes."""
    data, place, fields = memoryview(message), 0, defaultdict[int, list[Any]](list)

    def varint() -> int:
        nonlocal place
        start, place = place, next(at for at in range(place, len(data)) if data[at] < 128) + 1
        return sum((byte & 127) << 7 * position for position, byte in enumerate(data[start:place]))

    while place < len(data):
        number, wire_type = divmod(varint(), 8)
        if wire_type == 0:
            fields[number].append(varint())
        else:
            size = varint() if wire_type == 2 else 8 if wire_type == 1 else 4
            fields[number].append(data[place : place + size])
            place += size
    return fields


def _field(number: int, *parts: bytes) -> bytes:
    """A field below number 16 that holds bytes or a message."""
    head, size = bytearray([number << 3 | 2]), sum(map(len, parts))
    while size >= 128:
        head.append(size & 127 | 128)
        size >>= 7
    return b"".join([bytes([*head, size]), *parts])


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    Driver(sys.argv[1], dict(each.partition("=")[::2] for each in sys.argv[4:])).dump(sys.argv[2], sys.argv[3])
