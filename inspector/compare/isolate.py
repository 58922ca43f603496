"""Running each op on the reference's inputs, so that its error is its own and not inherited."""

from collections.abc import Iterator

import numpy as np

from inspector.compare.pair import Pair, Pairs, Sides, Verdict
from inspector.compare.permutation import by_layout
from runtime.metrics import is_discrete, mean_slice_error, numbers
from runtime.primitives.quantize import snap
from runtime.record import Tick
from runtime.replay import like, replay_part
from runtime.value import Quantization, Value, is_float


class Isolator:
    """It replays only the ops between a pair and the pairs before it, and only when it is asked."""

    def __init__(self, sides: Sides, pairs: Pairs) -> None:
        self._sides = sides
        self._pairs = {tensor: pair for tensor, pair in pairs.items() if pair.verdict is not Verdict.REWRITTEN}
        self._own: dict[int, Pair | None] = {}

    def own(self, tensor: int) -> Pair | None:
        """The pair, measured by the error that was added since the pairs before it; None if that cannot be told."""
        if tensor not in self._own:
            self._own[tensor] = found[1] if (found := self.replayed(tensor)) else None
        return self._own[tensor]

    def replayed(self, tensor: int) -> tuple[Sides, Pair] | None:
        """The same pair as `own` gives, with the two runs that it was measured on."""
        sides, pair = self._sides, self._pairs[tensor]
        actual, expected = sides.actual, sides.expected
        if tensor not in actual.ops:
            return None
        before = [each for each in self.pairs_before(tensor) if each.measures.absolute]
        replaced = {each.tensor: value for each in before if (value := self._from_reference(each))}
        if not replaced:
            return None if before else (sides, pair)
        if tensor in actual.passed_from:
            changed = {tensor: replaced[source]} if (source := actual.passed_from[tensor]) in replaced else None
        else:
            changed = replay_part(actual, replaced, [actual.ops[tensor]], self._pairs)
        if changed is None:
            return None
        rounded = dict(self._on_the_models_grids(before))
        goals = [expected.ops[pair.reference]] if pair.reference in expected.ops else []
        again = sides.replayed(changed, replay_part(expected, rounded, goals) if rounded else None)
        got, want = again.actual.values[tensor], again.expected.values[pair.reference]
        permutation = pair.permutation
        if (got.shape, want.shape) != (actual.values[tensor].shape, expected.values[pair.reference].shape):
            permutation = next(iter(by_layout(got, want)), None)  # Shapes that depend on data have changed.
        return again, again.compared(tensor, pair.reference, permutation, pair.basis)

    def pairs_before(self, tensor: int) -> list[Pair]:
        actual = self._sides.actual
        found = actual.ancestors([tensor], lambda each: each not in self._pairs) & self._pairs.keys()
        return [self._pairs[each] for each in sorted(found) if actual.position[each] < actual.position[tensor]]

    def _from_reference(self, pair: Pair) -> Value | None:
        got, want = self._sides.values(pair.tensor, pair.reference)
        own = self._sides.actual.values[pair.tensor]
        if pair.permutation is None:
            return like(own, numbers(want)) if got.rank == want.rank else None
        # A dynamic scale changes with the op's input, so raw integers go in as they are.
        raw = self._sides.expected.values[pair.reference]
        if raw.dtype == own.dtype and (is_discrete(raw) or self._has_dynamic_scale(pair.tensor)):
            array = pair.permutation.aligned(raw.array, own.shape)
            return Value.of(array).with_layout(own.layout).with_quant(raw.quant or own.quant)
        value = like(got, pair.permutation.aligned(numbers(want), got.shape))
        is_dequantised = not got.quant and is_float(got.dtype)
        return _rounded(value, grid) if is_dequantised and (grid := self._fixed_grid(pair.tensor)) else value

    def _fixed_grid(self, tensor: int) -> Quantization | None:
        """The one scale that a tensor is quantised with, or that it was dequantised from."""
        actual = self._sides.actual
        quant = actual.values[origin := actual.origin[tensor]].quant
        return quant if quant and quant.scale.size == 1 and not self._has_dynamic_scale(origin) else None

    def _has_dynamic_scale(self, tensor: int) -> bool:
        actual = self._sides.actual
        return any(map(actual.varies, actual.ops[tensor].writes[1:])) if tensor in actual.ops else False

    def _on_the_models_grids(self, pairs: list[Pair]) -> Iterator[tuple[int, Value]]:
        """A quantised op can only be given rounded inputs. The reference gets them too, so the op is not blamed."""
        expected = self._sides.expected
        for pair in pairs:
            value = expected.values[origin := expected.origin[pair.reference]]
            if (grid := self._fixed_grid(pair.tensor)) and not is_discrete(value):
                yield origin, _rounded(value, grid)


def _rounded(value: Value, grid: Quantization) -> Value:
    return like(value, snap(Value.of(value.real, np.float32), grid).array)


@np.errstate(all="ignore")
def ranked_by_own_error(sides: Sides, pairs: Pairs, tick: Tick) -> tuple[Pairs, dict[int, float]]:
    """Every op's pair, measured by its own error, the worst first; and what they are ranked by.

    That is the error against the tensor's largest value or, if it is larger, the error of a typical slice. The second
    shows the channels that lose all their levels to one wide neighbour.
    """
    isolator, own, ranks = Isolator(sides, pairs), Pairs(), dict[int, float]()
    for tensor, pair in pairs.items():
        tick()
        if (
            pair.verdict in (Verdict.AGREES, Verdict.DIFFERS, Verdict.ROUNDING)
            and sides.actual.varies(tensor)
            and (found := isolator.replayed(tensor))
        ):
            replayed, own[tensor] = found
            want, ranks[tensor] = replayed.aligned_reference(own[tensor]), own[tensor].measures.unmasked
            # Probabilities are meant to be read on a scale of 1, where most are rightly lost to rounding.
            if want is not None and ranks[tensor] and not (want.min() >= 0 and want.max() <= 1):
                got = replayed.arrays(tensor, pair.reference)[0]
                ranks[tensor] = max(ranks[tensor], mean_slice_error(got, want))
    return dict(sorted(own.items(), key=lambda item: -ranks[item[0]])), ranks
