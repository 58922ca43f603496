"""Why a model fails at another input size: the ops and constants that fix the size, and the sizes that work."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from inspector.analysis.size_propagation import Dimension, Lock, LockKind, Shapes, Trial, attempt, is_same
from inspector.analysis.size_search import SizeSearch, doubled, is_spatial
from inspector.job import Job
from inspector.quoting import quoted
from inspector.report import Block, Report, Row, first_rows
from runtime.graph.constants import constant_tensors
from runtime.graph.selection import group_repeats
from runtime.graph.view import dataflow
from runtime.model import Model, Op, Trait
from runtime.plan.tape import record
from runtime.text import Line, plural
from runtime.value import Value, is_float, show_shape

if TYPE_CHECKING:
    import networkx as nx

Tick = Callable[[], None]
MAX_CONSTANTS = 8
MAX_ROWS = 24
MAX_INPUTS_SHOWN = 4
AS_GIVEN = "the sizes given"


class _SizeAnalysis:
    """Sizes that work, and what each op does when one of them is doubled."""

    def __init__(self, job: Job, tick: Tick) -> None:
        self.model, self._tick = job.model, tick
        self.search = SizeSearch(job, tick)
        self.base = self.search.working()
        self.constant = constant_tensors(self.model)
        self.ties: dict[Dimension, list[Dimension]] = {}  # what must change along with each; filled in by `probes`

    def attempt(self, inputs: Shapes) -> Trial:
        self._tick()
        return attempt(self.model, self.search.ops, self.base.values, inputs)

    @cached_property
    def probes(self) -> dict[Dimension, Trial]:
        tried = filter(self._is_worth_trying, self.search.dimensions)
        return {each: self._probe(each) for each in tried}

    def _probe(self, dimension: Dimension) -> Trial:
        """Double one dimension and see which ops fail.

        An op that fails only because two inputs differ is not a lock: those inputs have to change together.
        """
        base = self.base.inputs
        inputs, size = doubled(dimension, base), dimension.size(base)
        trial = self.attempt(inputs)
        first = next((index for index, lock in trial.locks.items() if lock.kind is LockKind.FAILS), None)
        if first is None or Trait.RESHAPES in self.model.ops[first].traits:
            return trial
        others = [each for each in self.search.dimensions if each.axes[0][0] != dimension.axes[0][0]]
        equal = [each for each in others if each.size(base) == size]
        singly = ([each] for each in others if self._is_worth_trying(each))
        for partners in ([each for each in equal if each.axes[0][1] == 0], *singly, equal):
            together = inputs
            for each in partners:
                together = each.resized(together, each.size(base) + (size or 1))
            tied = self.attempt(together)
            failures = [index for index, lock in tied.locks.items() if lock.kind is LockKind.FAILS]
            if all(index > first and Trait.RESHAPES in self.model.ops[index].traits for index in failures):
                self.ties[dimension] = partners
                return tied
        return trial

    @cached_property
    def as_given(self) -> Trial:
        return self.attempt(self.search.given)

    @cached_property
    def changed(self) -> list[Dimension]:
        """The dimensions whose given size does not work."""
        return [each for each in self.search.dimensions if each.size(self.search.given) != each.size(self.base.inputs)]

    def _is_worth_trying(self, dimension: Dimension) -> bool:
        """False for an image's channels, and for an axis that the file fixes in an input with other free axes."""
        tensor, axis = dimension.axes[0]
        value, stated = self.base.inputs[tensor], self.model.tensors[tensor].shape or ()
        if axis == 0 or dimension in self.changed or dict(enumerate(stated)).get(axis) is None:
            return True
        return None not in stated[1:] and (value.rank != 4 or is_spatial(value, axis))

    def shape_options(self) -> str | None:
        """The options that give the inputs sizes that work, if the given ones do not."""
        inputs, given = self.base.inputs, self.search.given
        if self.base.failed or not self.changed:
            return None
        shown = [i for i in inputs if len(inputs) <= MAX_INPUTS_SHOWN or inputs[i].shape != given[i].shape]
        return " ".join(
            "--shape "
            + shlex.quote(f"{self.model.labels[i]}=" * (len(self.model.inputs) > 1) + "x".join(map(str, shape)))
            for i in shown
            if (shape := inputs[i].shape)
        )

    def advice(self) -> Iterator[Line]:
        if failed := self.base.failed:
            yield Line(
                f"No input size that works was found. The best one tried fails at {failed.title}.",
                "warning",
                failed.index,
            )
        elif options := self.shape_options():
            sizes = [f"{each.name(self.model)} at {each.size(self.base.inputs)}" for each in self.changed]
            yield Line(f"Shape inference passes with {' and '.join(sizes)}: {options}")

    def deciding(self, op: Op, operands: Shapes) -> list[int]:
        """The constant operands that decide which sizes the op accepts."""
        constants = [index for index in operands if index in self.constant]
        if op.traits & (Trait.RESHAPES | Trait.RESIZES):
            return [index for index in constants if index != op.reads[0] and operands[index].size]
        fixed = [i for i in constants if self.model.tensors[i].data or is_same(self.base.values.get(i), operands[i])]
        sized = [index for index in fixed if operands[index].size > 1 or _is_parameter(operands[index])]
        # An operand is at fault if the op works once that one can be broadcast to anything.
        at_fault = [
            index
            for index in sized
            if (value := operands[index]).rank and not _is_parameter(value)
            if record(self.model, op, {**operands, index: replace(value, shape=(1,) * value.rank, data=None)}.get)
        ]
        highest = max((operands[index].rank for index in sized), default=0)  # a weight, and not its bias
        return at_fault or [index for index in sized if operands[index].rank == highest]

    def stored_behind(self, tensor: int, stale: frozenset[int]) -> list[str]:
        """The stored constants that a computed one is made from; only those that hold a `stale` size, if any do."""
        import networkx as nx

        model, writer = self.model, self.model.producer.get(tensor)
        tensors = [tensor]
        if model.tensors[tensor].data is None and writer is not None:
            ops = sorted({writer, *nx.ancestors(self._constant_flow, writer)})
            tensors = [index for op in ops for index in _data_operands(model.ops[op])]
        stored = {index: value for index in tensors if (value := model.tensors[index].stored_value())}
        known = self.base.values.get(tensor)
        if writer is not None and known is not None and known.data is None:
            # Only its shape matters here, which a fill value or a factor has no part in.
            stored = {index: value for index, value in stored.items() if value.size > 1 or _is_size(value)}
        holding = {
            i: value
            for i, value in stored.items()
            if value.size <= MAX_CONSTANTS and stale.intersection(value.array.flat)
        }
        return [_described(model, index, value) for index, value in (holding or stored).items()][:MAX_CONSTANTS]

    @cached_property
    def _constant_flow(self) -> nx.DiGraph[int]:
        flow = dataflow(self.model)
        flow.remove_edges_from(
            [
                (source, target)
                for source, target, edge in flow.edges(data=True)
                if self.constant.isdisjoint(set(edge["tensors"]).intersection(_data_operands(self.model.ops[target])))
            ]
        )
        return flow


