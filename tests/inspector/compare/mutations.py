"""Seeded faults in one op of an opened model: its weights, or one of its attributes."""

from dataclasses import replace

import numpy as np

from runtime.metrics import is_numeric, measure, numbers
from runtime.record import record_run
from runtime.weight import Weight

SWAPS = [
    ("ADD", "SUB"),
    ("MUL", "ADD"),
    ("REALDIV", "MUL"),
    ("MAXPOOL", "AVEPOOL"),
    ("MEAN", "SUM"),
    ("SIGMOID", "TANH"),
    ("SILU", "HARDSWISH"),
    ("GELU", "SILU"),
    ("CAFFE", "SAME"),
    ("RELU", "NO_ACTIVATION"),
    ("RELU", "NONE"),
]


def _other_weights(array, rng):
    if array.dtype.kind != "f":  # a shape, a permutation, the bounds of a slice
        flat = array.ravel().copy()
        if flat.size > 1 and rng.random() < 0.6:
            places = rng.choice(flat.size, 2, replace=False)
            flat[places] = flat[places[::-1]]
        else:
            flat[rng.integers(flat.size)] += rng.choice([-1, 1])
        return "indices", flat.reshape(array.shape)
    dead = array.copy().reshape(len(array) if array.ndim else 1, -1)
    dead[rng.integers(len(dead))] = 0
    ways = {
        "stale": array * (1 + 0.02 * rng.standard_normal(array.shape)),
        "noisy": array + 0.3 * np.abs(array).mean() * rng.standard_normal(array.shape),
        "scaled": array * 1.5,
        "shuffled": rng.permutation(array.ravel()),
        "one channel lost": dead,
        "lost": array * 0,
    }
    way = list(ways)[rng.integers(len(ways))]
    return way, np.asarray(ways[way], array.dtype).reshape(array.shape)


def _other_setting(setting, rng):
    if isinstance(setting, bool):
        return not setting
    if isinstance(setting, int):
        return setting + int(rng.choice([-1, 1]))
    if isinstance(setting, float):
        return setting * 1.5 + 0.05
    if isinstance(setting, tuple) and setting and isinstance(setting[0], int):
        return tuple(_other_weights(np.array(setting), rng)[1].tolist())
    others = [other for pair in SWAPS if setting in pair for other in pair if other != setting]
    return others[rng.integers(len(others))] if others else setting


def mutated(model, op, rng):
    """The model with a change in `op`, and what the change is; None if there is nothing to change."""
    stored = [
        each for each in (*op.weights.values(), *op.reads) if (data := model.tensors[each].data) and all(data.shape)
    ]
    own = [each for each in stored if len(model.readers[each]) == 1]
    if own and (not op.attrs or rng.random() < 0.4):
        tensor = model.tensors[own[rng.integers(len(own))]]
        way, array = _other_weights(tensor.data.array(), rng)
        tensors = list(model.tensors)
        tensors[tensor.index] = replace(tensor, data=Weight.of(array))
        return replace(model, tensors=tuple(tensors)), f"{tensor.name} {way}"
    if not op.attrs:
        return None
    key = list(op.attrs)[rng.integers(len(op.attrs))]
    attrs = {**op.attrs, key: _other_setting(op.attrs[key], rng)}
    ops = list(model.ops)
    ops[op.index] = replace(op, attrs=attrs)
    return replace(model, ops=tuple(ops)), f"{key} {op.attrs[key]} to {attrs[key]}"


def nameless(model):
    """As from a converter that keeps no names."""
    tensors = tuple(replace(each, name=f"t{each.index}", aliases=()) for each in model.tensors)
    return replace(model, tensors=tensors, ops=tuple(replace(each, name="") for each in model.ops))


def trials(job, count, seed, tolerance=1e-3):
    """Jobs with one op altered, as (job, op, change).

    Its own result changes by more than the tolerance, and some of that reaches an output or stops the run.
    """
    rng, before = np.random.default_rng(seed), record_run(job.stepper())
    ops = list(dict.fromkeys(op for tensor, op in before.ops.items() if before.varies(tensor)))
    for _ in range(count * 40):
        op = ops[rng.integers(len(ops))]
        if not count or not (change := mutated(job.model, op, rng)):
            continue
        altered = replace(job, model=change[0])
        after = record_run(altered.stepper(), lambda: None).values
        results = [(after[each], before.values[each]) for each in op.writes if each in after and each in before.values]
        matters = any(each not in after or _changed(after[each], before.values[each], 0) for each in job.model.outputs)
        if matters and any(is_numeric(new) and _changed(new, old, tolerance) for new, old in results):
            count -= 1
            yield altered, op, change[1]


def _changed(new, old, tolerance):
    if np.squeeze(new.array).shape != np.squeeze(old.array).shape:
        return True
    with np.errstate(all="ignore"):
        return measure(numbers(new).reshape(old.shape), numbers(old)).error > tolerance
