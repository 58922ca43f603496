"""A finished comparison, as the command line, the debugger and Python use it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from inspector.compare.answer import Answer
from inspector.compare.caveats import Outcome
from inspector.compare.explain.counterparts import counterpart_op
from inspector.compare.explain.report import report
from inspector.compare.isolate import Isolator
from inspector.compare.pair import Pairs, Verdict
from inspector.job import Job
from inspector.report import Report
from runtime.value import Array

_EXIT_STATUS = {Outcome.AGREE: 0, Outcome.DIFFER: 1, Outcome.NO_ANSWER: 2}


@dataclass(frozen=True, eq=False)
class Comparison(Answer):
    @property
    def agrees(self) -> bool:
        return self.outcome is Outcome.AGREE

    @property
    def exit_status(self) -> int:
        return _EXIT_STATUS[self.outcome]

    @property
    def tolerance(self) -> float:
        return self.run.sides.tolerance

    @property
    def pairs(self) -> Pairs:
        return self.run.pairs

    @property
    def first(self) -> int | None:
        """The result of the op that is most likely at fault, or else the first tensor that is proven wrong."""
        return self.run.fault.tensor if self.run.fault else None

    @property
    def focus(self) -> int | None:
        """The tensor that answers the question: the worst with `isolate`, else the first."""
        return self.worst.tensor if self.own and self.worst else self.first

    @cached_property
    def errors(self) -> Mapping[int, float]:
        """The error that decides, by tensor; infinite where the shapes differ or only one side is finite."""
        return {tensor: pair.error for tensor, pair in self.pairs.items() if pair.verdict is not Verdict.REWRITTEN}

    def reference_of(self, tensor: int) -> Array | None:
        return self.run.reference_of(tensor)

    def isolated(self, tensor: int) -> tuple[Array, Array] | None:
        """With `isolate`: what the op computes from the reference's inputs, and the reference's values beside it."""
        if (
            not self.own
            or tensor not in self.own
            or not (found := Isolator(self.run.sides, self.pairs).replayed(tensor))
        ):
            return None
        sides, pair = found
        want = sides.aligned_reference(pair)
        return None if want is None else (sides.arrays(tensor, pair.reference)[0], want)

    def report(self, rows: int | None = None, *, weights: bool = True) -> Report:
        """`rows` shortens the tables. Without `weights`, it shows neither the weights' values nor source code."""
        return report(self, rows, weights)

    @cached_property
    def job(self) -> Job:
        """The job of the run that is shown. Its ops borrow the modules and source lines that only the reference has."""
        job, sides = self.run.job, self.run.sides
        ops, borrowed = list(job.model.ops), False
        partners = {tensor: op for tensor in self.pairs if (op := counterpart_op(self.run, tensor))}
        for tensor in reversed(list(sides.actual.values)):
            onward = (partners[child] for child in sides.actual.children.get(tensor, ()) if child in partners)
            copied = sides.actual.origin[tensor] != tensor and partners.get(sides.actual.origin[tensor])
            if tensor in sides.actual.ops and (partner := copied or partners.get(tensor) or next(onward, None)):
                partners[tensor], op = partner, sides.actual.ops[tensor]
                if (partner.scope and (not op.scope or partner.source)) or (partner.source and not op.source):
                    ops[op.index] = replace(op, scope=partner.scope or op.scope, source=partner.source or op.source)
                    borrowed |= (op.scope, op.source) != (ops[op.index].scope, ops[op.index].source)
        if not borrowed:
            return job
        derive = None if any(op.scope for op in ops) else job.model.derive_scopes
        return replace(job, model=replace(job.model, ops=tuple(ops), derive_scopes=derive))
