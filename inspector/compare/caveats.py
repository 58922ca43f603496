"""Reasons why two models may not agree even though no pair of tensors differs.

Agreeing means that every output was compared, on inputs that exercise the model, and matched.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from inspector.compare.match.dump import is_in_order, with_repeats
from inspector.compare.run_comparison import RunComparison
from inspector.references.base import Trust
from runtime.errors import Unsupported
from runtime.formats.registry import FORMATS
from runtime.metrics import is_uniform, numbers
from runtime.model import Trait
from runtime.text import listed, plural, show_number
from runtime.value import is_float

MAX_EXTRA_OPS = 3  # With more after its last array, a dump is taken to stop early.


class Outcome(StrEnum):
    AGREE = "agree"
    DIFFER = "differ"
    NO_ANSWER = "no answer"


class RemarkKind(StrEnum):
    FAILURE = "failure"
    REFERENCE_FAILURE = "reference failure"
    NOT_COMPARED = "not compared"
    LOST_OUTPUT = "lost output"
    RANDOM = "random"
    ENGINE_BUG = "engine bug"
    NOT_EXERCISED = "not exercised"
    OUTPUT_ORDER = "output order"
    BRANCH = "branch"
    UNREADABLE = "unreadable"


@dataclass(frozen=True, slots=True)
class Remark:
    """Something about a comparison besides its pairs. By its outcome, it is a finding, a gap or only a note."""

    kind: RemarkKind
    outcome: Outcome
    message: str
    op: int | None = None


def remarks(run: RunComparison, reference_name: str) -> Iterator[Remark]:
    yield from _failures(run, reference_name)
    if not run.sides.actual.failure and not run.sides.expected.failure:
        yield from _missing_outputs(run, reference_name)
        yield from _output_order(run, reference_name)
    yield from _unsampled_randomness(run)


def _failures(run: RunComparison, name: str) -> Iterator[Remark]:
    failure, other = run.sides.actual.failure, run.sides.expected.failure
    if failure:
        # An op that opscope lacks says nothing about the model, and neither does an input that both sides refuse.
        is_finding = not other and not isinstance(failure.__cause__, Unsupported)
        outcome, but = (Outcome.DIFFER, f", but {name} runs to its end") if is_finding else (Outcome.NO_ANSWER, "")
        yield Remark(RemarkKind.FAILURE, outcome, f"The model stopped early{but}. {failure}", failure.op)
    if other and run.sides.expected.failed_op:
        yield Remark(RemarkKind.REFERENCE_FAILURE, Outcome.NO_ANSWER, f"The reference {name} stopped early. {other}")


def _missing_outputs(run: RunComparison, name: str) -> Iterator[Remark]:
    actual, expected, model = run.sides.actual, run.sides.expected, run.job.model
    if not run.wanted:
        yield Remark(
            RemarkKind.NOT_COMPARED, Outcome.NO_ANSWER, f"{model.path.name} has no outputs, so it computes nothing."
        )
    if missing := [each for each in run.wanted if each in actual.values and each not in run.pairs]:
        names = listed([model.labels[each] for each in missing])
        last = next((tensor for tensor in reversed(run.pairs) if tensor in actual.ops and actual.varies(tensor)), None)
        if last is None:
            how = f"No tensor of {name} could be paired with one that {model.path.name} computes."
        else:
            how = f"Add the output to the reference, or compare a part on purpose, as in --only {model.labels[last]!r}."
            how = " ".join([*_ops_after_the_dump(run, missing[0]), how])
        outputs = "output" if len(missing) == 1 else "outputs"
        yield Remark(RemarkKind.NOT_COMPARED, Outcome.NO_ANSWER, f"{name} has nothing for the {outputs} {names}. {how}")
    if not run.job.only:
        kept = {expected.origin[run.pairs[tensor].reference] for tensor in run.wanted if tensor in run.pairs}
        if lost := [each for each in expected.outputs if each in expected.values and expected.origin[each] not in kept]:
            names = listed([expected.labels[each] for each in lost])
            message = (
                f"The model lacks {plural(len(lost), 'output')} that {name} has: {names}. "
                "To compare only what it has, name its outputs with --only."
            )
            yield Remark(RemarkKind.LOST_OUTPUT, Outcome.DIFFER, message)
        elif not expected.outputs and not missing and run.wrong is None and (left := _entries_left_over(run)):
            message = (
                f"The model has nothing for {listed([expected.labels[each] for each in left])} in {name}, so it may "
                "have lost an output or its last ops. To compare only what it has, name its outputs with --only."
            )
            yield Remark(RemarkKind.LOST_OUTPUT, Outcome.NO_ANSWER, message)


def _ops_after_the_dump(run: RunComparison, output: int) -> Iterator[str]:
    """A dump that ends just before an output may be whole, with the model doing more than it should."""
    actual, expected = run.sides.actual, run.sides.expected
    end = expected.origin[list(expected.values)[-1]]
    holders = [each for each, pair in run.pairs.items() if pair.agrees and expected.origin[pair.reference] == end]
    after = actual.ancestors([output], lambda each: each not in holders) - set(holders)
    made = sorted(after & actual.values.keys() & actual.ops.keys(), key=actual.position.__getitem__)
    ops = [actual.ops[each] for each in made if actual.origin[each] == each]
    if holders and after <= actual.descendants(holders) and 0 < len(ops) <= MAX_EXTRA_OPS:
        yield (
            f"Its last array, {expected.labels[end]!r}, agrees with {actual.labels[holders[-1]]!r}. If that array is "
            f"meant to be the output, the model should not go on with {', '.join(op.title for op in ops)}."
        )


def _output_order(run: RunComparison, name: str) -> Iterator[Remark]:
    actual, expected = run.sides.actual, run.sides.expected
    partners = {each: run.pairs[each].reference for each in actual.outputs if each in run.pairs}
    if run.reference_run.by_engine or sorted(partners.values()) != sorted(expected.outputs):
        return
    for place, (tensor, reference) in enumerate(partners.items()):
        if reference != expected.outputs[place]:
            message = (
                f"The outputs come in another order, so an app must not read them by position: output {place}, "
                f"{actual.labels[tensor]!r}, is output {expected.outputs.index(reference)} in {name}."
            )
            yield Remark(RemarkKind.OUTPUT_ORDER, Outcome.AGREE, message)
            return


def _entries_left_over(run: RunComparison) -> list[int]:
    """A dump's unpaired entries that may be outputs which the model lacks.

    A dump does not say which entries are outputs. They come last, unless it holds nothing else.
    """
    actual, expected, claims = run.sides.actual, run.sides.expected, run.reference_run.claims
    if expected.has_edges or run.reference_run.by_engine or not is_in_order(run.sides, run.pairs):
        return []
    known = [pair.reference for pair in run.pairs.values()]
    known += [entry for entry, claim in claims.items() if claim.tensor is not None or claim.trust is not Trust.NAMED]
    outputs, used = {actual.origin.get(each) for each in run.wanted}, with_repeats(run.sides, known)
    computed = {tensor: pair for tensor, pair in run.pairs.items() if actual.origin[tensor] in actual.ops}
    inner = [pair for tensor, pair in computed.items() if actual.origin[tensor] not in outputs]
    ends = with_repeats(run.sides, (run.pairs[each].reference for each in run.wanted if inner))
    end = max(map(expected.position.__getitem__, ends), default=-1)  # A script may save the output first, too.
    return [each for each in expected.copies if each not in used and expected.position[each] > end]


def _unsampled_randomness(run: RunComparison) -> Iterator[Remark]:
    if (tensor := unpaired_sample(run)) is not None:
        message = (
            f"Op {run.sides.actual.ops[tensor].title} samples random numbers, and the reference does not hold them, so "
            f"what follows cannot be compared. Add {run.job.model.labels[tensor]!r} to the reference."
        )
        yield Remark(RemarkKind.RANDOM, Outcome.NO_ANSWER, message, run.sides.actual.ops[tensor].index)


def unpaired_sample(run: RunComparison) -> int | None:
    """Random numbers of the model that the first wrong tensor depends on, and that the reference does not show."""
    actual = run.sides.actual
    upstream = actual.ancestors([run.wrong.tensor], lambda each: each not in run.pairs) if run.wrong else ()
    random = (each for each in upstream if each in actual.ops and Trait.RANDOM in actual.ops[each].traits)
    return next((each for each in random if each not in run.pairs), None)


class Unexercised(NamedTuple):
    """An output that agrees only because it is empty, NaN, Inf or one number throughout on both sides."""

    state: str  # continues a sentence that begins with the output's name
    advice: str = "`opscope check` finds the cause."


def unexercised_outputs(run: RunComparison) -> dict[int, Unexercised]:
    """One output may rightly be uniform, as a detector's classes are if it has only one. All of them may not."""
    found, values = {}, run.sides.actual.values
    are_uniform = all(is_uniform(values[each]) for each in run.wanted if each in values)
    for tensor in run.wanted:
        if tensor in run.pairs and not run.pairs[tensor].differs:
            value = run.sides.actual.values[tensor]
            if not value.size:
                found[tensor] = Unexercised("is empty", "Try an input that gives it values.")
            elif is_float(value.dtype) and np.isnan(array := numbers(value)).any():
                found[tensor] = Unexercised(
                    f"is NaN in {np.isnan(array).sum():,} of its {plural(value.size, 'element')}"
                )
            elif is_float(value.dtype) and np.isinf(array).all():
                found[tensor] = Unexercised("is Inf everywhere")
            elif are_uniform and not _is_made_from_right_tensors(run, tensor):
                number = show_number(numbers(value).item(0) + 0.0)
                found[tensor] = Unexercised(f"is {number} everywhere", "Try an input that makes it vary.")
    return found


