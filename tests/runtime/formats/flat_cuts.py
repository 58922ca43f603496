"""Cuts for the tests of the TFLite and MNN writers."""

import numpy as np

from runtime.execute import run
from runtime.formats.format import Cut
from runtime.load import load


def computed_from_inputs(model):
    """The tensors that are no constants."""
    live = set(model.inputs)
    for op in model.ops_of(model.entry):
        live.update(op.writes if live.intersection(op.reads) else ())
    return live


def cut_above(model, values, outputs, depth, **options):
    """The ops up to `depth` levels above the outputs, with whatever gives them their constants."""
    live, kept, level = computed_from_inputs(model), set(), set(outputs)
    while level:
        wanted = {index for index in level if (depth > 0 or index not in live) and index not in model.inputs}
        ops = {model.producer[index] for index in wanted if index in model.producer} - kept
        kept |= ops
        level, depth = {index for op in ops for index in model.ops[op].reads}, depth - 1
    ops = [op for op in model.ops_of(model.entry) if op.index in kept]
    written = {index for op in ops for index in op.writes}
    inputs = {index: values[index] for op in ops for index in op.reads if index in live - written}
    return Cut(tuple(op.index for op in ops), inputs, {index: values[index] for index in outputs}, **options)


def random_cut(model, values, seed):
    random = np.random.default_rng(seed)
    results = sorted(computed_from_inputs(model).intersection(values) - set(model.inputs))
    return cut_above(model, values, [int(random.choice(results))], random.integers(1, 7), anonymous=bool(seed % 2))


def read_back(path, contents, cut):
    """The cut as a model, and its outputs in opscope."""
    path.write_bytes(contents)
    model = load(path)
    values = run(model, dict(zip(model.inputs, cut.inputs.values(), strict=True)))
    return model, [values[index].array for index in model.outputs]
