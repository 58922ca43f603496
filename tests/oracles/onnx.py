"""Building small ONNX models, and running them in onnxruntime and in opscope.

model = make_model([node("Relu", "x", "y")], {"x": x}, "y")
assert_matches_onnxruntime(model, {"x": x})
"""

import os
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from runtime.execute import Stepper
from runtime.formats.onnx.reader import read
from runtime.graph.shapes import infer
from runtime.graph.validate import validated
from runtime.value import Value

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def _names(names):
    """From a list, or from words in a string where `_` is an omitted slot."""
    return ["" if name == "_" else name for name in names.split()] if isinstance(names, str) else list(names)


def node(kind, inputs, outputs, **attributes):
    domain, _, kind = kind.rpartition(".")
    return helper.make_node(kind, _names(inputs), _names(outputs), domain=domain or None, **attributes)


def _info(name, like):
    if like is None:
        return onnx.ValueInfoProto(name=name)
    dtype, shape = like if isinstance(like, tuple) else (like.dtype, like.shape)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def make_graph(nodes, inputs, outputs, constants=None, name="graph"):
    """Inputs and outputs are bare names, or map each name to an array like it or to (dtype, shape)."""
    inputs, outputs = (
        [_info(*pair) for pair in (side if isinstance(side, dict) else dict.fromkeys(_names(side))).items()]
        for side in (inputs, outputs)
    )
    stored = [numpy_helper.from_array(np.asarray(array), key) for key, array in (constants or {}).items()]
    return helper.make_graph(nodes, name, inputs, outputs, stored)


def make_model(nodes, inputs, outputs, constants=None, *, opset=17, functions=()):
    domains = {each.domain for each in (*nodes, *functions)} - {""}
    imports = [helper.make_opsetid("", opset), *(helper.make_opsetid(domain, 1) for domain in sorted(domains))]
    graph = make_graph(nodes, inputs, outputs, constants)
    return helper.make_model(graph, opset_imports=imports, ir_version=10, functions=functions)


def save(model, path):
    Path(path).write_bytes(model.SerializeToString())
    return Path(path)


def run_onnxruntime(model, inputs):
    """Every tensor that an op of the main graph writes, by name, with graph optimisation off."""
    import onnxruntime

    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    known = {"", *(each.name for each in model.graph.output)}
    written = (name for each in model.graph.node for name in each.output if name not in known)
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in written)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(exposed.SerializeToString(), options, providers=["CPUExecutionProvider"])
    results = session.run(None, {name: np.asarray(array) for name, array in inputs.items()})
    return dict(zip((each.name for each in session.get_outputs()), results, strict=True))


def opened(model):
    """As opscope's Model, without a file."""
    return validated(read(Path("model.onnx"), memoryview(model.SerializeToString())))


def _fed(model, inputs):
    return {model.find_tensor(name): x if isinstance(x, Value) else Value.of(x) for name, x in inputs.items()}


def run_opscope(model, inputs):
    """The Value of every tensor of an opened model, by label."""
    stepper = Stepper(model, _fed(model, inputs))
    values = {tensor.index: stepper.given(tensor.index) for tensor in model.tensors}
    for step in stepper.steps():
        values.update(step.written)
    return {model.labels[index]: value for index, value in values.items() if value is not None}


def assert_inferred_shapes_hold(model, inputs, arrays):
    """Whatever inference says of `arrays` from the inputs' shapes alone is true. Gives the names that it settled."""
    inference = infer(model, {index: value.without_data() for index, value in _fed(model, inputs).items()})
    settled = set()
    for name, array in arrays.items():
        found = inference[model.find_tensor(name)]
        if found.shape is not None:
            assert len(found.shape) == array.ndim, name
            assert all(said in (None, size) for said, size in zip(found.shape, array.shape, strict=True)), name
            assert found.dtype == array.dtype, name
            settled |= set() if None in found.shape else {name}
    return settled


def assert_matches_onnxruntime(model, inputs, tolerance=1e-5):
    """On every tensor of the main graph, relative to its largest value. Gives the names whose shape was inferred."""
    expected = {name: each for name, each in run_onnxruntime(model, inputs).items() if isinstance(each, np.ndarray)}
    loaded = opened(model)
    values = run_opscope(loaded, inputs)
    for name, want in expected.items():
        got = values[name].array
        assert (got.shape, got.dtype) == (want.shape, want.dtype), name
        got, want = got.astype(np.float64), want.astype(np.float64)
        scale = max(np.abs(want[np.isfinite(want)]).max(initial=0), 1e-6)
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale, err_msg=name)
    return assert_inferred_shapes_hold(loaded, inputs, expected)


def noise(*shape, seed=0):
    """Normal float32 values, the same for the same shape and seed."""
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def assert_op_matches_onnxruntime(kind, arrays, outputs=1, *, opset=19, tolerance=1e-5, **attributes):
    """One op, whose first input is fed and whose others are constants or None. Its shapes must be inferred too."""
    names = ["" if array is None else f"x{slot}" for slot, array in enumerate(arrays)]
    constants = {name: array for name, array in zip(names, arrays, strict=True) if name}
    inputs = {"x0": constants.pop("x0")}
    results = [f"y{slot}" for slot in range(outputs)] if isinstance(outputs, int) else _names(outputs)
    named = list(filter(None, results))
    model = make_model([node(kind, names, results, **attributes)], inputs, named, constants, opset=opset)
    assert assert_matches_onnxruntime(model, inputs, tolerance) == set(named)
