"""The ops that `break`, `until` and `advance` are given: by name, type, module, glob or source line."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import groupby

from inspector.quoting import unquoted
from runtime.display.target import SelectedModule, Target
from runtime.errors import UsageError, unknown_name
from runtime.graph.constants import constant_tensors
from runtime.graph.location import file_name
from runtime.model import Model, Op
from runtime.patterns import matching_modules

_SOURCE_LINE = re.compile(r"(?:.*[/\\])?(.+\.py):(\d{1,9})")


@dataclass(frozen=True, slots=True)
class StopPlace:
    """One op, or the ops of one module or source line, which the run enters at the first and leaves after the last."""

    ops: Sequence[int]
    module: SelectedModule | None = None


def places_matching(model: Model, where: str) -> list[StopPlace]:
    """The first of these that fits: a name, a type, a number, a glob over names, a source line, or modules."""
    where = unquoted(where)

    def names(op: Op) -> list[str]:
        return [op.name, f"#{op.index}", *(each for i in op.writes for each in (model.labels[i], f"%{i}"))]

    def types(op: Op) -> tuple[str, str]:
        return op.type.lower(), op.variant.lower()

    tests: Iterable[Callable[[Op], object]] = (
        lambda op: where in names(op),
        lambda op: where.lower() in types(op),
        lambda op: where == str(op.index),  # as gdb takes a line number
        lambda op: (
            any(fnmatchcase(name, where) for name in names(op)) or any(fnmatchcase(t, where.lower()) for t in types(op))
        ),
    )
    runnable = [op for op in model.ops if not op.declares]
    for test in tests:
        if found := [StopPlace((op.index,)) for op in runnable if test(op)]:
            return found
    if source := _SOURCE_LINE.fullmatch(where):
        return _from_line(model, source[1], int(source[2]))
    scopes = matching_modules(where, model.modules)
    if found := _modules(model, [SelectedModule(".".join(scope), tuple(model.modules[scope])) for scope in scopes]):
        return found
    if scopes or where in model.tensor_by_label or any(where in names(op) for op in model.ops):
        raise UsageError(f"{where!r} is there from the start, so no op runs to make it. Name an op that reads it.")
    known = (name for op in runnable for name in (op.name, op.type, *(model.labels[i] for i in op.writes)))
    raise unknown_name("op, module, tensor or type", where, dict.fromkeys([*map(".".join, model.modules), *known]))


def places_meant(model: Model, where: str, selected: Target) -> list[StopPlace]:
    """The places that the user named, or else the selection."""
    if not where and selected.module and (found := _modules(model, [selected.module])):
        return found
    if not where and selected.op is None:
        raise UsageError("Name an op, a module, a tensor or a type.")
    return places_matching(model, where or f"#{selected.op}")


def target_named(model: Model, name: str) -> Target:
    """One op, or else the first module or op that fits."""
    name = unquoted(name)
    ops = model.find_ops(name)
    scopes = matching_modules(name, model.modules) if len(ops) > 1 else []
    return module_target(model, ".".join(scopes[0]), model.modules[scopes[0]]) if scopes else Target(ops[0].index)


def module_target(model: Model, name: str, ops: Sequence[int]) -> Target:
    tensor = next(reversed(model.results_of(ops)), None)
    return Target(
        ops[-1] if tensor is None else model.producer[tensor], tensor, module=SelectedModule(name, tuple(ops))
    )


def _from_line(model: Model, file: str, line: int) -> list[StopPlace]:
    """Ops of the line that follow one another are one place."""

    def matches(op: Op) -> bool:
        return op.source is not None and (file_name(op.source), op.source.line) == (file, line)

    constant = constant_tensors(model)
    working = (op for op in model.ops if not op.declares and not constant.issuperset(op.writes))
    places = [StopPlace([op.index for op in ops]) for is_match, ops in groupby(working, matches) if is_match]
    if not places:
        raise UsageError(f"No op comes from {file}:{line}. `info op` gives an op's source line, if the file has it.")
    return places


def _modules(model: Model, modules: Sequence[SelectedModule]) -> list[StopPlace]:
    """Arithmetic on constants is often moved far ahead of its module, so it counts only where there is nothing else."""
    constant, places = constant_tensors(model), []
    for module in modules:
        runnable = [index for index in module.ops if not model.ops[index].declares]
        working = [index for index in runnable if not constant.issuperset(model.ops[index].writes)]
        places += [StopPlace(working or runnable, module)] * bool(runnable)
    return places
