"""Sentences on what may be behind a difference."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from inspector.compare.comparison import Comparison
from inspector.compare.pair import Pair
from runtime.errors import OpscopeError
from runtime.metrics import measure, numbers
from runtime.plan.build import make_plan
from runtime.replay import like, replay_to
from runtime.text import plural, show_number


def clues(comparison: Comparison, pair: Pair) -> Iterator[str]:
    ours, theirs = comparison.sides.ours, comparison.sides.theirs
    if comparison.sides.same_values(pair):
        yield "Both hold the same values, in another " + ("order." if pair.arrangement else "shape.")
    if theirs.model is None and comparison.job.model.format == "mnn":
        yield from _planning_bugs(comparison, pair)
    if theirs.model is None and theirs.values[pair.reference].size < ours.values[pair.tensor].size:
        yield "The dump has too few numbers for it: the run had another input size, or the file is cut short."
    if pair.tensor in ours.repeated:
        yield "It lies in a loop and holds the last turn, so the fault may be anywhere in the loop's body."
    if not comparison.drift and not comparison.job.precision:
        yield from _magnification(comparison, pair)
    yield from _approximations(comparison, comparison.drift or [pair.tensor])
    if comparison.drift:
        yield _drift(comparison)
    elif ours.values[pair.tensor].quant and comparison.own is None:
        yield "Quantised tensors always differ a little. --isolate ranks the ops by the error that each adds."
    if theirs.model is None and not any(each.agrees and each.tensor in ours.ops for each in comparison.pairs.values()):
        yield "Nothing that an op computes agrees. Check that the dump was made from the same input."
    outputs = [comparison.pairs[each] for each in comparison.job.model.outputs if each in comparison.pairs]
    if outputs and all(each.agrees for each in outputs):
        yield "On this input, the outputs still agree."


def _planning_bugs(comparison: Comparison, pair: Pair) -> Iterator[str]:
    """Known faults of MNN's own that strike the raster which makes this tensor."""
    job = comparison.job
    with suppress(OpscopeError):  # the difference stands even where no plan can be made
        for command in make_plan(job.model, job.shapes(), only=job.only).commands:
            if command.raster and (
                pair.tensor in command.outputs or job.model.producer.get(pair.tensor) in command.raster.fused
            ):
                yield from (f"The likely cause: {warning}" for warning in command.raster.warnings)


def _magnification(comparison: Comparison, pair: Pair) -> Iterator[str]:
    """The sine of a large angle, or the logarithm of a small difference, makes much of its operand's last digits."""
    sides, op = comparison.sides, comparison.sides.ours.ops.get(pair.tensor)
    if op is None or pair.tensor in sides.ours.repeated or (want := sides.brought(pair)) is None:
        return
    paired = filter(None, map(comparison.pairs.get, sides.ours.parents.get(pair.tensor, ())))
    operands = [each for each in paired if each.agrees and each.measures.error]
    brought = ((each.tensor, sides.brought(each)) for each in operands)
    others = {tensor: like(sides.ours.values[tensor], real) for tensor, real in brought if real is not None}
    result = replay_to(sides.ours, others, op).get(pair.tensor) if others else None
    if result and result.shape == want.shape and measure(numbers(result), want).unmasked <= sides.tolerance:
        error = show_number(max(each.measures.error for each in operands), 2)
        yield f"The op itself is right: on the reference's inputs it agrees. It magnifies an error of {error} in them."


def _drift(comparison: Comparison) -> str:
    by_type: dict[str, list[float]] = {}
    for tensor, pair in comparison.drift.items():
        op = comparison.sides.ours.ops[tensor]
        by_type.setdefault(f"{op.type} {op.variant}".strip(), []).append(pair.measures.error)
    kind, errors = max(by_type.items(), key=lambda item: sum(item[1]))
    source = f"{kind} ({plural(len(errors), 'op')}, up to {show_number(max(errors), 2)} each)"
    outputs = [comparison.errors[each] for each in comparison.job.model.outputs if each in comparison.errors]
    largest = comparison.sides.ours.ops[max(comparison.drift.values(), key=lambda pair: pair.measures.error).tensor]
    return (
        f"No single op is at fault: small errors add up to {show_number(max(outputs), 2)} at the outputs, "
        f"most of them from {source}. The largest is from op {largest.title}."
    )


def _approximations(comparison: Comparison, tensors: Iterable[int]) -> Iterator[str]:
    ours, theirs = comparison.sides.ours, comparison.sides.theirs
    if not any("gelu_tanh" in ours.work.get(ours.origin[each], ()) for each in tensors):
        return
    if theirs.model is None and comparison.job.model.format == "mnn":
        yield "MNN's CPU kernel only approximates the tanh in GELU, which moves its result by up to 0.00018."
    if any(work & {"gelu", "erf"} for work in theirs.work.values()):
        yield "The model computes GELU in its tanh form and the reference exactly, which differ by up to 0.00047."
