"""Each op on the reference's inputs, so that its error is its own."""

from collections.abc import Mapping, Sequence

import numpy as np

from inspector.compare.pair import Pair, Sides, Verdict
from inspector.compare.permutation import Arrangement, by_layout
from runtime.execute import Stepper
from runtime.metrics import is_discrete, numbers
from runtime.primitives.quantize import snap
from runtime.record import RunRecord, Tick
from runtime.replay import like, replay
from runtime.value import Value


def isolated(
    sides: Sides, pairs: Mapping[int, Pair], ours: Stepper, theirs: Stepper | None, tick: Tick
) -> dict[int, Pair]:
    """The same pairs, measured by the error that was added since the pairs before them."""
    usable = {
        tensor: pair
        for tensor, pair in pairs.items()
        if pair.verdict is not Verdict.REWRITTEN and sides.ours.varies(tensor) and tensor in sides.ours.ops
    }

    def from_reference(tensor: int, value: Value) -> Value | None:
        if (pair := usable.get(tensor)) is None or tensor in sides.ours.repeated:
            return None
        other = _counterpart(sides, pair, value)
        arrangement = next(iter(_arrangements(sides, pair, value, other)), None)
        return like(value, arrangement.brought(numbers(other), value.shape)) if arrangement else None

    own = replay(ours, from_reference, tick)
    reached = [pair for pair in usable.values() if pair.tensor in own]
    if theirs:
        others = _on_our_grids(sides.theirs, own, reached, theirs, tick)
    else:
        others = {pair.reference: _counterpart(sides, pair, own[pair.tensor]) for pair in reached}
    again = Sides(
        RunRecord(sides.ours.labels, values=own), RunRecord(sides.theirs.labels, values=others), sides.tolerance
    )
    return {
        pair.tensor: again.compared(pair.tensor, pair.reference, arrangement, pair.basis)
        for pair in reached
        if pair.reference in others
        for arrangement in _arrangements(sides, pair, own[pair.tensor], others[pair.reference])
    }


def _counterpart(sides: Sides, pair: Pair, now: Value) -> Value:
    """A dump's integers go by our scale, and a dynamic one changes with the op's input."""
    other = sides.theirs.values[pair.reference]
    borrowed = sides.theirs.model is None and other.quant and other.quant is sides.ours.values[pair.tensor].quant
    return other.with_quant(now.quant) if borrowed else other


def _arrangements(sides: Sides, pair: Pair, ours: Value, theirs: Value) -> Sequence[Arrangement | None]:
    """One, or none if shapes that depend on data have changed with the op's input and no longer fit."""
    if (ours.shape, theirs.shape) == (sides.ours.values[pair.tensor].shape, sides.theirs.values[pair.reference].shape):
        return [pair.arrangement]
    return by_layout(ours, theirs)[:1]


def _on_our_grids(
    theirs: RunRecord, own: Mapping[int, Value], pairs: Sequence[Pair], stepper: Stepper, tick: Tick
) -> dict[int, Value]:
    """A quantised op can only be given rounded inputs. The reference gets them too, or the reader would be blamed."""
    quants = ((pair.reference, own[pair.tensor].quant) for pair in pairs)
    grids = {reference: quant for reference, quant in quants if quant and quant.scale.size == 1}
    if not grids:
        return theirs.values
    paired = {pair.reference for pair in pairs} - theirs.repeated

    def rounded(tensor: int, _: Value) -> Value | None:
        if tensor not in paired:
            return None
        value = theirs.values[tensor]
        if tensor not in grids or is_discrete(value):
            return value
        return like(value, snap(Value.of(value.real, np.float32), grids[tensor]).array)

    return replay(stepper, rounded, tick)


def within_a_step(sides: Sides, pair: Pair, own: Pair) -> bool:
    """Whether both lie on one quantisation grid and a step apart, as two engines' rounding leaves them."""
    quant, reference = sides.ours.values[pair.tensor].quant, sides.brought(pair)
    if quant is None or reference is None:
        return False
    step = float(quant.scale.max())
    off_grid = np.abs(snap(Value.of(reference, np.float32), quant).array - reference).max(initial=0)
    return bool(off_grid <= step / 100 and own.measures.absolute <= 1.01 * step)
