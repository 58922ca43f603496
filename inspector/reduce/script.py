"""The script that shows the fault with NumPy and the engine alone.

No name from the model goes into its source. It reads the names from the .npz files, and settings go in as literals.
"""

import os
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from string import Template

import numpy as np

from inspector.cut.case import CutCase
from inspector.reduce.symptom import Symptom, WrongResults
from inspector.references.base import FailureKind
from inspector.references.driver_process import DriverOptions, child_environment
from runtime.metrics import MASK, is_discrete
from runtime.value import is_float

NAME = "reproduce.py"
_WRONG, _STARTED = "Wrong results.", "NumPy"  # words that the script prints

_FRAME = Template('''\
"""Runs $model and compares its results with expected.npz. It exits with 1 if they differ."""

import os
import sys

import numpy as np
$imports

os.chdir(os.path.dirname(os.path.abspath(__file__)))
print($version, "with NumPy", np.__version__, flush=True)
inputs, expected = dict(np.load("inputs.npz")), dict(np.load("expected.npz"))

$run

failed = False
for (name, want), atol in zip(expected.items(), $atols):
    got = results[name]
    if got.shape != want.shape and (got.size != want.size or want.ndim):
        print(f"{name!a}: the shape is {got.shape}, and should be {want.shape}")
        failed = True
        continue
    got, want = got.astype(float).ravel(), want.astype(float).ravel()
    wrong = np.flatnonzero(~np.isclose(got, want, rtol=$rtol, atol=atol, equal_nan=True))
    print(f"{name!a}: {wrong.size} of {want.size} elements are wrong")
    for at in wrong[:5]:
        print(f"  element {at} is {got[at]:.6g}, and should be {want[at]:.6g}")
    failed |= wrong.size > 0
sys.exit("Wrong results." if failed else 0)
''')

_MNN_SESSION = Template("""\
interpreter = MNN.Interpreter("model.mnn")
session = interpreter.createSession($config)
tensors = interpreter.getSessionInputAll(session)
for name, tensor in tensors.items():
    if inputs[name].size:
        host = MNN.Tensor(tensor, tensor.getDimensionType())
        $memory.flat = inputs[name].ravel()
        tensor.copyFrom(host)
if status := interpreter.runSession(session):
    raise RuntimeError(f"the session ended with error code {status}")
results = {}
for name, tensor in interpreter.getSessionOutputAll(session).items():
    host = MNN.Tensor(tensor, tensor.getDimensionType())
    tensor.copyToHostTensor(host)
    results[name] = $memory.copy()""")

_MNN_INT8 = '''
def memory_of(host):
    """MNN's binding has no name for int8, so such a tensor is reached through its address."""
    if host.getDataType() is not None:
        return host.getNumpyData()
    address = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_int8), ctypes.py_object, ctypes.c_char_p)
    pointer = address(("PyCapsule_GetPointer", ctypes.pythonapi))(host.getHost(), None)
    return np.ctypeslib.as_array(pointer, host.getShape() or (1,))


'''

_MNN_MODULE = Template("""\
expr, manager = MNN.expr, MNN.nn.create_runtime_manager(($config,))
module = MNN.nn.load_module_from_file("model.mnn", [], [], runtime_manager=manager)
info, arguments = module.get_info(), []
for name, declared in zip(info["inputNames"], info["inputs"]):
    array, layout = inputs[name], declared.data_format
    plain = expr.NHWC if layout == expr.NHWC else expr.NCHW
    variable = expr.const(array.ravel() if array.size else [], list(array.shape), plain, declared.dtype)
    arguments.append(expr.convert(variable, layout) if layout == expr.NC4HW4 else variable)
if not (outputs := module.forward(arguments)):
    raise RuntimeError("the module gave no outputs")
outputs = [expr.convert(each, expr.NCHW) if each.data_format == expr.NC4HW4 else each for each in outputs]
results = {name: np.array(each.read()).reshape(each.shape) for name, each in zip(info["outputNames"], outputs)}""")

