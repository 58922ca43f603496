"""What a float32 run shows that half precision could not hold. These are warnings, since devices differ."""

import math
from collections.abc import Iterator

import numpy as np

from inspector.check.finding import Finding, Problem
from inspector.check.nonfinite import is_finite
from inspector.check.op_runs import OpRun
from runtime.call import run_op
from runtime.metrics import MASK
from runtime.model import Model, Trait
from runtime.precision import Precision
from runtime.primitives.core import Application, Kind, recording
from runtime.text import show_number
from runtime.value import Array, Value, is_float


def _peak(array: Array) -> float:
    return float(np.abs(array).max(initial=0, where=np.isfinite(array)))


def _is_rounded(value: Value) -> bool:
    return value.dtype == np.float32 and value.data is not None and value.size > 0 and not value.quant


class RangeChecker:
    """Finds values that half precision cannot hold. Give it each op's run in order."""

    def __init__(self, model: Model, precision: Precision) -> None:
        self.model, self.precision = model, precision
        self.sizes: set[int] = set()  # tensors that are computed from shapes
        self.seen: set[tuple[Problem, int]] = set()  # a tensor that inherits one of these is not reported

    def findings(self, run: OpRun) -> Iterator[Finding]:
        if not run.varies and (Trait.READS_SHAPE in run.op.traits or self.sizes.intersection(run.operands)):
            self.sizes.update(run.results)
        if run.op.index in self.precision.kept or not run.results:
            return
        for index, value in run.operands.items():
            if index in self.model.inputs or self.model.tensors[index].data is not None:
                yield from self._if_new(run, index, self._in_value(value, may_vanish=value.size == 1))
        for index, value in run.results.items():
            yield from self._if_new(run, index, self._in_value(value, may_vanish=run.varies or value.size == 1))
        result = next(iter(run.results))
        total = max((self._accumulated(run, each) for each in run.tape), default=0)
        if total > self.precision.largest and (Problem.OVERFLOW, result) not in self.seen:
            reason = f"fits, but a sum inside it can reach {total:,.0f}, too much for {self.precision.name}"
            yield Finding(Problem.ACCUMULATOR, result, run.op.index, reason)
        yield from self._floats_for_shapes(run)

    def _if_new(self, run: OpRun, index: int, problem: tuple[Problem, str] | None) -> Iterator[Finding]:
        if problem is None or (problem[0], index) in self.seen:
            return
        kind, reason = problem
        inherited = index in run.results and any((kind, each) in self.seen for each in run.operands)
        self.seen.add((kind, index))
        if not inherited or (kind is Problem.OVERFLOW and run.computations):
            yield Finding(kind, index, run.op.index, reason)

    def _in_value(self, value: Value, may_vanish: bool) -> tuple[Problem, str] | None:
        """The problem and its reason. Tiny weights may round to 0 without a warning, but an epsilon may not."""
        if not _is_rounded(value):
            return None
        array, precision, name = value.array, self.precision, self.precision.name
        peak = _peak(array)
        if peak > precision.largest and is_finite(value) and not np.isfinite(precision.round(array)).all():
            is_mask = array.max() <= precision.largest and array[array < MASK].max(initial=-np.inf) < -1e8
            reach = show_number(-peak if is_mask else peak, 6)
            return Problem.MASK if is_mask else Problem.OVERFLOW, f"reaches {reach}, which is Inf in {name}"
        if peak > precision.exact_integers and (array == np.rint(array)).all():
            limit = f"{name} holds them exactly only up to {precision.exact_integers:,}"
            changes = (precision.round(array) != array).any()
            return (Problem.INTEGERS, f"holds whole numbers up to {peak:,.0f}, and {limit}") if changes else None
        if may_vanish and 0 < peak < 1e-4:
            lost = 1 - np.count_nonzero(precision.round(array)) / np.count_nonzero(array)
            share = "" if lost == 1 else f" for {lost:.0%} of its values"
            return (
                (Problem.UNDERFLOW, f"is at most {peak:.2g}, which becomes 0 in {name}{share}") if lost > 0.5 else None
            )
        return None

    def _accumulated(self, run: OpRun, application: Application) -> float:
        """The largest partial sum, for the primitives whose result is smaller than that."""
        name, result = application.name, application.result
        if not application.operands or not _is_rounded(result) or not is_float(application.operands[0].dtype):
            return 0
        source = application.operands[0]
        if name in ("reduce_mean", "average_pool"):
            return _peak(result.array) * application.flops / result.size
        if name == "reduce_l2":
            return _peak(result.array) ** 2
        if name == "standardize" and application.reads and (box := application.reads((range(1),) * source.rank)[0]):
            axes = tuple(axis for axis, span in enumerate(box) if len(span) > 1)
            wide = source.array.astype(np.float64)
            return max(_peak(np.square(wide - wide.mean(axes, keepdims=True)).sum(axes)), _peak(wide.sum(axes)))
        if application.kind is Kind.PRODUCT:
            bound = (
                math.prod(_peak(each.array) for each in application.operands[:2]) * application.flops / 2 / result.size
            )
            return self._sum_of_one_sign(run) if bound > 2 * self.precision.largest else 0
        return 0

    def _sum_of_one_sign(self, run: OpRun) -> float:
        """The terms of one sign come to at least half the sum of all magnitudes, and a device may add them first."""
        op, magnitudes = run.op, {index: _magnitude(value) for index, value in run.operands.items()}
        if op.subgraphs or not magnitudes.keys() >= {*op.reads, *op.weights.values()}:
            return 0
        with recording() as tape:
            run_op(self.model, op, magnitudes.get)
        return max((_peak(each.result.array) for each in tape if each.kind is Kind.PRODUCT), default=0) / 2

    def _floats_for_shapes(self, run: OpRun) -> Iterator[Finding]:
        """Where a float that was computed from a shape becomes a size again."""
        if all(is_float(each.dtype) and index in self.sizes for index, each in run.results.items()):
            return
        for index, value in run.operands.items():
            if (
                index in self.sizes
                and _is_rounded(value)
                and value.size <= 8
                and (Problem.SHAPE, index) not in self.seen
            ):
                resizes = run.varies and Kind.RESIZE in run.kinds
                if resizes or not (run.varies or any(is_float(each.dtype) for each in run.results.values())):
                    self.seen.add((Problem.SHAPE, index))
                    reason = f"is a float that sets a size, which {self.precision.name} can round to another"
                    yield Finding(Problem.SHAPE, index, run.op.index, reason)


def _magnitude(value: Value) -> Value:
    return Value.of(np.abs(value.array)).with_layout(value.layout) if is_float(value.dtype) else value
