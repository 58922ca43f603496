"""Seeded faults in one op of an opened model: its weights, one of its attributes, or its type."""

from dataclasses import replace

import numpy as np

from runtime.formats.onnx.ops import OPS
from runtime.record import record_run
from runtime.weight import Weight

SETTINGS = [
    ("ADD", "SUB"),
    ("MUL", "ADD"),
    ("REALDIV", "MUL"),
    ("MAXPOOL", "AVEPOOL"),
    ("MEAN", "SUM"),
    ("SIGMOID", "TANH"),
    ("SILU", "HARDSWISH"),
    ("CAFFE", "SAME"),
    ("linear", "nearest"),
]
TYPES = {
    "Add": ["Sub", "Mul"],
    "Sub": ["Add"],
    "Mul": ["Add"],
    "Div": ["Mul"],
    "Neg": ["Identity"],
    "Relu": ["Identity", "LeakyRelu", "Softplus"],
    "Sigmoid": ["HardSigmoid", "Tanh"],
    "Tanh": ["Softsign", "Identity"],
    "Sqrt": ["Identity"],
    "MaxPool": ["AveragePool"],
    "ReduceMean": ["ReduceSum"],
    "Softmax": ["LogSoftmax"],
}


def _other_weights(array, rng):
    if array.dtype.kind != "f" and array.ndim < 2:  # a shape, a permutation, the bounds of a slice
        flat = array.ravel().copy()
        if flat.size > 1 and rng.random() < 0.6:
            places = rng.choice(flat.size, 2, replace=False)
            flat[places] = flat[places[::-1]]
        else:
            flat[rng.integers(flat.size)] += rng.choice([-1, 1]) * (flat[0] != -128) or 1
        return "indices", flat.reshape(array.shape)
    dead = array.copy().reshape(len(array) if array.ndim else 1, -1)
    dead[rng.integers(len(dead))] = 0
    ways = {
        "stale": array * (1 + 0.03 * rng.standard_normal(array.shape)),
        "noisy": array + 0.3 * np.abs(array).mean() * rng.standard_normal(array.shape),
        "scaled": array * 0.7,
        "shuffled": rng.permutation(array.ravel()),
        "one channel lost": dead,
        "lost": array * 0,
    }
    way = list(ways)[rng.integers(len(ways))]
    changed = ways[way] if array.dtype.kind == "f" else np.rint(ways[way]).clip(-127, 127)
    return way, np.asarray(changed, array.dtype).reshape(array.shape)


def _other_setting(setting, rng):
    if isinstance(setting, bool):
        return not setting
    if isinstance(setting, int):
        return setting + int(rng.choice([-1, 1]))
    if isinstance(setting, float):
        return setting * 1.5 + 0.05
    if isinstance(setting, tuple) and setting and isinstance(setting[0], int):
        return tuple(_other_weights(np.array(setting), rng)[1].tolist())
    others = [other for pair in SETTINGS if setting in pair for other in pair if other != setting]
    return others[rng.integers(len(others))] if others else setting


def _stored_behind(model, op):
    """The op's own constants, with the integers behind a dequantised weight."""
    for tensor in (*op.weights.values(), *op.reads):
        maker = model.ops[model.producer[tensor]] if tensor in model.producer else None
        source = maker.reads[0] if maker and maker.type == "DequantizeLinear" else tensor
        if (data := model.tensors[source].data) and all(data.shape) and len(model.readers[source]) == 1:
            yield model.tensors[source]


def mutated(model, op, rng):
    """The model with a change in `op`, and what the change is; None if there is nothing to change."""
    stored, types = list(_stored_behind(model, op)), TYPES.get(op.type) if model.format == "onnx" else None
    ways = [way for way, possible in (("weights", stored), ("attribute", op.attrs), ("type", types)) if possible]
    way = ways[rng.integers(len(ways))] if ways else None
    if way == "weights":
        tensor = stored[rng.integers(len(stored))]
        how, array = _other_weights(tensor.data.array(), rng)
        tensors = list(model.tensors)
        tensors[tensor.index] = replace(tensor, data=Weight.of(array))
        return replace(model, tensors=tuple(tensors)), f"{tensor.name} {how}"
    if way == "attribute":
        key = list(op.attrs)[rng.integers(len(op.attrs))]
        changed = replace(op, attrs={**op.attrs, key: _other_setting(op.attrs[key], rng)})
        words = f"{key} {op.attrs[key]} to {changed.attrs[key]}"
    elif way == "type":
        words = types[rng.integers(len(types))]
        changed = replace(op, type=words, run=OPS.find(words, 12 if words.startswith("Reduce") else 17))
    else:
        return None
    return replace(model, ops=(*model.ops[: op.index], changed, *model.ops[op.index + 1 :])), words


def nameless(model):
    """As from a converter that keeps no names."""
    tensors = tuple(replace(each, name=f"t{each.index}", aliases=()) for each in model.tensors)
    return replace(model, tensors=tensors, ops=tuple(replace(each, name="", scope=()) for each in model.ops))


def trials(job, count, seed):
    """Jobs with one op altered, as (job, op, change). Each runs to its end, and moves a slice of an output by 2%."""
    rng, before = np.random.default_rng(seed), record_run(job.stepper())
    ops = [op for op in job.model.ops_of(job.model.entry) if any(map(before.varies, op.writes)) and not op.subgraphs]
    while count:
        op = ops[rng.integers(len(ops))]
        if change := mutated(job.model, op, rng):
            altered = replace(job, model=change[0])
            after = record_run(altered.stepper())
            if not after.failure and any(_moved(after.values[i], before.values[i]) for i in job.model.outputs):
                count -= 1
                yield altered, op, change[1]


def _moved(new, old):
    got, want = new.real.squeeze(), old.real.squeeze()
    if got.shape != want.shape:
        return True
    gaps = np.abs(got - want)
    others = [tuple(set(range(want.ndim)) - {axis}) for axis in range(want.ndim) if want.size >= 4 * want.shape[axis]]
    return any((~(gaps.max(axes) <= 0.02 * np.abs(want).max(axes))).any() for axes in others)