@dataclass(slots=True)
class _LockedOp:
    op: Op
    lock: Lock
    constants: list[str]
    axes: list[str] = field(default_factory=list)


def locked_report(job: Job, tick: Tick) -> Report:
    analysis, model = _SizeAnalysis(job, tick), job.model
    base, locked = analysis.base, _locked_ops(analysis)
    shown = [f"{model.labels[index]} {show_shape(value.shape)}" for index, value in base.inputs.items()]
    sizes = ", ".join(shown[:MAX_INPUTS_SHOWN]) + " and the other inputs" * (len(shown) > MAX_INPUTS_SHOWN)
    untried = sum(not all(index in base.values for index in op.writes) for op in analysis.search.ops)
    blocks: list[Block] = []
    if locked:
        change = "is doubled" if all(each.axes != [AS_GIVEN] for each in locked) else "changes"
        blocks.append(Line(f"{plural(len(locked), 'op')} will not follow when an axis of {sizes} {change}.", "heading"))
        blocks += first_rows(("op", "fixes", "through"), list(_rows(model, locked)), MAX_ROWS)
        absorbing = [each for each in locked if each.lock.kind is LockKind.ABSORBS]
        blocks += (
            Line(f"{each.op.title} can run at a wrong size: {each.lock.reason}.", "warning", each.op.index)
            for each in absorbing[:1]
        )
    elif untried or len(model.graphs) > 1:
        blocks.append(f"The ops that could be tried follow when an axis of {sizes} is doubled.")
    else:
        blocks.append(f"No op fixes the input size: each follows when an axis of {sizes} is doubled.")
    order = analysis.search.dimensions.index
    for tied in dict.fromkeys(tuple(sorted((each, *others), key=order)) for each, others in analysis.ties.items()):
        blocks.append(f"These must change together: {', '.join(each.name(model) for each in tied)}.")
    blocks += analysis.advice()
    accepted = _accepted_sizes(analysis)
    blocks += (f"Near that, {name} works at {', '.join(map(str, each))}." for name, each in accepted.items())
    if untried:
        blocks.append(
            Line(f"The shapes of {plural(untried, 'op')} are unknown without a run, so they were not tried.", "note")
        )
    if len(model.graphs) > 1:
        blocks.append(Line("Ops inside subgraphs were only tried at the sizes given.", "note"))
    data = [
        {
            "op": each.op.index,
            "name": each.op.name,
            "type": each.op.type,
            "axes": each.axes,
            "constants": each.constants,
            "reason": each.lock.reason,
        }
        for each in locked
    ]
    working = None if base.failed else {model.labels[index]: value.shape for index, value in base.inputs.items()}
    return Report(blocks, {"locked": data, "working_shapes": working, "accepted_sizes": accepted})


