"""Finding the faulty op in a range by trying the usual repairs: another operator, axis, order, attribute or constant.

The reference has nothing to compare these ops with. But if one small change makes the wrong tensor right, that op is
very likely the one.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import permutations, takewhile

import numpy as np

from inspector.compare.pair import Pair, Sides
from inspector.compare.trial_attributes import other_attributes
from runtime.call import run_op
from runtime.metrics import is_numeric, numbers
from runtime.model import Op
from runtime.primitives.core import Kind
from runtime.primitives.elementwise import UNARY
from runtime.record import RunRecord, Tick
from runtime.replay import like, replay_part
from runtime.text import show_number
from runtime.value import Array, Value, is_float

MAX_SUSPECTS = 96
OP_COST = 2000  # An op on a tiny tensor takes about as long as this many elements do.
MIN_BUDGET = 30_000_000  # elements that the experiments may compute, unless the run itself computed more

_OPERATORS: dict[str, Callable[[Array, Array], Array]] = {
    "added its operands": np.add,
    "subtracted its second operand": np.subtract,
    "subtracted its first operand": lambda a, b: b - a,
    "multiplied its operands": np.multiply,
    "divided by its second operand": np.divide,
    "took the maximum": np.maximum,
    "took the minimum": np.minimum,
}
_FUNCTIONS = "relu relu6 sigmoid tanh silu gelu hard_swish hard_sigmoid neg abs sqrt square exp sin cos".split()  # noqa: SIM905

Change = tuple[str, Array]  # the end of "if it ...", and the result that the op would then give


@dataclass(frozen=True, slots=True)
class Repair:
    tensor: int
    change: str  # the end of a sentence that begins "If it"


def find_repair(sides: Sides, suspects: Sequence[int], wrong: Pair, tick: Tick) -> Repair | None:
    """`suspects` are in the order of the run. Specific repairs are tried on all of them before general ones."""
    actual = sides.actual
    floats = [each for each in suspects if is_float(actual.values[each].dtype) or actual.values[each].quant]
    if len(suspects) > MAX_SUSPECTS:
        return None
    trial = _RepairTrial(sides, wrong, tick)
    if found := next(filter(None, map(trial.other_scale, floats)), None):
        return found
    for changes in (
        _left_out,
        _other_operators,
        _other_orders,
        _other_functions,
        _other_reductions,
        partial(other_attributes, counterpart=sides.expected.ops.get(wrong.reference)),
        _other_sign,
    ):
        for tensor in takewhile(lambda _: trial.budget > 0, floats):
            for words, array in changes(actual, tensor):
                if not np.array_equal(array, numbers(actual.values[tensor])) and trial.fixes(tensor, array):
                    return Repair(tensor, words)
        if changes is _other_operators and (found := next(filter(None, map(trial.other_constant, floats)), None)):
            return found
    return None


class _RepairTrial:
    def __init__(self, sides: Sides, wrong: Pair, tick: Tick) -> None:
        self.sides, self.actual, self.wrong, self.tick = sides, sides.actual, wrong, tick
        self.budget = max(MIN_BUDGET, 2 * sum(value.size for value in self.actual.values.values()))

    def fixes(self, tensor: int, array: Array) -> bool:
        result = self._result({tensor: like(self.actual.values[tensor], array)})
        return result is not None and self._is_right(result)

    def other_scale(self, tensor: int) -> Repair | None:
        actual = self.actual
        for partner, operands in conflicting_scales(actual, tensor):
            result = self._result(operands, actual.ops[tensor])
            if result is not None and self._is_right(result):
                return Repair(tensor, f"used the scale and zero point of {actual.ops[partner].title}")
        return None

    def other_constant(self, tensor: int) -> Repair | None:
        """For an op with one scalar constant, search for the constant's right value by the secant method."""
        actual, op = self.actual, self.actual.ops[tensor]
        constants = [(i, value) for i in op.reads if not actual.varies(i) and (value := actual.value_of(i))]
        want = self.sides.aligned_reference(self.wrong)
        if len(constants) != 1 or want is None or actual.work[tensor].kinds != {Kind.ELEMENTWISE}:
            return None
        (index, constant), got = constants[0], numbers(actual.values[self.wrong.tensor])
        if constant.size != 1 or not is_float(constant.dtype):
            return None
        before = stored = float(constant.item())
        guess = before * 0.9 or 0.1
        for _ in range(6):
            result = self._result({index: like(constant, np.full(constant.shape, guess))}, op)
            if result is None or result.shape != got.shape:
                break
            if self._is_right(result):
                return Repair(tensor, f"used {show_number(guess, 3)} in place of {show_number(stored, 3)}")
            slope, got = np.nan_to_num(numbers(result) - got) / (guess - before), numbers(result)
            step = float(np.nansum(slope * (want - got), dtype=np.float64) / np.square(slope, dtype=np.float64).sum())
            if not np.isfinite(step) or abs(step) < 1e-4 * abs(guess):
                break
            before, guess = guess, guess + step
        return None

    def _result(self, replaced: dict[int, Value], reader: Op | None = None) -> Value | None:
        """The wrong tensor after a change. A constant is replaced only for its `reader`."""
        if self.budget <= 0:
            return None
        self.tick()
        if reader:
            assert self.actual.stepper is not None
            replaced = run_op(self.actual.stepper.model, reader, lambda i: replaced.get(i) or self.actual.value_of(i))
        changed = replay_part(self.actual, replaced, [self.actual.ops[self.wrong.tensor]]) or {}
        self.budget -= OP_COST + sum(OP_COST + value.size for value in changed.values())
        return changed.get(self.wrong.tensor)

    def _is_right(self, result: Value) -> bool:
        wrong = self.wrong
        after = self.sides.replayed({wrong.tensor: result})
        if wrong.permutation and result.shape == self.actual.values[wrong.tensor].shape:
            pair = after.compared(wrong.tensor, wrong.reference, wrong.permutation, wrong.basis)
        else:
            pair = after.strictly(wrong.tensor, wrong.reference, wrong.basis)
        return pair.agrees and pair.measures.noise <= wrong.measures.noise / 100