def _is_made_from_right_tensors(run: RunComparison, output: int) -> bool:
    """Whether the last tensors before a uniform output that do vary were compared."""
    actual = run.sides.actual
    paired = {actual.origin[tensor] for tensor in run.pairs}

    def hides(tensor: int) -> bool:
        return tensor in actual.values and is_uniform(actual.values[tensor])

    return all(hides(each) or actual.origin.get(each) in paired for each in actual.ancestors([output], hides))


def engine_bugs(run: RunComparison) -> list[Remark]:
    """The known engine bugs that apply to this run.

    Against the engine itself, the comparison shows whether a bug matters. Against any other reference, it is a finding.
    """
    job, actual = run.job, run.sides.actual
    ran = {op.index for op in actual.ops.values()}
    bugs = [bug for bug in FORMATS[job.model.format].engine_bugs(job.model, actual.values) if bug.op in ran]
    by_engine = run.reference_run.by_engine
    return [
        Remark(
            RemarkKind.ENGINE_BUG, Outcome.AGREE if bug.harmless or by_engine else Outcome.DIFFER, bug.message, bug.op
        )
        for bug in bugs
        if not by_engine or run.wrong
    ]


def branches_not_run(run: RunComparison) -> set[tuple[int, int]]:
    """Each op that ran, with each of its subgraphs that did not."""
    model, ops = run.job.model, {op.index: op for op in run.sides.actual.ops.values()}
    entered = {model.graph_of[index] for index in ops}
    return {
        (index, graph)
        for index, op in ops.items()
        for graph in op.subgraphs
        if graph not in entered and any(not each.declares for each in model.ops_of(graph))
    }
