"""The first NaN or Inf of a run, and the arithmetic that made it.

An Inf that comes from a constant, as in an attention mask, is intended. It becomes a fault when it turns into NaN,
meets weights or reaches an output. A +Inf is a valid mask only in a minimum or a selection, so it is also a fault when
any other op hides it.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from inspector.check.finding import Finding, Problem
from inspector.check.op_runs import OpRun
from runtime.metrics import is_numeric
from runtime.model import Model
from runtime.precision import Precision
from runtime.primitives.core import Application, Kind
from runtime.stats import stats
from runtime.text import show_number
from runtime.value import Array, Shape, Value, is_float, show_shape

_PLACING_KINDS = {Kind.CONVERT, Kind.CREATE, Kind.GATHER, Kind.SCATTER}
# No kind tells these from the other arithmetic and reductions. A mask is still a mask after each of them.
_MASK_PRESERVING = {"add", "sub", "neg", "max", "min", "clip", "softmax", "reduce_max", "reduce_min", "max_pool"}
_MASK_MAGNITUDE = 1e30  # no activation gets so far
_SYMBOLS = {"add": "+", "sub": "-", "mul": "×", "div": "/", "pow": "^"}


def has(test: np.ufunc, value: Value) -> bool:
    return is_float(value.dtype) and value.data is not None and bool(test(value.array).any())


def is_finite(value: Value) -> bool:
    return not is_float(value.dtype) or value.data is None or bool(np.isfinite(value.array).all())


def _has_positive_inf(value: Value) -> bool:
    return is_float(value.dtype) and value.data is not None and bool((value.array == np.inf).any())


def _only_places(application: Application) -> bool:
    return application.kind in _PLACING_KINDS or application.name == "select"


class NonFiniteDetector:
    """Finds the first NaN or Inf that is not a mask. Give it the inputs, and then each op's run in order."""

    def __init__(self, model: Model, precision: Precision | None) -> None:
        self.model, self.precision = model, precision
        self.masked: dict[int, int] = {}  # for each tensor that holds a mask's Inf, the tensor that brought it in
        self.used_as_mask: set[int] = set()  # the sources whose Inf a softmax, maximum or selection has consumed
        self._positive: dict[int, Finding] = {}  # by source: where its +Inf first entered the activations

    def in_inputs(self, inputs: Mapping[int, Value]) -> Finding | None:
        """The first input that holds NaN or +Inf. An input with only -Inf is taken for a mask."""
        for index, value in inputs.items():
            if has(np.isnan, value) or _has_positive_inf(value):
                kind, bad = bad_elements(value.array)
                return Finding(kind, index, None, f"{extent(kind, bad)}, already before the run")
            if not is_finite(value):
                self.masked[index] = index
        return None

    def in_results(self, run: OpRun) -> Finding | None:
        nonfinite = {index: value for index, value in run.results.items() if not is_finite(value)}
        if not nonfinite:
            return self._masks_consumed(run)
        for index, value in nonfinite.items():
            kind, bad = bad_elements(value.array)
            if kind is Problem.NAN or (source := self._mask_behind(run, index)) is None:
                return self._earlier_positive(run) or self._finding(run, index, self._cause(run, kind, bad))
            self.masked[index] = source
            if run.varies and _has_positive_inf(value) and source not in self._positive:
                self._positive[source] = self._finding(run, index, self._cause(run, kind, bad))
            if index in self.model.outputs:
                cause = f"the mask from {self.model.labels[source]!r} reaches this output"
                return self._positive.get(source) or self._finding(run, index, cause)
        return None

    def masks(self) -> Iterator[Finding]:
        for source in dict.fromkeys(self.masked.values()):
            op = self.model.producer.get(source)
            yield Finding(Problem.MASK, source, op, "brings in Inf, which is taken for a mask")

    def _finding(self, run: OpRun, index: int, cause: str) -> Finding:
        kind, bad = bad_elements(run.results[index].array)
        operands = [_described(self.model.labels[each], value) for each, value in run.operands.items()]
        return Finding(kind, index, run.op.index, f"{extent(kind, bad)}: {cause}", operands)

    def _earlier_positive(self, run: OpRun) -> Finding | None:
        sources = (
            self.masked[index]
            for index, value in run.operands.items()
            if index in self.masked and _has_positive_inf(value)
        )
        return next((self._positive[each] for each in sources if each in self._positive), None)

    def _masks_consumed(self, run: OpRun) -> Finding | None:
        """Check how an op with finite results used the Inf in its operands.

        A saturating activation only hides an Inf, which does not make that Inf a mask.
        """
        sources = [self.masked[index] for index in run.operands if index in self.masked]
        if not sources or not run.computations or run.op.subgraphs:
            return None
        selects = (
            run.kinds & {Kind.REDUCE, Kind.CHOOSE}
            or all(_only_places(each) or not is_float(each.result.dtype) for each in run.computations)
            or (len(run.varying) > 1 and all(each.name in ("min", "max") for each in run.computations))
        )
        if selects or any(each.name == "exp" for each in run.computations):
            self.used_as_mask.update(sources)
        return None if selects else self._earlier_positive(run)

    def _mask_behind(self, run: OpRun, result: int) -> int | None:
        """The tensor that brought in a result's Inf as a mask; None if the Inf is not a mask."""
        infinite = [index for index, value in run.operands_as_read(self.precision).items() if not is_finite(value)]
        source = self.masked.get(infinite[0], infinite[0]) if infinite else result
        if not run.varies or not run.tape:
            return source
        if any(index in run.varying and index not in self.masked for index in infinite):
            return None  # The operand overflowed when it was rounded for this op.
        arithmetic = {each.name for each in run.computations if not _only_places(each)}
        if not arithmetic and not is_finite(run.tape[-1].result):
            return source
        is_scaled = arithmetic <= {"mul", "div"} and run.varying.intersection(infinite)
        if infinite and (arithmetic <= _MASK_PRESERVING or is_scaled):
            return source
        # A sum can push a finite mask out of range. Two large negative activations are an overflow, though.
        floats = (each.array for each in run.operands.values() if is_float(each.dtype))
        lowest = min((float(each.min(initial=0)) for each in floats), default=0)
        edge = -min(0.99 * self.precision.largest, _MASK_MAGNITUDE) if self.precision else -_MASK_MAGNITUDE
        is_sum_of_masks = arithmetic == {"add"} and lowest <= edge and not _has_positive_inf(run.results[result])
        return source if is_sum_of_masks else None

    def _cause(self, run: OpRun, kind: Problem, bad: Array) -> str:
        labels, precision = self.model.labels, self.precision
        test = np.isnan if kind is Problem.NAN else np.isinf
        culprit = next((each for each in run.computations if has(test, each.result)), None)
        causes = [_arithmetic(culprit, test)] if culprit and not _only_places(culprit) else []
        for index, value in run.operands_as_read(precision).items():
            stored = run.operands[index]
            if has(np.isnan, value):
                causes.append(f"{labels[index]!r} holds NaN")
            elif precision and is_finite(stored) and not is_finite(value):
                causes.append(f"{labels[index]!r} reaches {_peak(stored)}, which overflows {precision.name}")
            elif not is_finite(value):
                causes.append(f"the Inf comes from {labels[self.masked.get(index, index)]!r}")
            elif precision and value.size == 1 and is_float(value.dtype) and stored.array.any() != value.array.any():
                causes.append(f"{labels[index]!r} is {_peak(stored)}, which is 0 in {precision.name}")
        exact = next((each.result for each in reversed(run.tape) if each.result.size == bad.size), None)
        if not causes and precision and exact:
            return f"it reaches {_peak(exact)}, and {precision.name} ends at {precision.largest:g}"
        return "; ".join(causes) or (_arithmetic(culprit, test) if culprit else "the op makes it so")


