"""The user's edits, and how much of the run must be computed again after each."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from inspector.debugger.history import Moment, RunHistory
from inspector.debugger.iterations import iteration_name
from inspector.job import Job
from runtime.execute import Edits, Iterations
from runtime.model import Model, Op
from runtime.value import Value


@dataclass(frozen=True, slots=True)
class Edit:
    tensor: int
    value: Value
    when: Iterations | None  # one iteration of a loop, or always
    text: str


@dataclass(frozen=True, slots=True, eq=False)
class AttributeEdit:
    """Some ops as they were and as they are, by index."""

    before: Mapping[int, Op]
    after: Mapping[int, Op]
    text: str


def tensor_edits(edits: Iterable[Edit | AttributeEdit]) -> list[Edit]:
    return [edit for edit in edits if isinstance(edit, Edit)]


def has_edited_attributes(edits: Iterable[Edit | AttributeEdit], op: int | None) -> bool:
    return any(isinstance(edit, AttributeEdit) and op in edit.after for edit in edits)


def edited_op(model: Model, edit: Edit | AttributeEdit) -> int | None:
    """The op that an edit leads to in a list of edits."""
    return model.producer.get(edit.tensor) if isinstance(edit, Edit) else min(edit.after)


def with_attributes(job: Job, changed: Mapping[int, Op]) -> Job:
    """The job on the same inputs, with the attributes of these ops in place of the model's own."""
    model, ops = job.model, list(job.model.ops)
    for index, op in changed.items():
        ops[index] = replace(ops[index], attrs=op.attrs, variant=op.variant)
    same_blocks = (lambda _: model.scopes) if model.derive_scopes else None
    edited = replace(job, model=replace(model, ops=tuple(ops), derive_scopes=same_blocks))
    vars(edited).update(feed=job.feed)  # The input files are not read again.
    return edited


def edit_table(edits: Iterable[Edit | AttributeEdit]) -> Edits:
    table: dict[int, dict[Iterations | None, Value]] = {}
    for edit in tensor_edits(edits):
        table.setdefault(edit.tensor, {})[edit.when] = edit.value
    return table


def reach(edit: Edit | AttributeEdit, history: RunHistory) -> tuple[int, int]:
    """The last time that an edit leaves untouched, and the time to go back to.

    That is when an op first reads the edited tensor, or just after an edited op has first run.
    """
    model, moments = history.stepper.model, history.moments
    if isinstance(edit, AttributeEdit):
        times = (time for time, moment in enumerate(moments) if moment.op and moment.op.index in edit.after)
        before = next(times, len(moments) - 1)
        return before, before + 1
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


def scope_of(model: Model, edit: Edit | AttributeEdit) -> str:
    return (
        "always"
        if isinstance(edit, AttributeEdit) or edit.when is None
        else f"only in {iteration_name(model, edit.when)}"
    )