def conflicting_scales(record: RunRecord, tensor: int) -> Iterator[tuple[int, dict[int, Value]]]:
    """An op that quantises and the op that dequantises its result should have one scale and zero point.

    For each partner that has others, this gives its tensor, and its values for the operands of this tensor's op.
    """
    if own := _scale_operands(record, tensor):
        for partner in record.children.get(tensor, ()) if record.values[tensor].quant else record.parents[tensor]:
            others = _scale_operands(record, partner).values()
            if len(others) == len(own) and not all(map(_is_same, own.values(), others)):
                yield partner, dict(zip(own, others, strict=True))


def _scale_operands(record: RunRecord, tensor: int) -> dict[int, Value]:
    """The constants of the op that made this tensor, if that op only quantises or dequantises."""
    source = record.converted_from(tensor) if tensor in record.values else None
    if source is None or bool(record.values[source].quant) == bool(record.values[tensor].quant):
        return {}
    return {each: value for each in record.ops[tensor].reads if each != source and (value := record.value_of(each))}


def _is_same(first: Value, second: Value) -> bool:
    return np.array_equal(first.array, second.array)


def _operands(record: RunRecord, tensor: int) -> list[Array]:
    values = (record.value_of(each) for each in record.ops[tensor].reads)
    return [numbers(each) for each in values if each and is_numeric(each) and (is_float(each.dtype) or each.quant)]


def _left_out(record: RunRecord, tensor: int) -> Iterator[Change]:
    """Ops with two operands are left to `_other_operators` and `other_constant`, which say more, unless they clip."""
    operands = _operands(record, tensor)
    clips = record.work[tensor].primitives & {"min", "max"} and len(record.parents[tensor]) == 1
    if operands and (clips or len(operands) != 2) and operands[0].shape == record.values[tensor].shape:
        yield "were left out", operands[0]


def _other_operators(record: RunRecord, tensor: int) -> Iterator[Change]:
    operands, shape = _operands(record, tensor), record.values[tensor].shape
    if len(operands) == 2 and record.work[tensor].kinds == {Kind.ELEMENTWISE}:
        for words, function in _OPERATORS.items():
            try:
                yield words, np.broadcast_to(function(*operands), shape)
            except ValueError:  # The op broadcasts by a rule of its own.
                return
    elif operands and record.does_nothing(tensor):
        yield "negated its operand", -operands[0]


def _other_functions(record: RunRecord, tensor: int) -> Iterator[Change]:
    operands, work = _operands(record, tensor), record.work[tensor]
    if not operands or operands[0].shape != record.values[tensor].shape or Kind.PRODUCT in work.kinds:
        return
    if not work.kinds and not record.does_nothing(tensor):
        return
    x = operands[0]
    if len(operands) == 2:
        yield "were left out", x
    if "softmax" in work.primitives:
        for axis in range(x.ndim):
            powers = np.exp(x - x.max(axis, keepdims=True))
            yield f"took the softmax along axis {axis}", powers / powers.sum(axis, keepdims=True)
    elif work.kinds <= {Kind.ELEMENTWISE} and (len(operands) == 1 or "clip" in work.primitives):
        yield from ((f"computed {name}", UNARY[name](x)) for name in _FUNCTIONS)


def _other_reductions(record: RunRecord, tensor: int) -> Iterator[Change]:
    operands, result = _operands(record, tensor), numbers(record.values[tensor])
    if len(operands) == 1 and result.size:
        count, primitives = operands[0].size / result.size, record.work[tensor].primitives
        if primitives == {"reduce_sum"}:
            yield "took the mean", result / count
        elif primitives == {"reduce_mean"}:
            yield "took the sum", result * count


def _other_orders(record: RunRecord, tensor: int) -> Iterator[Change]:
    operands, result = _operands(record, tensor), numbers(record.values[tensor])
    if not record.only_moves(tensor):
        return
    if len(operands) == 1 and operands[0].ndim == result.ndim <= 5 and not np.array_equal(operands[0], result):
        for order in permutations(range(result.ndim)):
            if tuple(operands[0].shape[axis] for axis in order) == result.shape:
                yield f"transposed by {order}", operands[0].transpose(order)
    elif len(operands) == 2 and operands[0].ndim == operands[1].ndim == result.ndim:
        for axis in range(result.ndim):
            sizes = [each.shape[:axis] + each.shape[axis + 1 :] for each in (*operands, result)]
            if len(set(sizes)) == 1 and operands[0].shape[axis] + operands[1].shape[axis] == result.shape[axis]:
                yield "joined its operands in the other order", np.concatenate(operands[::-1], axis)


def _other_sign(record: RunRecord, tensor: int) -> Iterator[Change]:
    yield "gave the opposite sign", -numbers(record.values[tensor])
