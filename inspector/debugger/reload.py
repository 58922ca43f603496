"""Opening a model again after its file has changed. Numbers shift between versions, so things carry over by name."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from dataclasses import replace

from inspector.debugger.core import Debugger
from inspector.debugger.edits import tensor_edits
from inspector.debugger.expressions import Expression
from inspector.debugger.stop_places import places_matching
from inspector.job import Job
from runtime.errors import OpscopeError, UsageError
from runtime.model import Model, Op
from runtime.text import plural


def change_notice(debugger: Debugger) -> str:
    """Empty unless one of the model's files is no longer what was opened."""
    names = " and ".join(path.name for path in debugger.job.files.changed()[:2])
    return names and f"{names} changed on disk, and this is still the old model. `reload` (R) opens the new one."


def reloaded(old: Debugger) -> tuple[Debugger, list[str]]:
    """A debugger on the file as it is now, and sentences on what could not be kept. The old one is not changed."""
    new = Debugger(_reopened(old.job), old.history.budget)
    new.history.tracks_nans, new.interrupt = old.history.tracks_nans, old.interrupt
    new.class_names = old.class_names
    new.replan(old.pack, old.threads)
    if old.job.feed.number:
        new.choose_run(old.job.feed.number)
    remarks = [*_carry_edits(old, new), *_carry_position(old, new), *_carry_breakpoints(old, new)]
    for number, expression in old.displays.items():
        try:
            new.displays[number] = Expression(new.model, expression.text)
        except OpscopeError as error:
            remarks.append(f"Display {number} is dropped: {error}")
    if old.comparison:
        remarks.append("The comparison was of the old model. Run `diff` again to compare this one.")
    if old.profile:
        remarks.append("The times were of the old model. Run `profile` again to time this one.")
    new.interrupt = threading.Event()  # The old one could stop the reload, but is also set when its screen closes.
    return new, remarks


def _reopened(job: Job) -> Job:
    model, precision = job.model, job.precision
    fresh = Job.open(
        model.path, job.options, only=[model.labels[tensor] for tensor in job.only], signature=model.signature
    )
    if precision is None:
        return fresh
    kept = (_counterpart(model, model.ops[index], fresh.model) for index in precision.kept)
    return replace(fresh, precision=replace(precision, kept=frozenset(op.index for op in kept if op)))


def _counterpart(model: Model, op: Op, other: Model) -> Op | None:
    """The op that writes a tensor of the same name, or else the op of the same name."""
    tensors = (
        other.tensor_by_label.get(model.labels[tensor], -1) for tensor in op.writes if model.tensors[tensor].name
    )
    index = next((other.producer[tensor] for tensor in tensors if tensor in other.producer), None)
    if index is not None:
        return other.ops[index]
    return next((each for each in other.ops if op.name and each.name == op.name), None)


def _carry_edits(old: Debugger, new: Debugger) -> Iterator[str]:
    """Edits of the inputs stay. Any other was a fix to try on the old model, and would hide what the new one does."""
    for edit in tensor_edits(old.edits):
        tensor = new.model.tensor_by_label.get(old.model.labels[edit.tensor])
        if edit.tensor in old.model.inputs and tensor is not None and tensor in new.model.inputs:
            new.edit(tensor, edit.value, edit.text)
    if dropped := len(old.edits) - len(new.edits):
        yield f"Dropped {plural(dropped, 'edit')} of the old model."


def _carry_position(old: Debugger, new: Debugger) -> Iterator[str]:
    if old.op is None:
        stop = new.run_to(None)
    elif old.time == 0:
        return
    else:
        passed = (moment.op for moment in reversed(old.history.moments[: old.time + 1]) if moment.op)
        found = (_counterpart(old.model, op, new.model) for op in passed)
        op = next((each for each in found if each and not each.declares), None)
        if op is None or op is not _counterpart(old.model, old.op, new.model):
            yield f"The new model has no op like {old.op.title}, so the run stands before that point."
        if op is None or (new.job.needed is not None and op.index not in new.job.needed):
            return
        stop = new.until(frozenset([op.index]))
    if stop.message:
        yield stop.message


def _carry_breakpoints(old: Debugger, new: Debugger) -> Iterator[str]:
    for each in old.breakpoints.all.values():
        new.breakpoints.next_number = each.number
        condition = each.condition.text if each.condition else None
        try:
            if each.kind == "watch":
                made = new.breakpoints.add_watch(each.what)
            else:
                where = _renumbered(old.model, each.where, new.model)
                made = new.breakpoints.add_break(where, places_matching(new.model, where), condition)
            made.enabled = each.enabled
        except OpscopeError as error:
            yield f"{each.title} is dropped: {error}"
    new.breakpoints.next_number = old.breakpoints.next_number


def _renumbered(model: Model, where: str, other: Model) -> str:
    """A place that was given by its number has another number in the new model."""
    if not where.lstrip("#%").isdecimal() or where in model.tensor_by_label:
        return where
    op = model.find_op(where)
    if found := _counterpart(model, op, other):
        return f"#{found.index}"
    raise UsageError(f"The new model has no op like {op.title}.")
