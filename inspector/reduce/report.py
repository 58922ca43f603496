"""What is said about a reproducer: to the user, in the model's own names, and to a bug tracker, in the cut's."""

import platform
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from inspector.cut.case import CutCase
from inspector.cut.folder import EXPECTED, INPUTS, case_data, op_count, ops_data, size_text
from inspector.cut.parts import Part
from inspector.markdown import fenced
from inspector.reduce import script
from inspector.reduce.privacy import Disclosure
from inspector.reduce.symptom import Symptom, WrongResults
from inspector.report import Block, Report, Row, first_rows
from runtime.formats.registry import FORMATS
from runtime.graph.location import locate
from runtime.graph.shapes import infer
from runtime.model import Model
from runtime.text import Line, listed, plural, printable, short, show_number
from runtime.value import show_shape

NAME = "report.md"
MAX_OPS = 16
MAX_LINES = 30  # of the script's output


@dataclass(frozen=True, slots=True, eq=False)
class Reproducer:
    model: Model
    part: Part
    case: CutCase
    symptom: Symptom  # of the cut
    disclosure: Disclosure
    script: script.ScriptRun
    trials: int


def summary(found: Reproducer, engine: str, path: Path) -> Report:
    model, disclosed, symptom = found.model, found.disclosure, found.symptom
    ops = [model.ops[index] for index in found.part.computing_ops(model)]
    rows = [Row((f"  #{op.index}", f"{op.type} {op.variant}", op.name, str(locate(model, op))), op.index) for op in ops]
    size = f"It takes {size_text(found.case, model)}, found in {plural(found.trials, 'trial')}."
    blocks: list[Block] = [Line(f"{_fault(symptom, engine)} {size}", "heading"), *first_rows(("",) * 4, rows, MAX_OPS)]
    if not isinstance(symptom, WrongResults):
        blocks += [f"It says: {_without_paths(line)}" for line in symptom.last_words[-1:]]
    blocks += [Line(f"Known engine bug: {message}", "warning") for message in _known_bugs(found)]
    blocks += ["", *(Line(text, "warning" if disclosed.is_private else "") for text in _privacy(found)), ""]
    source, text = path / script.NAME, path / NAME
    if found.script.shows_fault:
        blocks.append(f"{source} shows the fault with {engine} alone. Paste {text} into the issue.")
    else:
        blocks.append(Line(f"{source} did not show the fault when it was run. {text} has its output.", "warning"))
    data = {
        "ops": ops_data(model, found.part),
        "fault": "wrong results" if isinstance(symptom, WrongResults) else symptom.kind,
        "error": _error(symptom) if isinstance(symptom, WrongResults) else None,
        "trials": found.trials,
        "script_shows_fault": found.script.shows_fault,
        "real_names": disclosed.real_names,
        "real_weights": [model.labels[index] for index in disclosed.real_weights],
        "real_inputs": [model.labels[index] for index in disclosed.real_inputs],
    }
    return Report(blocks, case_data(found.case, path) | data)


def bug_report(found: Reproducer, engine: str) -> str:
    """The report for the engine's maintainers. It reveals nothing that the cut does not."""
    case, symptom, disclosed = found.case, found.symptom, found.disclosure
    producer = symptom.producer if isinstance(symptom, WrongResults) else None
    output = [_without_paths(line) for line in found.script.output.splitlines() if line.strip()][-MAX_LINES:]
    weights = "The weights are random" if disclosed.random_weights else "It has no weights"
    weights = "Some weights are real" if disclosed.real_weights else weights
    inputs = "some inputs are real" if disclosed.real_inputs else "the inputs are random"
    printed = "It printed:" if found.script.shows_fault else "The fault did not show when it was last run. It printed:"
    sections = [
        f"## {engine}: a fault in a model of {plural(op_count(case.model), 'op')}",
        f"{_fault(symptom, engine)} {weights}, and {inputs}.",
        f"- Engine: {producer or engine}\n- System: {platform.system()} on {platform.machine()}",
        "### To reproduce",
        f"Run `python {script.NAME}` beside `{case.model.path.name}`, `{INPUTS}` and `{EXPECTED}`. "
        f"It needs only NumPy and {engine}. {printed}",
        fenced("\n".join(map(printable, output))),
        "### The model",
        fenced("\n".join(map(printable, _listing(case)))),
        *(["### Likely cause", fenced("\n".join(map(printable, bugs)))] if (bugs := _known_bugs(found)) else []),
        f"The expected results come from opscope {version('opscope')}, which computes each op in NumPy.",
    ]
    return "\n\n".join(sections) + "\n"


