"""The answer of a comparison as plain data: the outcome, the run that shows it, and the totals over all runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from inspector.compare.caveats import Outcome, Remark, RemarkKind
from inspector.compare.pair import Pair, Pairs
from inspector.compare.run_comparison import RunComparison
from inspector.compare.summary import Totals
from inspector.references.base import Reference


@dataclass(frozen=True, eq=False)
class Answer:
    reference: Reference
    run: RunComparison  # the first run that differs, or else the first
    totals: Totals
    own: Pairs | None  # with `isolate`: the pairs with each op run on the reference's inputs, the most harmful first
    ranks: Mapping[int, float]  # what those are ranked by
    notes: Sequence[str]  # on what was assumed

    @cached_property
    def remarks(self) -> list[Remark]:
        """Findings come first, then gaps in the evidence, then notes."""
        model, totals = self.run.job.model, self.totals
        found = list(totals.remarks)
        for tensor, (state, advice) in list((totals.unexercised or {}).items())[:1]:
            inputs = "this input" if len(totals.results) == 1 else "every input"
            message = f"On {inputs}, the output {model.labels[tensor]!r} {state} on both sides, which proves nothing."
            found.append(Remark(RemarkKind.NOT_EXERCISED, Outcome.NO_ANSWER, f"{message} {advice}"))
        for op, graph in sorted(totals.branches_not_run or ()):
            name = model.graphs[graph].name or graph
            message = f"The branch {name!r} of op {model.ops[op].title} never ran, so it was not compared."
            found.append(Remark(RemarkKind.BRANCH, Outcome.AGREE, message, op))
        return sorted(found, key=lambda remark: _PRECEDENCE.index(remark.outcome))

    @cached_property
    def outcome(self) -> Outcome:
        outcomes = {*(remark.outcome for remark in self.remarks), *(each.outcome for each in self.totals.results)}
        return next(each for each in _PRECEDENCE if each in outcomes)

    @property
    def worst(self) -> Pair | None:
        """The pair with the largest error, or with `isolate` the largest of its own; None if nothing differs."""
        if self.run.fault is None:
            return None
        if self.own:
            return next(iter(self.own.values()))
        return max((pair for pair in self.run.pairs.values() if pair.differs), key=lambda pair: pair.measures.error)


_PRECEDENCE = (Outcome.DIFFER, Outcome.NO_ANSWER, Outcome.AGREE)
