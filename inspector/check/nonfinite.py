"""The first NaN or Inf, and the operands that caused it.

An Inf that a constant puts there to mask something, as in attention, is by design. It counts only once it turns into
NaN, meets weights or reaches an output.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from inspector.check.finding import Event, Finding
from runtime.model import Model
from runtime.precision import Precision
from runtime.primitives.core import Application
from runtime.text import show_number
from runtime.value import Array, Shape, Value, is_float

_PLACERS = {"select", "cast", "full", "gather", "gather_elements", "gather_nd", "scatter_elements", "scatter_nd"}
_CARRIERS = _PLACERS | {"add", "sub", "neg", "max", "min", "clip", "softmax", "reduce_max", "reduce_min", "max_pool"}
_DEEP = 1e30  # no activation gets so far
_SIGNS = {"add": "+", "sub": "-", "mul": "×", "div": "/", "pow": "^"}


def has(test: np.ufunc, value: Value) -> bool:
    return is_float(value.dtype) and value.data is not None and bool(test(value.array).any())


def is_finite(value: Value) -> bool:
    return not is_float(value.dtype) or value.data is None or bool(np.isfinite(value.array).all())


class Watch:
    """Is shown each op's run in turn."""

    def __init__(self, model: Model, precision: Precision | None) -> None:
        self.model, self.precision = model, precision
        self.masked: dict[int, int] = {}  # tensors with an Inf by design, and the tensor that it came from

    def in_inputs(self, inputs: Mapping[int, Value]) -> Finding | None:
        """An input with -Inf may be a mask too."""
        for index, value in inputs.items():
            if has(np.isnan, value) or has(np.isposinf, value):  # type: ignore[arg-type]
                kind, bad = _bad_elements(value.array)
                return Finding(kind, index, None, f"{_extent(kind, bad)}: it was given so")
            if not is_finite(value):
                self.masked[index] = index
        return None

    def in_results(self, event: Event) -> Finding | None:
        for index, value in event.results.items():
            if is_finite(value):
                continue
            kind, bad = _bad_elements(value.array)
            if kind == "inf" and (source := self._mask_behind(event, index)) is not None:
                self.masked[index] = source
                if index not in self.model.outputs:
                    continue
                cause = f"the mask from {self.model.labels[source]!r} reaches this output"
            else:
                cause = self._cause(event, kind, bad)
            return Finding(kind, index, event.op, f"{_extent(kind, bad)}: {cause}")
        return None

    def masks(self) -> Iterator[Finding]:
        for source in dict.fromkeys(self.masked.values()):
            op = self.model.ops[self.model.producer[source]] if source in self.model.producer else None
            yield Finding("mask", source, op, "brings in Inf, which is taken for a mask")

    def _as_read(self, event: Event) -> dict[int, Value]:
        precision = self.precision
        return {index: precision.rounded(event.op, v) if precision else v for index, v in event.operands.items()}

    def _mask_behind(self, event: Event, result: int) -> int | None:
        infinite = [index for index, value in self._as_read(event).items() if not is_finite(value)]
        inherited = next((self.masked.get(index, index) for index in infinite), None)
        source = result if inherited is None else inherited
        if not event.varies or not event.tape:
            return source
        if any(index in event.varying and index not in self.masked for index in infinite):
            return None  # it overflowed on being read
        if event.work <= _PLACERS and not is_finite(event.tape[-1].result):
            return source
        scales = event.work <= {"mul", "div"} and event.varying.intersection(infinite)
        if infinite and (event.work <= _CARRIERS or scales):
            return source
        lowest = min(
            (float(each.array.min(initial=0)) for each in event.operands.values() if is_float(each.dtype)), default=0
        )
        # A finite mask that a sum pushes over the edge; two large negative activations are an overflow.
        edge = -min(0.99 * self.precision.largest, _DEEP) if self.precision else -_DEEP
        sunk = event.work == {"add"} and lowest <= edge and not np.isposinf(event.results[result].array).any()
        return source if sunk else None

    def _cause(self, event: Event, kind: str, bad: Array) -> str:
        labels, precision = self.model.labels, self.precision
        test = np.isnan if kind == "nan" else np.isinf
        culprit = next((each for each in event.tape if has(test, each.result) and each.copies is None), None)
        causes = [_arithmetic(culprit, test)] if culprit else []
        for index, value in self._as_read(event).items():
            stored = event.operands[index]
            if has(np.isnan, value):
                causes.append(f"{labels[index]!r} holds NaN")
            elif precision and is_finite(stored) and not is_finite(value):
                causes.append(f"{labels[index]!r} reaches {_peak(stored)}, which overflows {precision.name}")
            elif not is_finite(value):
                causes.append(f"the Inf comes from {labels[self.masked.get(index, index)]!r}")
            elif precision and value.size == 1 and is_float(value.dtype) and stored.array.any() != value.array.any():
                causes.append(f"{labels[index]!r} is {_peak(stored)}, which is 0 in {precision.name}")
        exact = next((each.result for each in reversed(event.tape) if each.result.size == bad.size), None)
        if not causes and precision and exact:
            return f"it reaches {_peak(exact)}, and {precision.name} ends at {precision.largest:g}"
        return "; ".join(causes) or "the op makes it so"


def _bad_elements(array: Array) -> tuple[str, Array]:
    nans = np.isnan(array)
    return ("nan", nans) if nans.any() else ("inf", np.isinf(array))


def _first(bad: Array) -> Shape:
    return tuple(map(int, np.unravel_index(bad.argmax(), bad.shape)))


def _extent(kind: str, bad: Array) -> str:
    word = "NaN" if kind == "nan" else "Inf"
    if bad.size == 1:
        return f"is {word}"
    return f"has {word} in {np.count_nonzero(bad):,} of {bad.size:,} elements, first at {list(_first(bad))}"


def _peak(value: Value) -> str:
    flat = value.array.ravel()
    return show_number(float(flat[np.nanargmax(np.abs(flat))]), 6)


def _arithmetic(application: Application, test: np.ufunc) -> str:
    """The primitive with the numbers that it had at its first bad element, such as "0 / 0"."""
    place = _first(test(application.result.array))
    boxes = application.reads(tuple(range(n, n + 1) for n in place)) if application.reads else ()
    shown = []
    for position, operand in enumerate(application.operands):
        box = boxes[position] if position < len(boxes) else None
        block = operand.array[tuple(slice(each.start, each.stop) for each in box or ())]
        if block.size:
            low, high = (show_number(float(each)) for each in (block.min(), block.max()))
            shown.append(low if low == high else f"{low} to {high}")
    if application.name in _SIGNS and len(shown) == 2:
        return f" {_SIGNS[application.name]} ".join(shown)
    return f"{application.name}({', '.join(shown)})"