def bad_elements(array: Array) -> tuple[Problem, Array]:
    """Where an array is NaN or, if it is nowhere NaN, where it is Inf."""
    nans = np.isnan(array)
    return (Problem.NAN, nans) if nans.any() else (Problem.INF, np.isinf(array))


def first_index(flags: Array) -> Shape:
    return tuple(map(int, np.unravel_index(flags.argmax(), flags.shape)))


def extent(kind: Problem, bad: Array) -> str:
    word = "NaN" if kind is Problem.NAN else "Inf"
    if bad.size == 1:
        return f"is {word}"
    return f"has {word} in {np.count_nonzero(bad):,} of {bad.size:,} elements, first at {list(first_index(bad))}"


def blocks_read(application: Application, index: Shape) -> list[tuple[slice, ...] | None]:
    """The block of each operand behind one element of the result. It is None for an operand that plays no part."""
    boxes = application.reads(tuple(range(n, n + 1) for n in index)) if application.reads else ()
    whole = [tuple(map(range, each.shape)) for each in application.operands[len(boxes) :]]
    return [None if box is None else tuple(slice(span.start, span.stop) for span in box) for box in (*boxes, *whole)]


def _peak(value: Value) -> str:
    flat = value.array.ravel()
    return show_number(float(flat[np.nanargmax(np.abs(flat))]), 6)


def _arithmetic(application: Application, test: np.ufunc) -> str:
    """The primitive with the numbers that it had at its first bad element, such as "0 / 0"."""
    shown = []
    blocks = blocks_read(application, first_index(test(application.result.array)))
    for operand, block in zip(application.operands, blocks, strict=False):
        if (part := operand.array[block or ()]).size:
            low, high = (show_number(float(each)) for each in (part.min(), part.max()))
            shown.append(low if low == high else f"{low} to {high}")
    if application.name in _SYMBOLS and len(shown) == 2:
        return f" {_SYMBOLS[application.name]} ".join(shown)
    return f"{application.name}({', '.join(shown)})"


def _described(name: str, value: Value) -> list[str]:
    cells = [name, show_shape(value.shape)]
    if not is_numeric(value):
        return [*cells, "", "", "", ""]
    found = stats(value.real)
    return [*cells, show_number(found.min), show_number(found.max), f"{found.zeros:,}", f"{found.nans + found.infs:,}"]
