"""What a float32 run shows that half precision could not hold. Each is a risk: devices differ in what they round."""

import math
from collections.abc import Iterator

import numpy as np

from inspector.check.finding import Event, Finding
from inspector.check.nonfinite import is_finite
from runtime.call import run_op
from runtime.metrics import MASK
from runtime.model import Model, Trait
from runtime.precision import Precision
from runtime.primitives.core import Application, recording
from runtime.text import show_number
from runtime.value import Array, Value, is_float

_PRODUCTS = ("conv", "conv_transpose", "matmul", "einsum")


def _peak(array: Array) -> float:
    return float(np.abs(array).max(initial=0, where=np.isfinite(array)))


def _is_rounded(value: Value) -> bool:
    return value.dtype == np.float32 and value.data is not None and value.size > 0 and not value.quant


class Risks:
    """Is shown each op's run in turn."""

    def __init__(self, model: Model, precision: Precision) -> None:
        self.model, self.precision = model, precision
        self.sizes: set[int] = set()  # tensors that are worked out from shapes
        self.told: set[tuple[str, int]] = set()  # a risk is told where it begins, not in each tensor that inherits it

    def of(self, event: Event) -> Iterator[Finding]:
        if not event.varies and (Trait.READS_SHAPE in event.op.traits or self.sizes.intersection(event.operands)):
            self.sizes.update(event.results)
        if event.op.index in self.precision.kept or not event.results:
            return
        for index, value in event.operands.items():
            if index in self.model.inputs or self.model.tensors[index].data is not None:
                yield from self._untold(event, index, self._in_value(value, may_vanish=value.size == 1))
        for index, value in event.results.items():
            yield from self._untold(event, index, self._in_value(value, may_vanish=event.varies or value.size == 1))
        result = next(iter(event.results))
        total = max((self._accumulated(event, each) for each in event.tape), default=0)
        if total > self.precision.largest and ("overflow", result) not in self.told:
            reason = f"fits, but a sum inside it can reach {total:,.0f}, too much for {self.precision.name}"
            yield Finding("accumulator", result, event.op, reason)
        yield from self._floats_for_shapes(event)

    def _untold(self, event: Event, index: int, risk: tuple[str, str] | None) -> Iterator[Finding]:
        if risk is None or (risk[0], index) in self.told:
            return
        kind, reason = risk
        inherited = index in event.results and any((kind, each) in self.told for each in event.operands)
        self.told.add((kind, index))
        if not inherited or (kind == "overflow" and event.work):
            yield Finding(kind, index, event.op, reason)

    def _in_value(self, value: Value, may_vanish: bool) -> tuple[str, str] | None:
        """The kind of risk, and its reason. Tiny weights may vanish unremarked; an epsilon may not."""
        if not _is_rounded(value):
            return None
        array, precision, name = value.array, self.precision, self.precision.name
        peak = _peak(array)
        if peak > precision.largest and is_finite(value) and not np.isfinite(precision.round(array)).all():
            is_mask = array.max() <= precision.largest and array[array < MASK].max(initial=-np.inf) < -1e8
            reach = show_number(-peak if is_mask else peak, 6)
            return "mask" if is_mask else "overflow", f"reaches {reach}, which is Inf in {name}"
        if peak > precision.exact_integers and (array == np.rint(array)).all():
            limit = f"{name} holds them exactly only up to {precision.exact_integers:,}"
            changes = (precision.round(array) != array).any()
            return ("integers", f"holds whole numbers up to {peak:,.0f}, and {limit}") if changes else None
        if may_vanish and 0 < peak < 1e-4:
            lost = 1 - np.count_nonzero(precision.round(array)) / np.count_nonzero(array)
            share = "" if lost == 1 else f" for {lost:.0%} of its values"
            return ("underflow", f"is at most {peak:.2g}, which becomes 0 in {name}{share}") if lost > 0.5 else None
        return None

    def _accumulated(self, event: Event, application: Application) -> float:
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
        if name in _PRODUCTS:
            bound = (
                math.prod(_peak(each.array) for each in application.operands[:2]) * application.flops / 2 / result.size
            )
            return self._one_signed(event, name) if bound > 2 * self.precision.largest else 0
        return 0

    def _one_signed(self, event: Event, name: str) -> float:
        """The terms of one sign come to at least half the sum of all magnitudes, and a device may add them first."""
        op, magnitudes = event.op, {index: _magnitude(value) for index, value in event.operands.items()}
        if op.subgraphs or not magnitudes.keys() >= {*op.reads, *op.weights.values()}:
            return 0
        with recording() as tape:
            run_op(self.model, op, magnitudes.get)
        return max((_peak(each.result.array) for each in tape if each.name == name), default=0) / 2

    def _floats_for_shapes(self, event: Event) -> Iterator[Finding]:
        """Where a float that was worked out from a shape becomes a size again."""
        if all(is_float(each.dtype) and index in self.sizes for index, each in event.results.items()):
            return
        for index, value in event.operands.items():
            if index in self.sizes and _is_rounded(value) and value.size <= 8 and ("shape", index) not in self.told:
                resizes = event.varies and "resize" in event.work
                if resizes or not (event.varies or any(is_float(each.dtype) for each in event.results.values())):
                    self.told.add(("shape", index))
                    yield Finding(
                        "shape",
                        index,
                        event.op,
                        f"is a float that sets a size, which {self.precision.name} can round to another",
                    )


def _magnitude(value: Value) -> Value:
    return Value.of(np.abs(value.array)).with_layout(value.layout) if is_float(value.dtype) else value
