"""Runs a model in MNN and writes its tensors as an opscope dump. It needs only NumPy and MNN.

    python mnn_driver.py MODEL.mnn INPUTS.npz FOLDER [SETTING=VALUE ...]

The settings are those in SETTINGS. The first value of each is its default.
"""

from __future__ import annotations

import ctypes
import json
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import MNN
import numpy as np

Array = np.ndarray[Any, Any]
Keep = Callable[[dict[str, Any], Array], None]  # It writes a tensor, with its entry in the manifest.

BACKENDS = {"cpu": 0, "metal": 1, "cuda": 2, "opencl": 3, "auto": 4, "nn": 5, "opengl": 6, "vulkan": 7}
LEVELS = {"normal": 0, "high": 1, "low": 2}
SETTINGS = {
    "threads": [str(count) for count in range(1, 257)],
    "backend": [*BACKENDS],
    "precision": ["high", "normal", "low"],
    "memory": [*LEVELS],
    "api": ["auto", "session", "module"],
}
BACKEND_INFO, CPU_WITH_EXTENSIONS = 2, 13


class Driver:
    def __init__(self, model: str, settings: Mapping[str, str]) -> None:
        for key, value in settings.items():
            if key not in SETTINGS:
                sys.exit(f"MNN has no setting {key!r}. Its settings are {', '.join(SETTINGS)}.")
            if value not in SETTINGS[key]:
                known = "a number from 1 to 256" if key == "threads" else f"one of {', '.join(SETTINGS[key])}"
                sys.exit(f"MNN's {key} is {known}, and not {value!r}.")
        self.model, self.settings = model, {key: values[0] for key, values in SETTINGS.items()} | dict(settings)
        self.api: SessionApi | ModuleApi | None = None

    def prepare(self, inputs: Mapping[str, Array]) -> tuple[SessionApi | ModuleApi, dict[str, Array]]:
        """The API that runs this model, and the outputs of a plain run. A session cannot run control flow."""
        wanted = self.settings["api"]
        try:
            self.api = self.api or (ModuleApi if wanted == "module" else SessionApi)(self.model, self.settings)
            return self.api, self.api.run(inputs)
        except Exception:  # The binding raises no narrower class.
            if wanted != "auto" or isinstance(self.api, ModuleApi):
                raise
        self.api = ModuleApi(self.model, self.settings)
        return self.api, self.api.run(inputs)

    def dump(self, inputs: str, folder: str, inner: bool = True) -> None:
        given, entries = dict(np.load(inputs)), list[dict[str, Any]]()
        api, outputs = self.prepare(given)

        def keep(entry: dict[str, Any], array: Array) -> None:
            entries.append({**entry, "shape": array.shape, "dtype": array.dtype.name, "file": f"{len(entries):04}.npy"})
            np.save(Path(folder, entries[-1]["file"]), array)

        Path(folder).mkdir(parents=True)
        for name, array in given.items():
            keep({"name": name, "role": "input"}, array)
        watched = api.watch(given, keep) if inner else outputs
        for name, array in outputs.items():
            keep({"name": name, "role": "output"}, array)
            if not np.array_equal(array, watched[name], equal_nan=True):
                keep({"name": f"{name} (watched)", "role": "watched output", "tensor": name}, watched[name])
        about = {"format": "opscope-dump", "version": 1, "kind": "npy", "model": Path(self.model).name}
        manifest = {**about, "driver": self.describe(api), "tensors": entries}
        Path(folder, "manifest.json").write_text(json.dumps(manifest, indent=1))

    def profile(self, inputs: str, fewest: int, most: int, seconds: float) -> dict[str, Any]:
        """Plain runs take turns with runs that time each command. The callbacks only read a clock."""
        given = dict(np.load(inputs))
        api, _ = self.prepare(given)
        if isinstance(api, ModuleApi):
            return {"driver": self.describe(api)}
        clock, commands, stamps, plain, timed = time.perf_counter, [], list[float](), [], list[list[float]]()

        def stamp(_tensors: Any, _command: Any) -> bool:
            stamps.append(clock())
            return True

        def record(_tensors: Any, command: Any) -> bool:
            commands.append((command.getName(), command.getType()))
            return True

        api.feed(given)
        api.interpreter.runSessionWithCallBackInfo(api.session, lambda *_: True, record)
        deadline = clock() + seconds
        while len(timed) < fewest or (len(timed) < most and clock() < deadline):
            api.feed(given)  # A run may reuse the memory of its inputs.
            start_cpu, start = time.process_time(), clock()
            api.interpreter.runSession(api.session)
            plain.append((clock() - start, time.process_time() - start_cpu))
            api.feed(given)
            api.interpreter.runSessionWithCallBackInfo(api.session, stamp, stamp)
            timed.append(np.diff(stamps)[::2].tolist())
            stamps.clear()
        return {"driver": self.describe(api), "plain": plain, "commands": commands, "timed": timed}

    def describe(self, api: SessionApi | ModuleApi) -> dict[str, Any]:
        """MNN falls back to the CPU without an error, so the back end is asked for its type."""
        code, asked, notes = api.backend(), self.settings["backend"], []
        names = {number: name for name, number in BACKENDS.items()} | {CPU_WITH_EXTENSIONS: "cpu"}
        backend = names.get(code, f"back end {code}")
        if asked not in ("auto", backend):
            notes.append(f"This build of MNN has no {asked} back end that works here, so it ran on the {backend}.")
        if self.settings["precision"] == "low" and code == CPU_WITH_EXTENSIONS:
            notes.append("On an x86 CPU, MNN computes in float32 even with precision=low. This was no test of fp16.")
        settings = self.settings | {"api": "module" if isinstance(api, ModuleApi) else "session"}
        return {"name": "MNN", "version": MNN.version(), "backend": backend, "settings": settings, "notes": notes}