def size_warnings(job: Job, tick: Tick = lambda: None) -> list[Line]:
    """If the given sizes do not work, name sizes that do, and any reshape whose -1 hides the fault."""
    search = SizeSearch(job, tick)
    given = search.evaluate(search.given)
    absorbing = None if given.failed else search.absorbing_op(given)
    if not given.failed and not absorbing:
        return []
    analysis = _SizeAnalysis(job, tick)
    if absorbing and analysis.changed:
        source, result = (show_shape(given.values[each[0]].shape) for each in (absorbing.reads, absorbing.writes))
        text = f"Op {absorbing.title} changes the batch: its -1 silently turns {source} into {result}."
        return [Line(text, "warning", absorbing.index), *analysis.advice()]
    return list(analysis.advice())


def origin_report(job: Job, op: Op, operands: Shapes, edited: Shapes, tick: Tick) -> Report:
    """Where each size that a failing op was given came from."""
    analysis, model = _SizeAnalysis(job, tick), job.model
    base, deciding = analysis.base.values, analysis.deciding(op, operands)
    lock = analysis.as_given.locks.get(op.index)
    blocks: list[Block] = [Line(f"What {op.title} was given:", "heading", op.index)]
    data = []
    for tensor, value in operands.items():
        if tensor in edited:
            origins = [Line("is as you set it; `undo` takes that back", "warning")]
        elif tensor in analysis.constant and tensor not in deciding and value.size == 1:
            continue
        else:
            origins = list(_origins(analysis, tensor, value, tensor in deciding, lock.stale if lock else frozenset()))
        if origins:
            blocks.append(Line(f"  {_described(model, tensor, value)}", op=model.producer.get(tensor)))
            blocks += [replace(line, text=f"    {line.text}") for line in origins]
            data.append(
                {"tensor": model.labels[tensor], "shape": value.shape, "origins": [line.text for line in origins]}
            )
    if upstream := [
        model.labels[t] for t in edited if t not in operands and t in base and edited[t].shape != base[t].shape
    ]:
        blocks.append(Line(f"You changed the shape of {', '.join(upstream)}, which may be the cause.", "warning"))
    inputs = {
        index: edited[index].without_data() if index in edited else each
        for index, each in analysis.search.given.items()
    }
    fix = _fix(analysis, op, operands, inputs)
    advice: list[Block] = [*analysis.advice(), *([f"To try a fix without touching the file: {fix}"] if fix else [])]
    return Report([*advice, *blocks], {"operands": data, "fix": fix, "shape": analysis.shape_options()}, suggestion=fix)


def _locked_ops(analysis: _SizeAnalysis) -> list[_LockedOp]:
    """The ops that do not follow a doubled axis, and those that fail only at the given sizes, such as odd ones."""
    model, search = analysis.model, analysis.search
    found: dict[int, _LockedOp] = {}

    def add(index: int, lock: Lock, axis: str) -> None:
        op = model.ops[index]
        if index not in found:
            constants = (
                each
                for tensor in analysis.deciding(op, lock.operands)
                for each in analysis.stored_behind(tensor, lock.stale)
            )
            found[index] = _LockedOp(op, lock, list(dict.fromkeys(constants)))
        if axis != AS_GIVEN or not found[index].axes:
            found[index].axes.append(axis)

    for dimension, trial in analysis.probes.items():
        for index, lock in trial.locks.items():
            add(index, lock, dimension.name(model))
    for index, lock in analysis.as_given.locks.items():
        if Trait.RESHAPES in model.ops[index].traits:  # Other ops may only fail for a fault before them.
            add(index, lock, AS_GIVEN)
    for candidate in (search.evaluate(search.given), analysis.base):
        if (op := candidate.failed) is not None and not any(_lock_above(analysis, each) for each in op.reads):
            operands = {i: candidate.values[i] for i in (*op.reads, *op.weights.values()) if i in candidate.values}
            add(op.index, Lock(LockKind.FAILS, candidate.reason, operands), AS_GIVEN)
    return [found[index] for index in sorted(found)]


