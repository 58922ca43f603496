"""Ops that limit their results, such as ReLU6. Ordinary random inputs are too small to show a wrong or lost limit."""

from inspector.compare.isolate import Isolator
from inspector.compare.run_comparison import RunComparison
from inspector.compare.suspect_range import span
from runtime.metrics import MASK
from runtime.record import NO_WORK, RunRecord

_LIMITS = {"clip", "relu6", "min", "max"}
GROSS = 0.05  # of a tensor's largest value


def needs_large_inputs(run: RunComparison) -> bool:
    """Engines and narrow number types rightly saturate on large values, so only float32 graphs are tried on them."""
    sides = run.sides
    if run.reference_run.by_engine or run.has_narrow_types:
        return False
    return any(_limits(record, tensor) for record in (sides.actual, sides.expected) for tensor in record.parents)


def shows_wrong_limit(run: RunComparison) -> bool:
    """Large inputs also magnify rounding and reach the size of masks. Only a gross error at a limit counts."""
    sides, wrong = run.sides, run.wrong
    if wrong is None or (Isolator(sides, run.pairs).own(wrong.tensor) or wrong).measures.unmasked < GROSS:
        return False
    if not all((abs(array) < -MASK).all() for array in sides.arrays(wrong.tensor, wrong.reference)):
        return False
    around = span(sides, run.pairs, wrong)
    ends = (sides.actual, around.actual), (sides.expected, around.expected)
    return any(_limits(record, tensor) for record, tensors in ends for tensor in tensors)


def _limits(record: RunRecord, tensor: int) -> bool:
    return not _LIMITS.isdisjoint(record.work.get(tensor, NO_WORK).primitives)