_ONNXRUNTIME = Template("""\
options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.$level
options.intra_op_num_threads = $threads
${entries}session = onnxruntime.InferenceSession("model.onnx", options, providers=$providers)
results = dict(zip(expected, session.run(list(expected), inputs)))""")

_LITERT_INTERPRETER = Template("""\
kernels = OpResolverType.$kernels
interpreter = Interpreter("model.tflite", num_threads=$threads, experimental_op_resolver_type=kernels)
interpreter.allocate_tensors()
for details, array in zip(interpreter.get_input_details(), inputs.values()):
    interpreter.set_tensor(details["index"], array)
interpreter.invoke()
results = dict(zip(expected, (interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details())))""")

_LITERT_COMPILED = Template("""\
options = $options
model = CompiledModel.from_file("model.tflite", options=options)
sources, targets = model.create_input_buffers(0), model.create_output_buffers(0)
for buffer, array in zip(sources, inputs.values()):
    buffer.write(array)
model.run_by_index(0, sources, targets)
results = {
    name: np.array(buffer.read(want.size, want.dtype.type)).reshape(want.shape)
    for (name, want), buffer in zip(expected.items(), targets)
}""")

_MNN_BACKENDS = ("cpu", "metal", "cuda", "opencl", "auto", "nn", "opengl", "vulkan")
_MNN_LEVELS = ("normal", "high", "low")
_LITERT_KERNELS = {"none": "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "reference": "BUILTIN_REF"}


@dataclass(frozen=True, slots=True)
class ScriptRun:
    output: str
    shows_fault: bool


def write_script(case: CutCase, symptom: Symptom, options: DriverOptions, python: str, tolerance: float) -> ScriptRun:
    """Put the script beside the model, and run it. Where an engine has two interfaces, the one that fails is kept."""
    producer = symptom.producer if isinstance(symptom, WrongResults) else None
    settings = {**options.settings, **(producer.settings if producer else {})}
    path, atols = case.model.path.with_name(NAME), _absolute_tolerances(case, symptom, tolerance)
    is_exact = all(is_discrete(value) for value in case.expected.values())
    for parts in _ENGINE_PARTS[case.model.format](case, settings):
        source = _FRAME.substitute(parts, model=case.model.path.name, atols=atols, rtol=0 if is_exact else tolerance)
        path.write_text(source, encoding="utf-8")
        if (run := _run(path, python, options.timeout, symptom)).shows_fault:
            break
    return run


@np.errstate(all="ignore")
def _absolute_tolerances(case: CutCase, symptom: Symptom, tolerance: float) -> list[float]:
    """A share of each output's largest value, or one quantisation step. It is less where that would hide the fault."""
    found = []
    for index, value in case.expected.items():
        want = value.array.astype(np.float64)
        peak = float(np.abs(want).max(initial=0, where=np.isfinite(want) & (want > MASK)))
        atol = tolerance * peak if is_float(value.dtype) else float(value.quant is not None)
        if isinstance(symptom, WrongResults) and index in symptom.errors and is_float(value.dtype):
            got = symptom.run.reference_of(index)
            excess = np.abs(got - want) - tolerance * np.abs(want) if got is not None else np.inf
            atol = min(atol, max(float(np.max(excess, initial=0)) / 2, 0))
        found.append(float(f"{atol:.2g}"))
    return found


def _run(path: Path, python: str, timeout: float, symptom: Symptom) -> ScriptRun:
    command, kind = [python, "-u", str(path)], "wrong" if isinstance(symptom, WrongResults) else symptom.kind
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=child_environment(),
            timeout=timeout,
            check=False,
        )
    except subprocess.TimeoutExpired as error:
        return ScriptRun((error.stdout or b"").decode(errors="replace"), kind == FailureKind.HUNG)
    output = done.stdout.decode(errors="replace").replace(f"{path.parent}{os.sep}", "")
    seen = (
        FailureKind.ABORTED if done.returncode not in (0, 1) else "wrong" if _WRONG in output else FailureKind.REFUSED
    )
    return ScriptRun(output, done.returncode != 0 and _STARTED in output and seen == kind)