def _rows(model: Model, locked: list[_LockedOp]) -> Iterator[Row]:
    """The same op of each repeated block shares one row."""
    by_op = {each.op.index: each for each in locked}
    for glob, ops in group_repeats(model, by_op, lambda index: tuple(by_op[index].axes)):
        first, *rest = (by_op[index] for index in ops)
        title = f"#{first.op.index} {first.op.type} and {len(rest)} more in {glob}" if rest else first.op.title
        varying = [model.labels[index] for index in first.lock.operands if model.tensors[index].data is None]
        unexplained = f"{' and '.join(varying[:3])} must fit together" if len(varying) > 1 else "its attributes"
        yield Row((title, ", ".join(first.axes), "; ".join(first.constants) or unexplained), first.op.index)


def _accepted_sizes(analysis: _SizeAnalysis) -> dict[str, list[int]]:
    """For each dimension that had to change and has some freedom, the nearest sizes that work."""
    found = {
        each.name(analysis.model): analysis.search.accepted_sizes(each, analysis.base.inputs)
        for each in (() if analysis.base.failed else analysis.changed)
        if all(lock.kind is not LockKind.ABSORBS for lock in analysis.probes[each].locks.values())
    }
    return {name: sizes for name, sizes in found.items() if len(sizes) > 1}


def _origins(
    analysis: _SizeAnalysis, tensor: int, value: Value, decides: bool, stale: frozenset[int]
) -> Iterator[Line]:
    model = analysis.model
    if model.tensors[tensor].data is not None:
        if decides:
            yield Line("is a constant in the file, so it cannot follow the input", "warning")
        return
    if lock := _lock_above(analysis, tensor):
        yield Line(f"its size was fixed on the way by {lock.title}", "warning", lock.index)
        return
    followed = {axis: names for axis, names in _followed_axes(analysis, tensor).items() if axis < value.rank}
    yield from (Line(f"axis {axis} ({value.shape[axis]}) follows {names}") for axis, names in followed.items())
    if decides:
        sources = analysis.stored_behind(tensor, stale)
        yield from (Line(f"is computed from the constant {each}", "warning") for each in sources)
    elif not followed and tensor in analysis.base.values:
        yield Line("does not change with the size of any input")
    elif not followed:
        yield Line("has a shape that is only known in a run")


def _followed_axes(analysis: _SizeAnalysis, tensor: int) -> dict[int, str]:
    names: dict[int, list[str]] = {}
    for dimension, trial in analysis.probes.items():
        if (old := analysis.base.values.get(tensor)) and (new := trial.values.get(tensor)):
            for axis in (axis for axis, (a, b) in enumerate(zip(old.shape, new.shape, strict=False)) if a != b):
                names.setdefault(axis, []).append(dimension.name(analysis.model))
    return {axis: " and ".join(each) for axis, each in sorted(names.items())}


def _lock_above(analysis: _SizeAnalysis, tensor: int) -> Op | None:
    """The nearest op before a tensor that ran at the given sizes but did not adapt to them."""
    import networkx as nx

    model, locks = analysis.model, analysis.as_given.locks
    silent = {index for index, lock in locks.items() if lock.kind is not LockKind.FAILS}
    if not silent or (writer := model.producer.get(tensor)) is None:
        return None
    above = silent & {writer, *nx.ancestors(dataflow(model), writer)}
    return model.ops[max(above)] if above else None


def _fix(analysis: _SizeAnalysis, op: Op, operands: Shapes, inputs: Shapes) -> str | None:
    """For a reshape, the `set` that lets it follow its input."""
    model, base = analysis.model, analysis.base.values
    if Trait.RESHAPES not in op.traits or not op.writes or op.writes[0] not in base:
        return None
    wanted, source = analysis.attempt(inputs).values.get(op.writes[0]), op.reads[0]
    if wanted is None or wanted.size != operands[source].size:
        return None
    target = op.reads[-1]
    if target != source and operands[target].shape == (wanted.rank,) and len(set(model.readers[target])) == 1:
        stated = operands[target].ints()
        if all(size in (-1, 0, actual) for size, actual in zip(stated, base[op.writes[0]].shape, strict=True)):
            return f"set {quoted(model, target)} = {list(wanted.shape)}"
    return f"set {quoted(model, op.writes[0])} = {quoted(model, source)}.reshape{wanted.shape}"


def _data_operands(op: Op) -> tuple[int, ...]:
    return op.reads[:1] if Trait.SELECTS in op.traits else op.reads


def _is_parameter(value: Value) -> bool:
    """A few integers, which may be a shape or the bounds of a slice."""
    return value.data is not None and value.dtype.kind in "iu" and value.rank == 1 and value.size <= MAX_CONSTANTS


def _is_size(value: Value) -> bool:
    return value.size == 1 and not is_float(value.dtype) and abs(value.array.item()) > 1


def _described(model: Model, tensor: int, value: Value) -> str:
    small = value.data is not None and value.rank < 2 and value.size <= 8
    return f"{model.labels[tensor]} " + (f"= {value.array.tolist()}" if small else show_shape(value.shape))