class SessionApi:
    """Its callback shows the result of every command, and changes nothing about what runs."""

    def __init__(self, model: str, settings: Mapping[str, str]) -> None:
        self.interpreter = MNN.Interpreter(model)
        if Path(side_file := f"{model}.weight").exists():
            self.interpreter.setExternalFile(side_file)
        config = {"backend": BACKENDS[settings["backend"]], "numThread": int(settings["threads"])}
        self.session = self.interpreter.createSession(config | {key: settings[key] for key in ("precision", "memory")})

    def backend(self) -> int:
        return self.interpreter.getSessionInfo(self.session, BACKEND_INFO)

    def feed(self, inputs: Mapping[str, Array]) -> None:
        tensors = self.interpreter.getSessionInputAll(self.session)
        for name, tensor in tensors.items():
            self.interpreter.resizeTensor(tensor, _given(inputs, name).shape)
        self.interpreter.resizeSession(self.session)
        for name, tensor in tensors.items():
            if inputs[name].size:
                host = MNN.Tensor(tensor, tensor.getDimensionType())
                _memory_of(host).flat[:] = inputs[name].ravel()
                tensor.copyFrom(host)

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        self.feed(inputs)
        return self._outputs(self.interpreter.runSession(self.session))

    def watch(self, inputs: Mapping[str, Array], keep: Keep) -> dict[str, Array]:
        def after(tensors: Any, command: Any) -> bool:
            for slot, tensor in enumerate(tensors):
                entry = {"name": f"{command.getName()}_{slot}", "command": command.getName(), "slot": slot}
                keep({**entry, "type": command.getType()}, _copied(tensor))
            return True

        self.feed(inputs)
        return self._outputs(self.interpreter.runSessionWithCallBackInfo(self.session, lambda *_: True, after))

    def _outputs(self, status: int) -> dict[str, Array]:
        if status:
            raise RuntimeError(f"the session ended with error code {status}")
        return {name: _copied(each) for name, each in self.interpreter.getSessionOutputAll(self.session).items()}