def _fault(symptom: Symptom, engine: str) -> str:
    if not isinstance(symptom, WrongResults):
        return symptom.summary
    if any(symptom.run.reference_of(tensor) is None for tensor in symptom.errors):
        return f"{engine} gives a result of the wrong shape."
    error = _error(symptom)
    if error == float("inf"):
        return f"{engine} gets a result wrong: NaN or Inf is on one side only."
    return f"{engine} gets a result wrong, by {show_number(error, 2)} of its largest value."


def _error(symptom: WrongResults) -> float:
    return max(symptom.run.pairs[tensor].measures.unmasked for tensor in symptom.errors)


def _without_paths(line: str) -> str:
    """An engine's message may hold the folders of this machine, and those hold the user's name."""
    return re.sub(r"""(?:[A-Za-z]:)?(?<![\w/\\])(?:[/\\][^/\\\s"']+)+[/\\]([^/\\\s"']+\.\w+)""", r"\1", line)


def _known_bugs(found: Reproducer) -> list[str]:
    model = found.case.model
    shapes = infer(model, found.case.inputs).known_values()
    return list(dict.fromkeys(bug.message for bug in FORMATS[model.format].harmful_bugs(model, shapes)))


def _privacy(found: Reproducer) -> Iterator[str]:
    disclosed, labels = found.disclosure, found.model.labels

    def kept(noun: str, real: Sequence[int], random: Sequence[int]) -> str:
        if not real:
            return f"The {noun}s are random." if random else f"It has no {noun}s."
        names = listed([short(labels[index], 40) for index in real])
        return f"These {noun}s are the REAL ones: {names}." + " The others are random." * bool(random)

    yield " ".join(
        [
            "The names are the REAL ones." if disclosed.real_names else "The names are neutral.",
            kept("weight", disclosed.real_weights, disclosed.random_weights),
            kept("input", disclosed.real_inputs, disclosed.random_inputs),
        ]
    )
    if disclosed.is_private and not disclosed.real_names:
        why = (
            f"They could not all be replaced: {disclosed.refusal}"
            if disclosed.refusal
            else "Random values hid the fault"
        )
        yield f"{why.rstrip('.')}. Share this only if you may."
    scales = ", quantisation scales" * disclosed.has_scales
    yield f"The op types, shapes, attributes{scales} and single numbers are the model's own."


def _listing(case: CutCase) -> Iterator[str]:
    model, inference = case.model, infer(case.model, case.inputs)

    def typed(index: int) -> str:
        value = inference[index].value or case.expected.get(index)
        layout = f" {value.layout}" if value and value.layout and value.rank > 2 else ""
        return (
            f"{model.labels[index]} ({show_shape(value.shape)} {value.dtype.name}{layout})"
            if value
            else model.labels[index]
        )

    def operand(index: int | None) -> str:
        if index is None or (data := model.tensors[index].data) is None:
            return "none" if index is None else model.labels[index]
        return str(data.array().tolist()) if data.array().size <= 8 else f"constant {show_shape(data.shape)}"

    yield from (f"input  {typed(index)}" for index in model.inputs)
    for op in (each for each in model.ops if not each.declares):
        settings = (f"{key}={short(str(value), 40)}" for key, value in op.attrs.items())
        yield f"{', '.join(map(typed, op.writes))} = {op.type}({', '.join([*map(operand, op.inputs), *settings])})"
    yield from (f"output {model.labels[index]}" for index in model.outputs)
