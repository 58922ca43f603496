"""Runs that keep every tensor, against engines made to do the same. Each row first checks that the two sides agree."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

from runtime.execute import run
from runtime.load import load
from runtime.value import Value
from tests.benchmarks.measure import OPSCOPE, Figure
from tests.benchmarks.models import FLOAT_MODELS, inputs_of, model


def against_mnn(bench):
    return [bench.in_new_process(_mnn, bench, title, stem) for title, stem in FLOAT_MODELS.items()]


def against_onnxruntime(bench):
    return [bench.in_new_process(_onnxruntime, bench, title, stem) for title, stem in FLOAT_MODELS.items()]


def against_litert(bench):
    return [bench.in_new_process(_litert, bench)]


def dumping(bench):
    return [bench.in_new_process(_dump, bench, title, stem) for title, stem in FLOAT_MODELS.items()]


def blas_libraries():
    return [each for each in threadpool_info() if each["user_api"] == "blas"]


def _opscope(path, inputs):
    """A function that runs the model, and gives every tensor by name."""
    opened = load(path)
    tensors = (opened.tensors[opened.find_tensor(name)] for name in inputs)
    given = {each.index: Value.of(array, each.dtype) for each, array in zip(tensors, inputs.values(), strict=True)}
    return lambda: {opened.labels[index]: value.array for index, value in run(opened, given).items()}


def _assert_close(got, want, tolerance=1e-3):
    np.testing.assert_allclose(got.reshape(want.shape), want, rtol=0, atol=tolerance * np.abs(want).max())


def _mnn(bench, title, stem):
    from tests.benchmarks.mnn_dump import prepared

    path, inputs = model(f"{stem}.mnn"), inputs_of(stem)
    sides = _opscope(path, inputs), prepared(path, inputs, bench.threads)
    got, want = ([*side().values()][-1] for side in sides)
    _assert_close(got, want.getNumpyData())
    return Figure(f"Run {title}, .mnn", "MNN, copying from its callback", *bench.median_times(*sides), 1.5)


def _onnxruntime(bench, title, stem):
    import onnx
    import onnxruntime

    path, inputs = model(f"{stem}.onnx"), inputs_of(stem)
    exposed = onnx.load(path)
    final = exposed.graph.output[0].name
    written = (name for each in exposed.graph.node for name in each.output if name != final)
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in written)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = bench.threads, 4
    session = onnxruntime.InferenceSession(exposed.SerializeToString(), options, providers=["CPUExecutionProvider"])
    sides = _opscope(path, inputs), lambda: session.run(None, inputs)
    _assert_close(sides[0]()[final], sides[1]()[0])
    return Figure(f"Run {title}, .onnx", "onnxruntime, every tensor an output", *bench.median_times(*sides), 1.5)


def _litert(bench):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    path = model("int8.tflite")
    engine = Interpreter(
        str(path),
        num_threads=bench.threads,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    engine.allocate_tensors()
    (first,), (last,) = engine.get_input_details(), engine.get_output_details()
    image = np.random.default_rng(0).integers(-128, 128, first["shape"], np.int8)
    engine.set_tensor(first["index"], image)
    sides = _opscope(path, {f"%{first['index']}": image}), engine.invoke
    times = bench.median_times(*sides, rounds=3)
    _assert_close([*sides[0]().values()][-1], engine.get_tensor(last["index"]), tolerance=0)
    return Figure("Run int8 MobileNetV2, .tflite", "LiteRT's reference kernels", *times, 1)


def _dump(bench, title, stem):
    with tempfile.TemporaryDirectory() as folder:
        path, given, output = model(f"{stem}.mnn"), Path(folder, "in.npz"), Path(folder, "out.npz")
        np.savez(given, **inputs_of(stem))

        def process(*command):
            def side():
                subprocess.run(command, check=True, capture_output=True)
                output.unlink()

            return side

        script = process(
            sys.executable, "-P", Path(__file__).with_name("mnn_dump.py"), path, given, output, str(bench.threads)
        )
        times = bench.median_times(process(OPSCOPE, "dump", path, "-i", given, "-o", output), script, repeats=1)
    return Figure(f"`opscope dump` {title}, whole process", "a script on MNN", *times, 2)
