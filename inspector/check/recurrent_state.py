"""Recurrent ops whose state starts afresh on every call, which is wrong for a model that is run frame by frame."""

from collections.abc import Iterator

from inspector.check.finding import Finding, Problem
from inspector.check.op_runs import OpRun
from runtime.model import Model, Op
from runtime.primitives.core import Kind
from runtime.value import is_float


class StateRestartDetector:
    """Finds recurrent state that starts from zeros on every call. Give it each op's run in order.

    Converters also write an LSTM or GRU as a loop. Its state is then an argument of the loop that starts as constant
    zeros and is multiplied by weights.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self._loop_of: dict[int, Op] = {}  # for each tensor that holds a loop's first state, the loop

    def findings(self, run: OpRun) -> Iterator[Finding]:
        op = run.op
        if op.subgraphs:
            self._note_zero_arguments(run)
        elif Kind.RECURRENT in run.kinds:
            has_variables = any(self.model.tensors[index].variable for index in run.operands)
            given = [index for index in op.reads if index in run.varying and is_float(run.operands[index].dtype)]
            if len(given) < 2 and not has_variables:
                yield _restart(op, f"the {op.type}")
        elif loop := next((self._loop_of[index] for index in run.operands if index in self._loop_of), None):
            if Kind.PRODUCT in run.kinds:
                self._loop_of = {index: each for index, each in self._loop_of.items() if each is not loop}
                yield _restart(loop, f"the recurrent loop {self.model.graphs[loop.subgraphs[-1]].name!r}")
            elif run.kinds <= {Kind.CONVERT}:
                self._loop_of |= dict.fromkeys(run.results, loop)

    def _note_zero_arguments(self, run: OpRun) -> None:
        frame = run.state.frames[-1]
        if frame.graph not in run.op.subgraphs or frame.iteration != 0 or not run.varies:
            return
        constants = {id(value.data) for index, value in run.operands.items() if index not in run.varying}
        for index, value in run.results.items():
            if id(value.data) in constants and is_float(value.dtype) and value.size and not value.array.any():
                self._loop_of[index] = run.op


def _restart(op: Op, what: str) -> Finding:
    reason = f"comes from {what}, whose state starts from a constant on every call"
    return Finding(Problem.STATE, op.writes[0] if op.writes else None, op.index, reason)
