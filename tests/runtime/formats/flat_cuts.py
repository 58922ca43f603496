"""Cuts for the tests of the TFLite and MNN writers."""

import numpy as np

from inspector.cut.parts import Cutter
from runtime.execute import run
from runtime.load import load


def cut_above(model, values, outputs, depth, **options):
    return Cutter(model).above(outputs, depth).as_cut(values, **options)


def random_cut(model, values, seed):
    random = np.random.default_rng(seed)
    results = sorted(Cutter(model).varying.intersection(values) - set(model.inputs))
    return cut_above(model, values, [int(random.choice(results))], random.integers(1, 7), anonymous=bool(seed % 2))


def read_back(path, contents, cut):
    """The cut as a model, and its outputs in opscope."""
    path.write_bytes(contents)
    model = load(path)
    values = run(model, dict(zip(model.inputs, cut.inputs.values(), strict=True)))
    return model, [values[index].array for index in model.outputs]
