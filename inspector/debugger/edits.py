"""What the user has set, and how much of the run it puts in doubt."""

from collections.abc import Iterable
from dataclasses import dataclass

from inspector.debugger.history import Moment, RunHistory
from inspector.debugger.iterations import iteration_name
from runtime.execute import Edits, Iterations
from runtime.model import Model
from runtime.value import Value


@dataclass(frozen=True, slots=True)
class Edit:
    tensor: int
    value: Value
    when: Iterations | None  # one iteration of a loop, or always
    text: str


def edit_table(edits: Iterable[Edit]) -> Edits:
    table: dict[int, dict[Iterations | None, Value]] = {}
    for edit in edits:
        table.setdefault(edit.tensor, {})[edit.when] = edit.value
    return table


def reach(edit: Edit, history: RunHistory) -> tuple[int, int]:
    """The last time that an edit leaves untouched, and the time at which an op first reads it."""
    model, moments = history.stepper.model, history.moments
    writes = [] if model.tensors[edit.tensor].variable else history.writes.get(edit.tensor, [])
    since = next((time for time in writes if edit.when in (None, moments[time].iterations)), 0)
    if not since and edit.when is not None:  # the run has not come to that iteration yet
        return len(moments) - 1, len(moments) - 1
    readers = set(model.readers.get(edit.tensor, ()))
    returned_by = {graph.index for graph in model.graphs if edit.tensor in graph.outputs}

    def reads(moment: Moment) -> bool:
        if moment.returning:
            return moment.iterations[-1][0] in returned_by
        return moment.op is not None and moment.op.index in readers

    first_read = next((time for time in range(since, len(moments)) if reads(moments[time])), len(moments) - 1)
    return since - 1 if since else first_read, first_read


def scope_of(model: Model, edit: Edit) -> str:
    return "always" if edit.when is None else f"only in {iteration_name(model, edit.when)}"