def _mnn(case: CutCase, settings: Mapping[str, str]) -> Iterator[dict[str, str]]:
    levels = {"precision": settings.get("precision", "high"), "memory": settings.get("memory", "normal")}
    config = {"backend": _MNN_BACKENDS.index(settings.get("backend", "cpu")), "numThread": _threads(settings)}
    parts, api = {"imports": "import MNN", "version": '"MNN", MNN.version()'}, settings.get("api", "auto")
    if api != "module":
        has_int8 = any(value.dtype == np.int8 for value in (*case.inputs.values(), *case.expected.values()))
        run = _MNN_SESSION.substitute(
            config=config | levels, memory="memory_of(host)" if has_int8 else "host.getNumpyData()"
        )
        yield parts | ({"imports": "import ctypes\nimport MNN", "run": _MNN_INT8 + run} if has_int8 else {"run": run})
    if api != "session":
        numbered = {key: _MNN_LEVELS.index(level) for key, level in levels.items()}
        yield parts | {"run": _MNN_MODULE.substitute(config=config | numbered)}


def _onnxruntime(case: CutCase, settings: Mapping[str, str]) -> Iterator[dict[str, str]]:
    level, provider = settings.get("optimization", "all"), settings.get("provider", "cpu")
    named = f"[each for each in onnxruntime.get_available_providers() if each.lower().startswith({provider!r})]"
    run = _ONNXRUNTIME.substitute(
        level="ORT_DISABLE_ALL" if level == "none" else f"ORT_ENABLE_{level.upper()}",
        threads=_threads(settings),
        entries="".join(f"options.add_session_config_entry({k!r}, {v!r})\n" for k, v in settings.items() if "." in k),
        providers='["CPUExecutionProvider"]' if provider == "cpu" else named,
    )
    imports = '\nos.environ["ORT_DISABLE_TELEMETRY"] = "1"\nimport onnxruntime'
    yield {"imports": imports, "version": '"onnxruntime", onnxruntime.__version__', "run": run}


def _litert(case: CutCase, settings: Mapping[str, str]) -> Iterator[dict[str, str]]:
    delegate, is_half = settings.get("delegate", "xnnpack"), settings.get("precision") == "fp16"
    if delegate == "gpu":
        imports = ["hardware_accelerator import HardwareAccelerator", "options import GpuOptions, Options"]
        gpu = f"GpuOptions(enforce_f32={not is_half})"
        options = f"Options(HardwareAccelerator.GPU | HardwareAccelerator.CPU, gpu_options={gpu})"
    else:
        imports = ["options import CpuOptions, Options"]
        options = f"Options(cpu_options=CpuOptions(num_threads={_threads(settings)}, xnnpack_flags=7))  # forces fp16"
    if delegate == "gpu" or is_half:
        imports, run = ["compiled_model import CompiledModel", *imports], _LITERT_COMPILED.substitute(options=options)
    else:
        imports = ["interpreter import Interpreter, OpResolverType"]
        run = _LITERT_INTERPRETER.substitute(kernels=_LITERT_KERNELS.get(delegate, "AUTO"), threads=_threads(settings))
    lines = ["from importlib.metadata import version", *(f"from ai_edge_litert.{each}" for each in imports)]
    yield {"imports": "\n".join(lines), "version": '"LiteRT", version("ai-edge-litert")', "run": run}


def _threads(settings: Mapping[str, str]) -> int:
    return int(settings.get("threads", 1))


_ENGINE_PARTS = {"mnn": _mnn, "onnx": _onnxruntime, "tflite": _litert}
