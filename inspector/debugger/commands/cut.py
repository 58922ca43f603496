"""The command that cuts an op or a module out of the model."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from inspector.debugger.commands.table import COMMANDS, CommandContext
from inspector.debugger.core import Debugger
from inspector.debugger.edits import AttributeEdit
from inspector.quoting import words_of
from inspector.report import Report
from inspector.tensor_files.reading import typed_path
from runtime.errors import UsageError
from runtime.value import Array, Value

if TYPE_CHECKING:
    from inspector.cut.parts import Part


@COMMANDS.add("cut FOLDER [WHERE...]")
def cut(debugger: Debugger, text: str, context: CommandContext) -> Report:
    """Write the selected op or module as a model of its own, with its inputs and expected results.

    WHERE names other ops, modules or globs. Inputs and weights that you have changed with `set` go in as they are now.
    The position in the run does not change.
      cut case
      cut case layers.17.self_attn
    """
    from inspector.cut.folder import check_target, write_cut  # networkx is slow to import
    from inspector.cut.parts import Cutter

    model, selected = debugger.model, context.selected
    if not (words := words_of(text)):
        raise UsageError("Name the folder to write, as in `cut case`.")
    ops = {op.index for name in words[1:] for op in model.find_ops(name)}
    ops = ops or set(selected.module.ops if selected.module else () if selected.op is None else [selected.op])
    if not ops:
        raise UsageError("Select an op or a module, or name one after the folder.")
    path, part = typed_path(words[0]), Cutter(model).around(ops)
    check_target(debugger.job, path)
    constants = dict(_edited_weights(debugger, part))
    report = write_cut(debugger.job, part, _inputs(debugger, part), path, constants=constants, tick=debugger.tick)
    return replace(report, blocks=[*report.blocks, *["Your edits are in it."] * bool(debugger.edits)])


def _inputs(debugger: Debugger, part: "Part") -> dict[int, Value]:
    """What the run has not reached yet is computed on the side."""
    from inspector.cut.case import values_in_run

    if all(map(debugger.has_value, part.inputs)):
        return {index: debugger.read(index) for index in part.inputs}
    return values_in_run(debugger.job, part.inputs, debugger.history.stepper.edits, debugger.tick)


def _edited_weights(debugger: Debugger, part: "Part") -> Iterator[tuple[int, Array]]:
    """A file can hold a new weight, but no other edit inside the part."""
    model, stored, ops = debugger.model, set(part.stored_tensors(debugger.model)), set(part.ops)
    for edit in debugger.edits:
        if not isinstance(edit, AttributeEdit) and edit.tensor in stored:
            yield edit.tensor, edit.value.array
        elif ops.intersection(edit.after if isinstance(edit, AttributeEdit) else [model.producer.get(edit.tensor)]):
            raise UsageError(f"A cut can hold edited inputs and weights, but not `set {edit.text}`. `undo` it first.")
