"""Every tensor of each public model, from the `opscope` command, against the format's engine."""

import json

import numpy as np
import pytest

from runtime.load import load
from tests.oracles import mnn
from tests.real_models.agreement import agreement, opscope
from tests.real_models.catalogue import CASES, SPEECH
from tests.real_models.engines import ENGINES


def inputs_for(model, given):
    """In the file's own types."""
    rng = np.random.default_rng(1)

    def array(tensor):
        return given[tensor.name] if tensor.name in given else rng.random([size or 1 for size in tensor.shape])

    return {
        model.labels[index]: array(model.tensors[index]).astype(model.tensors[index].dtype) for index in model.inputs
    }


@pytest.mark.parametrize("case", CASES, ids=[case.name for case in CASES])
def test_every_tensor_and_inferred_shape_is_the_engines(case, tmp_path):
    path = case.source()
    if case.mnn_flags is not None:
        path = mnn.convert(path, tmp_path / case.name, *case.mnn_flags)
    model = load(path)
    inputs = inputs_for(model, case.inputs)
    np.savez(tmp_path / "inputs.npz", **inputs)

    found = agreement(path, tmp_path / "inputs.npz", ENGINES[model.format](model, inputs), tmp_path)

    print(f"\n{case.name}: {len(found.errors)} tensors, the worst off by {found.worst:.1e}; {found.inferred} shapes")
    assert found.beyond(case.tolerance) == {}
    assert found.wrong_shapes == {}
    assert found.inferred == len(found.errors)


@pytest.mark.parametrize("case", SPEECH, ids=[case.name for case in SPEECH])
def test_every_op_gives_the_engines_result_from_the_engines_inputs(case, tmp_path):
    model = load(case.source())
    inputs = inputs_for(model, case.inputs)
    np.savez(tmp_path / "dump.npz", **inputs, **ENGINES[model.format](model, inputs))

    report = json.loads(opscope("diff", model.path, tmp_path / "dump.npz", "--isolate", "--json", statuses=(0, 1)))

    errors = {pair["tensor"]: float(pair["own_error"]) for pair in report["pairs"] if "own_error" in pair}
    print(f"\n{case.name}: {len(errors)} tensors, the worst off by {max(errors.values()):.1e} of its own")
    assert {name: error for name, error in errors.items() if not error <= case.tolerance} == {}
    assert report["unpaired"] == []