class ModuleApi:
    """It has no callback, so inner tensors are asked for as further outputs of a second module."""

    def __init__(self, model: str, settings: Mapping[str, str]) -> None:
        config = {"backend": BACKENDS[settings["backend"]], "numThread": int(settings["threads"])}
        config |= {key: LEVELS[settings[key]] for key in ("precision", "memory")}
        self.model, self.settings, self.manager = model, settings, MNN.nn.create_runtime_manager((config,))
        if Path(side_file := f"{model}.weight").exists():
            self.manager.set_external(side_file)
        self.plain, self.watched = self._load([], []), None

    def backend(self) -> int:
        """A module does not report its back end, so ask a session of one op that has the same settings."""
        with tempfile.TemporaryDirectory() as folder:
            MNN.expr.save([MNN.expr.relu(MNN.expr.placeholder([1]))], probe := str(Path(folder, "probe.mnn")), False)
            return SessionApi(probe, self.settings).backend()

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return self._forward(self.plain, inputs)

    def watch(self, inputs: Mapping[str, Array], keep: Keep) -> dict[str, Array]:
        info = self.plain.get_info()
        if self.watched is None:
            names = dict.fromkeys([*_computed_tensors(self.model, info["outputNames"]), *info["outputNames"]])
            self.watched = self._load(info["inputNames"], [*names])
        tensors = self._forward(self.watched, inputs)
        for name, array in tensors.items():
            if name not in info["outputNames"]:
                keep({"name": name}, array)
        return tensors

    def _load(self, inputs: list[str], outputs: list[str]) -> Any:
        return MNN.nn.load_module_from_file(self.model, inputs, outputs, runtime_manager=self.manager)

    def _forward(self, module: Any, inputs: Mapping[str, Array]) -> dict[str, Array]:
        expr, info, arguments = MNN.expr, module.get_info(), []
        types = [(expr.float, np.float32), (expr.uint8, np.uint8)]
        for name, declared in zip(info["inputNames"], info["inputs"], strict=True):
            if declared.dtype == expr.int8:
                sys.exit(f"MNN's Module API cannot be given {name!r} from Python, since it is int8.")
            dtype = next((dtype for kind, dtype in types if declared.dtype == kind), np.int32)
            array, layout = _given(inputs, name).astype(dtype, order="C"), declared.data_format
            plain = expr.NHWC if layout == expr.NHWC else expr.NCHW
            variable = expr.const(array.ravel() if array.size else [], list(array.shape), plain, declared.dtype)
            arguments.append(expr.convert(variable, layout) if layout == expr.NC4HW4 else variable)
        if not (results := module.forward(arguments)):
            raise RuntimeError("the module gave no outputs")
        results = [expr.convert(each, expr.NCHW) if each.data_format == expr.NC4HW4 else each for each in results]
        arrays = [np.array(each.read()).reshape(each.shape) if each.size else np.zeros(each.shape) for each in results]
        return dict(zip(info["outputNames"], arrays, strict=True))


def _given(inputs: Mapping[str, Array], name: str) -> Array:
    return inputs[name] if name in inputs else sys.exit(f"The inputs have no array named {name!r}.")


def _copied(tensor: Any) -> Array:
    host = MNN.Tensor(tensor, tensor.getDimensionType())
    if min(host.getShape(), default=1) <= 0:
        return np.zeros(np.maximum(host.getShape(), 0), np.float32)
    tensor.copyToHostTensor(host)
    return _memory_of(host).copy()


def _memory_of(host: Any) -> Array:
    """The binding has no name for int8, so such a tensor is reached through its address."""
    if host.getDataType() is not None:
        return host.getNumpyData()
    address_of = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_int8), ctypes.py_object, ctypes.c_char_p)
    pointer = address_of(("PyCapsule_GetPointer", ctypes.pythonapi))(host.getHost(), None)
    return np.ctypeslib.as_array(pointer, host.getShape() or (1,)).reshape(host.getShape())


def _computed_tensors(model: str, outputs: list[str]) -> list[str]:
    """The main graph's results that lead to the outputs, from the FlatBuffer. Other ops may be unable to run."""
    data = np.memmap(model, np.uint8, "r")

    def number(place: int, dtype: str = "<i4") -> int:
        return int(np.frombuffer(data, dtype, 1, place)[0])

    def follow(place: int) -> int:
        return place + number(place)

    def field(table: int, slot: int) -> int:
        vtable = table - number(table)
        return number(vtable + 4 + 2 * slot, "<u2") if 4 + 2 * slot < number(vtable, "<u2") else 0

    def items(table: int, slot: int) -> range:
        start = follow(table + field(table, slot)) if field(table, slot) else None
        return range(0) if start is None else range(start + 4, start + 4 + 4 * number(start), 4)

    net = follow(0)
    names = [bytes(data[at + 4 : at + 4 + number(at)]).decode() for at in map(follow, items(net, 7))]
    needed, found = set(outputs), list[str]()
    for op in map(follow, reversed(items(net, 3))):
        reads, writes = ([names[number(at)] for at in items(op, slot) if number(at) >= 0] for slot in (0, 4))
        if reads and needed.intersection(writes):
            needed.update(reads)
            found += reversed(writes)
    return found[::-1]


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    Driver(sys.argv[1], dict(each.partition("=")[::2] for each in sys.argv[4:])).dump(sys.argv[2], sys.argv[3])
