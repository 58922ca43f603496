"""Commands that read, change and export values."""

import os
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from inspector.analysis.trace import trace_report
from inspector.debugger.attribute_edits import attribute_edit, changes_in_words, effect_in_words
from inspector.debugger.class_names import read_class_names
from inspector.debugger.commands.table import COMMANDS
from inspector.debugger.core import Debugger
from inspector.debugger.edits import scope_of
from inspector.debugger.expressions import Expression
from inspector.debugger.tensor_edits import assigned, target_and_source
from inspector.debugger.views.position import position_text
from inspector.debugger.views.values import evaluated, value_line
from inspector.export.kinds import KINDS, export, matching
from inspector.quoting import quoted, unquoted, words_of
from inspector.report import Report
from inspector.tensor_files.reading import typed_path
from runtime.display.snapshot import has_statistics
from runtime.display.target import Target
from runtime.errors import UsageError
from runtime.text import plural
from runtime.value import Value, is_float, show_shape


@COMMANDS.add("print EXPR", "p", "pr", key="p")
def print_expression(debugger: Debugger, text: str) -> Report:
    """Evaluate an expression over the tensors computed so far.

    A tensor is its name (in `backticks` if it is not an identifier), %12, or its op as #12.
    There are slices, arithmetic, comparisons, and/or/not, lists, nan and inf, and .shape .size .ndim .dtype .T.
    $out is what the last step wrote, and $in, $in1, ... what the next op will read.
    Before a fused attention op, $scores and $probabilities are what it computes on the way.
    x.real is a quantised tensor's real values. Functions work as f(x), x.f() or np.f(x):
      min max sum mean std var prod median norm any all argmin argmax count_nonzero nanmin nanmax nanmean
      abs sign sqrt square exp log tanh floor ceil round isnan isinf isfinite nan_to_num clip where
      minimum maximum argwhere unique sort argsort reshape transpose squeeze ravel flatten len
      zeros ones zeros_like ones_like softmax topk
    softmax(x) and topk(x, k) work along the last axis longer than 1, or along axis=N.
    topk prints a table with the names from --labels; its parts are .values and .indices.
    For example:
      print features[0, 3, :2]
      print max(abs(a - b), axis=(2, 3))
      print topk(softmax(logits[0, -1]), 3)
    """
    return evaluated(debugger, Expression(debugger.model, text))


@COMMANDS.add("set TENSOR = EXPR")
def set_tensor(debugger: Debugger, text: str) -> Report:
    """Change a tensor, weight, input or an op's attribute, and go on. The file is never touched.

    What was computed from the old value is forgotten, and the run goes back to the first op that read it.
    A tensor that is not computed yet takes the value in place of its op's result, even if that op cannot run.
    Inside a running loop, the edit holds for the iteration under way.
      set target_shape = [1, -1]
      set conv1.weight[3] = 0
      set features = device_features.npy
    An attribute is OP.NAME, with the name that the Op pane shows. OP may be a module or a glob.
    Then `diff` shows whether the error has gone.
      set #12.axis = 1
      set pool.pad type = SAME, stride = 2
      set layers.*.input_layernorm.epsilon = 1e-5
    """
    before = debugger.time
    text = text.removeprefix("var ").strip() if "=" not in text.partition(" ")[2].lstrip()[:1] else text  # as in gdb
    target, source = target_and_source(text)
    again = ["`diff` compares again, with your edits."] * (debugger.comparison is not None)
    if changed := attribute_edit(debugger, target, source):
        effect = effect_in_words(debugger, changed)
        debugger.edit_attributes(changed)
        debugger.focus = Target(min(changed.after))
        return Report([f"{changes_in_words(changed)} {effect}".strip(), *_moved(debugger, before), *again])
    tensor, value = assigned(debugger, target, source)
    edit, model, precision = debugger.edit(tensor, value, text), debugger.model, debugger.job.precision
    blocks = [f"Set {value_line(model.labels[tensor], value)}"]
    if edit.when is not None or model.graph_of.get(model.producer.get(tensor, -1), model.entry) != model.entry:
        blocks.append(f"It holds {scope_of(model, edit)}.")
    if value.quant and not is_float(value.dtype):
        blocks.append("Whole numbers are stored as they are; floats, such as 0.0, are real values and are quantised.")
    if precision and value.dtype == np.float32:
        blocks.append(f"Ops will read it rounded to {precision.name}.")
    return Report([*blocks, *_moved(debugger, before), *again])


