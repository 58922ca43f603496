"""The module of each op, read from the paths that exporters leave in the names of ops and tensors."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from runtime.graph.blocks import derive_blocks
from runtime.graph.constants import constant_tensors
from runtime.limits import MAX_NESTING
from runtime.model import Model, Op
from runtime.patterns import Scope, common_scope

_FEWEST_NAMED = 0.2  # with a smaller share of named ops, the paths are strays and do not describe the model
_TORCH_CLASS = re.compile(r"(?:\w+\.)+_*[A-Z][A-Za-z0-9]*(?:_(\w+))?")  # litert-torch: `torch.nn.Linear_fc`
_MEGENGINE = re.compile(r"((?:\w+\.)+)[A-Z]\w*(?:\[\d+\])?(?::\w+)?")  # `layer1.0.conv1.Convolution`
_LATER_CALL = re.compile(r"(.+)_\d+")


def with_scopes(model: Model) -> Model:
    """The model with a scope for each op. One whose file names no modules gets blocks, derived on first use."""
    stated = {op.index: op.scope[:MAX_NESTING] for op in model.ops if op.scope or op.source}
    named = stated or {op.index: scope for op in model.ops if (scope := _named_scope(model, op)) is not None}
    if not any(named.values()):
        return replace(model, derive_scopes=derive_blocks)
    constant = constant_tensors(model)
    working = {op.index for op in model.ops if not op.declares and not constant.issuperset(op.writes)}
    if not stated and len(working & named.keys()) < _FEWEST_NAMED * len(working):
        return replace(model, derive_scopes=derive_blocks)
    traced = any(name.startswith("/") for index in named for name in _names(model, model.ops[index]))
    if traced and not stated:
        named = _without_call_numbers(model, named)
    scopes = _inherited(model, named, set() if stated or traced else working)
    ops = (op if op.scope == scopes[op.index] else replace(op, scope=scopes[op.index]) for op in model.ops)
    return replace(model, ops=tuple(ops))


def scope_in_name(name: str) -> Scope | None:
    """The module that a name gives. It is () for an op of the outermost module, and None if the name has no path."""
    name = name.rpartition("___tr4")[2].partition(";")[0]  # MNN names a conversion `source___tr4reader`
    if "/" not in name:
        if _TORCH_CLASS.fullmatch(name) and name.startswith(("__main__.", "torch.")):
            return ()
        found = _MEGENGINE.fullmatch(name) if "." in name else None
        return tuple(found[1].split(".")[:-1][:MAX_NESTING]) if found else None
    first, *rest = name.split("/")
    if not first or first.endswith("__"):  # inlining a branch puts `If_0_then_branch__Inline_0__` in front
        parts = [part.removeprefix(f"{outer}.") for outer, part in pairwise(["", *rest[:-1]])]
    elif _TORCH_CLASS.fullmatch(first):
        parts = [found[1] or "" for found in map(_TORCH_CLASS.fullmatch, rest) if found]
    elif first.endswith("Default") or rest[0] == "Default":  # MindSpore: `Default/conv1-Conv2d/Conv2D-op3`
        parts = [part.partition("-")[0] for part in (first, *rest[:-1]) if not part.endswith("Default")]
    else:
        parts = [first, *rest[:-1]]
    return tuple(filter(None, ".".join(parts).split(".")))[:MAX_NESTING]


def _names(model: Model, op: Op) -> Iterator[str]:
    yield op.name
    yield from (model.tensors[index].name for index in op.writes[:1])


def _named_scope(model: Model, op: Op) -> Scope | None:
    """A constant goes with its readers instead, because converters share one between modules."""
    for name in () if op.declares else _names(model, op):
        if ("/" in name or "." in name) and (scope := scope_in_name(name)) is not None:
            return scope
    return None


def _without_call_numbers(model: Model, named: dict[int, Scope]) -> dict[int, Scope]:
    """Remove the suffix that PyTorch's tracer adds to a later call of a module, as in `relu_1`.

    A module that really has such a name is told apart by its own weights.
    """
    weights: dict[Scope, set[int]] = {}
    for index, scope in named.items():
        op = model.ops[index]
        stored = (model.tensors[tensor] for tensor in (*op.reads, *op.weights.values()))
        weights.setdefault(scope, set()).update(
            each.index for each in stored if each.data and each.data.dtype.kind == "f" and any(each.data.shape)
        )
    renamed = {}
    for scope, own in weights.items():
        if scope and (found := _LATER_CALL.fullmatch(scope[-1])):
            first_call = (*scope[:-1], found[1])
            if found[1].isdecimal() or (first_call in weights and own <= weights[first_call]):
                renamed[scope] = first_call
    return {index: renamed.get(scope, scope) for index, scope in named.items()}


def _inherited(model: Model, named: dict[int, Scope], independent: set[int]) -> dict[int, Scope]:
    """An op without a path joins its readers: a converter that expands an op leaves the name on the last piece.

    The `independent` ops are no such pieces, so they join the module that holds their producers as well.
    """
    scopes = dict(named)
    inputs = set(model.inputs)
    order = [index for graph in model.graphs for index in graph.ops]
    for op in (model.ops[index] for index in reversed(order) if index not in named):
        neighbours = [
            reader for tensor in op.writes if tensor not in inputs for reader in model.readers.get(tensor, ())
        ]
        if neighbours and op.index in independent:
            neighbours += [model.producer[tensor] for tensor in op.reads if model.producer.get(tensor) in independent]
        scopes[op.index] = common_scope(scopes[index] for index in neighbours if index in scopes)
    return {op.index: scopes.get(op.index, ()) for op in model.ops}
