"""NaN and Inf in the stored weights, whether or not a run reads them."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from inspector.check.finding import Finding, Problem
from inspector.check.nonfinite import bad_elements, extent, is_finite
from inspector.check.op_runs import OpRun
from runtime.errors import OpscopeError
from runtime.model import Model, Op
from runtime.primitives.core import Kind
from runtime.value import Array, Value

MASK_SHARE = 0.25  # a causal mask with a position bias in it is about half -Inf


def used_as_bounds(run: OpRun) -> Iterable[int]:
    """The operands that an elementwise op read whole and left no Inf from, such as the limits of a clip."""
    is_elementwise = run.varies and run.kinds == {Kind.ELEMENTWISE}
    return run.operands if is_elementwise and all(map(is_finite, run.results.values())) else ()


def nonfinite_weights(model: Model, ops: Iterable[Op], intended: Collection[int]) -> Iterator[Finding]:
    """`intended` holds the tensors whose Inf a run has shown to be a mask or a bound."""
    for index in dict.fromkeys(index for op in ops for index in (*op.reads, *op.weights.values())):
        value = model.tensors[index].stored_value()
        # A single number is a fill value or a limit, and only a run can show that it does harm.
        if value is None or value.size < 2 or (array := _if_nonfinite(value)) is None:
            continue
        kind, bad = bad_elements(array)
        if kind is Problem.NAN or not (index in intended or _looks_like_a_mask(array, bad)):
            yield Finding(Problem.WEIGHT, index, None, f"{extent(kind, bad)}, as it is stored in the file")


def _if_nonfinite(value: Value) -> Array | None:
    try:
        if value.quant and not np.isfinite(value.quant.scale).all():
            return value.real
        return None if is_finite(value) else value.array
    except OpscopeError:  # The run reports a weight that cannot be decoded, if it needs that weight.
        return None


def _looks_like_a_mask(array: Array, infinite: Array) -> bool:
    finite = array[~infinite]
    is_fill = not finite.size or finite.min() == finite.max()
    return bool(is_fill or (infinite.mean() >= MASK_SHARE and not (array == np.inf).any()))