@COMMANDS.add("undo", key="U")
def undo(debugger: Debugger, _: str) -> Report:
    """Take back the last `set`."""
    before = debugger.time
    return Report([f"Undid: set {debugger.undo().text}", *_moved(debugger, before)])


@COMMANDS.add("labels FILE")
def labels(debugger: Debugger, path: str) -> Report:
    """Take the names of classes or tokens from a file, as --labels does.

    It may be a text file with a name on each line, a JSON list or map, a config.json with id2label,
    or a tokenizer.json.
    """
    if not path:
        raise UsageError("Name the file, as in `labels imagenet.txt`.")
    names = debugger.class_names = read_class_names(typed_path(unquoted(path)))
    first, last = (f"{index} is {names.of(index)}" for index in (min(names.by_index), max(names.by_index)))
    return Report([f"Read {plural(len(names.by_index), 'name')} from {names.source}: {first}, and {last}."])


@COMMANDS.add("trace TENSOR[i,j,...]", "t")
def trace(debugger: Debugger, text: str) -> Report:
    """Follow one element back through every move, to its op and the input window behind it."""
    return trace_report(debugger.model, debugger.value, *element(debugger, text), shapes=debugger.analysis.shapes)


@COMMANDS.add("dump PATH [GLOB...]", "export", key="e")
def dump(debugger: Debugger, text: str) -> Report:
    """Export the tensors computed so far, or those that match.

    The path chooses the format: .npz, .safetensors, .npy, .bin, .txt, .png, .csv (statistics), .dot or .graphml
    (the graph), or a folder of .npy files. `--as KIND` chooses any kind that `opscope dump --help` lists.
      dump run.npz
      dump maps.png stem
      dump case --as mnn
    """
    words = words_of(text)
    kind = None
    if "--as" in words[-1:]:
        raise UsageError(f"After --as comes one of {', '.join(KINDS)}.")
    if "--as" in words:
        at = words.index("--as")
        kind, words = words[at + 1], words[:at] + words[at + 2 :]
    if not words:
        raise UsageError("Name the file to write, as in `dump run.npz`.")
    model, job = debugger.model, debugger.job
    chosen = matching(model, words[1:]) if words[1:] else {*job.feed.values, *debugger.history.writes}
    # In the order of the run, so that whatever must be computed again is computed once.
    ready = sorted(filter(debugger.has_value, chosen), key=lambda t: debugger.history.written_at(t, debugger.time) or 0)
    if not ready and chosen:
        debugger.read(min(chosen))

    def tensors() -> Iterator[tuple[int, Value]]:
        for index in ready:
            debugger.tick()
            yield index, debugger.read(index)

    path = typed_path(words[0])
    remarks = ["It replaces what was there."] * os.path.lexists(path) + ["Your edits are in it."] * bool(debugger.edits)
    report = export(
        path, model, tensors(), kind=kind, pack=debugger.pack, origins=job.feed.origins, precision=job.precision
    )
    return replace(report, blocks=[*report.blocks, *remarks])


def element(debugger: Debugger, text: str) -> tuple[int, tuple[int, ...]]:
    """A tensor and one place in it, from `TENSOR[i,j,...]`. The name alone means its first element."""
    tensor, index = Expression(debugger.model, text).place(debugger.read)
    value = debugger.read(tensor)
    if not has_statistics(value.dtype):
        raise UsageError(f"Tensor {debugger.model.labels[tensor]!r} is not an array of real numbers.")
    place = (0,) * value.rank if index is None else index if isinstance(index, tuple) else (index,)
    fits = len(place) == value.rank and all(
        isinstance(at, int | np.integer) and -size <= at < size for at, size in zip(place, value.shape, strict=True)
    )
    if not fits:
        example = f"{quoted(debugger.model, tensor)}{[0] * value.rank}"
        raise UsageError(f"Give one place within {show_shape(value.shape)}, as in {example}.")
    return tensor, tuple(int(at) % size for at, size in zip(place, value.shape, strict=True))


def _moved(debugger: Debugger, before: int) -> list[str]:
    return [f"Later results are forgotten. Now {position_text(debugger)}."] if debugger.time != before else []
