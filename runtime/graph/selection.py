"""Short ways to name many ops: as patterns that the user can type, and as the repeats of one op."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import groupby

from runtime.errors import UsageError
from runtime.model import Model, Op
from runtime.patterns import Scope, common_glob, repeat_key, split_number


def summarise_ops(model: Model, ops: Iterable[int]) -> list[str]:
    """Modules, globs and op names for which `Model.find_ops` selects exactly `ops`, in the order of the ops.

    Inputs and constants compute nothing, so a module may bring some along.
    """
    wanted = set(ops)

    def selected(pattern: str) -> set[int]:
        try:
            found = {op.index for op in model.find_ops(pattern) if op.index in wanted or not op.declares}
        except UsageError:  # A glob made from names with brackets or slashes can miss them all.
            return set()
        return found if found <= wanted else set()

    whole = {
        scope
        for scope, members in model.modules.items()
        if not wanted.isdisjoint(members) and all(index in wanted or model.ops[index].declares for index in members)
    }
    repeats: dict[Scope, list[Scope]] = {}
    for scope in (scope for scope in model.modules if scope in whole and scope[:-1] not in whole):
        repeats.setdefault(repeat_key(scope), []).append(scope)
    first_op: dict[str, int] = {}
    left = set(wanted)
    for scopes in repeats.values():
        for pattern, members in _candidates(scopes):
            meant = wanted.intersection(index for each in members for index in model.modules[each])
            if not left.isdisjoint(meant) and (found := selected(pattern)) >= meant:
                first_op[pattern] = min(found)
                left -= found
    first_op |= {_op_name(model, model.ops[index]): index for index in left}
    return sorted(first_op, key=first_op.__getitem__)


def group_repeats(model: Model, ops: Iterable[int], key: Callable[[int], Hashable]) -> list[tuple[str, list[int]]]:
    """Gather the same op of each repeated block, if their keys are equal. Each group comes with its modules' glob."""
    seen: Counter[Hashable] = Counter()
    groups: dict[Hashable, list[int]] = {}
    for index in ops:
        op, scope = model.ops[index], model.scopes[index]
        kind = (op.type, op.variant, key(index))
        seen[scope, kind] += 1
        groups.setdefault((repeat_key(scope), kind, seen[scope, kind]), []).append(index)
    return [(common_glob(model.scopes[index] for index in group), group) for group in groups.values()]


def _candidates(scopes: list[Scope]) -> Iterator[tuple[str, list[Scope]]]:
    """Patterns for the repeats of a module, the widest first, each with the modules that it is meant for."""
    yield common_glob(scopes), scopes
    by_leaf: dict[str, list[Scope]] = {}
    for scope in scopes:
        by_leaf.setdefault(scope[-1], []).append(scope)
    yield from ((common_glob(group), group) for group in by_leaf.values() if len(group) > 1)
    for group in (scopes, *by_leaf.values()):
        yield from _ranges(group)
    for scope in scopes:
        yield ".".join(scope), [scope]
        yield ".".join(scope) + "/", [scope]  # if an op has the same name


def _ranges(scopes: list[Scope]) -> Iterator[tuple[str, list[Scope]]]:
    """Patterns such as `layers.2-9.mlp`, for paths that differ in one number."""
    varying = [at for at, names in enumerate(zip(*scopes, strict=True)) if len(set(names)) > 1]
    if len(varying) != 1:
        return
    (at,) = varying
    numbered = sorted((number, scope) for scope in scopes if (number := split_number(scope[at])[1]) is not None)
    for _, consecutive in groupby(enumerate(numbered), lambda item: item[1][0] - item[0]):
        numbers, run = zip(*(item for _, item in consecutive), strict=True)
        if len(run) > 2:
            yield ".".join((*run[0][:at], f"{run[0][at]}-{numbers[-1]}", *run[0][at + 1 :])), list(run)


def _op_name(model: Model, op: Op) -> str:
    names = (op.name, *(model.labels[tensor] for tensor in op.writes[:1]))
    return next((name for name in names if name and model.find_op(name) is op), f"#{op.index}")
