"""The tree of a model's modules, with runs of repeated blocks gathered under one node."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import chain

from runtime.graph.constants import constant_tensors
from runtime.model import Model
from runtime.patterns import Scope, split_number

_LEAST_LIKENESS = 0.7  # the first layer of a stack often has a few more ops than the rest
_LONGEST_TO_ALIGN = 400  # ops; larger blocks are compared by their lengths alone


@dataclass(frozen=True, slots=True, eq=False)
class Module:
    """A module, a run of repeated modules, or the root of a graph."""

    scope: Scope  # a run's ends in its range, such as `0–23`
    label: str  # its name within its parent in the tree, such as `self_attn` or `layers.0–23`
    children: tuple[Module | int, ...]  # modules, and the indices of its own ops, in the order that they begin to run
    ops: tuple[int, ...]  # its own and those inside it, in execution order; other ops may run between them
    repeats: int = 0  # for a run, how many modules it holds

    @property
    def name(self) -> str:
        """The full name, which `Model.find_ops` takes. It needs a `/` after it if it is also an op's name or number."""
        return ".".join(self.scope)

    def walk(self) -> Iterator[Module]:
        """This module and all inside it, each before its children."""
        yield self
        for child in self.children:
            if isinstance(child, Module):
                yield from child.walk()


def module_tree(model: Model, graph: int | None = None) -> Module:
    """The modules of one graph, by default the entry. A module that holds only one other is merged with it."""
    ops = model.graphs[model.entry if graph is None else graph].ops
    position = {index: at for at, index in enumerate(ops)}
    scopes, constant = model.scopes, constant_tensors(model)
    working = {index for index in ops if not constant.issuperset(model.ops[index].writes)}

    def start(group: list[int]) -> int:
        """Files often list all their constants first, which says nothing about when a module runs."""
        return position[next((index for index in group if index in working), group[0])]

    def build(scope: Scope, label: str, members: Sequence[int]) -> Module:
        depth = len(scope)
        groups: dict[str | int, list[int]] = {}
        for index in members:
            groups.setdefault(scopes[index][depth] if len(scopes[index]) > depth else index, []).append(index)
        ordered = sorted(groups.items(), key=lambda item: start(item[1]))
        found = [key if isinstance(key, int) else build((*scope, key), key, group) for key, group in ordered]
        children = _with_runs(model, found, position)
        if scope and len(children) == 1 and isinstance(only := children[0], Module):
            return Module(only.scope, f"{label}.{only.label}", only.children, only.ops, only.repeats)
        return Module(scope, label, children, tuple(members))

    return build((), "", ops)


def _with_runs(model: Model, children: list[Module | int], position: dict[int, int]) -> tuple[Module | int, ...]:
    """Ops of the parent that stand between two repeats, such as shared constants, come after the run."""
    groups: list[list[Module] | int] = []
    run: list[Module] = []
    for child in children:
        if isinstance(child, int):
            groups.append(child)
        elif run and _is_next_repeat(model, run[-1], child):
            run.append(child)
        else:
            groups.append(run := [child])

    def node(run: list[Module]) -> Module:
        if len(run) == 1:
            return run[0]
        first, last = (each.label.partition(".")[0] for each in (run[0], run[-1]))
        label = f"{first}–{split_number(last)[1]}"
        parent = run[0].scope[: -1 - run[0].label.count(".")]
        ops = sorted(chain.from_iterable(each.ops for each in run), key=position.__getitem__)
        return Module((*parent, label), label, tuple(run), tuple(ops), len(run))

    return tuple(group if isinstance(group, int) else node(group) for group in groups)


def _is_next_repeat(model: Model, before: Module, after: Module) -> bool:
    (stem, number), following = (split_number(each.label.partition(".")[0]) for each in (before, after))
    if number is None or following != (stem, number + 1):
        return False
    first, second = (
        [(op.type, op.variant) for index in each.ops if not (op := model.ops[index]).declares]
        for each in (before, after)
    )
    if model.derive_scopes or any(each.repeats for each in before.walk()):
        return first == second  # These are stages, which look alike and yet are different parts of the model.
    shorter, longer = sorted((len(first), len(second)))
    if first == second or longer > _LONGEST_TO_ALIGN:
        return shorter > 1 and shorter >= _LEAST_LIKENESS * longer
    return SequenceMatcher(None, first, second, autojunk=False).ratio() >= _LEAST_LIKENESS
