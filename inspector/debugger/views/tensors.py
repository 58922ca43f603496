"""The facts about each tensor at the present position. Nothing here computes a value, so the screen may ask freely."""

from collections.abc import Sequence
from dataclasses import asdict

from inspector.analysis.summary import plain_usage
from inspector.debugger.core import Debugger
from inspector.debugger.edits import has_edited_attributes
from inspector.debugger.static_analysis import StaticAnalysis
from inspector.report import Report, Row, Table
from runtime.display.rows import Life, TensorFacts
from runtime.model import Usage
from runtime.plan.plan import PlannedTensor
from runtime.text import show_bytes
from runtime.value import Opaque, TensorList, Value, show_shape


def tensor_facts(debugger: Debugger, index: int) -> TensorFacts:
    model, analysis = debugger.model, debugger.known_analysis
    value = debugger.history.peek(index, debugger.time) or (analysis.shapes.get(index) if analysis else None)
    planned = analysis.plan.tensors.get(index) if analysis else None
    usage = planned.usage if planned else plain_usage(model, index)
    life: Life = "live" if debugger.is_current(index) else "pending"
    refs = ""
    if usage in (Usage.CONSTANT, Usage.TRAINABLE) and not (planned and planned.mutable):
        life = "constant"
        refs = "" if index in model.readers or index in model.outputs else "unused"
    elif analysis and planned:
        life, refs = _count(debugger, analysis, planned, life)
    return TensorFacts(
        index,
        model.labels[index],
        shape_text(value) if analysis or value else "",
        "" if value is None or isinstance(value, Opaque) else value.dtype.name,
        (value.layout or "") if value else "",
        usage,
        refs,
        life,
        value.nbytes if value and not isinstance(value, Opaque) else 0,
        index in debugger.history.stepper.edits or has_edited_attributes(debugger.edits, model.producer.get(index)),
        comparison.errors.get(index) if (comparison := debugger.valid_comparison) else None,
    )


def shape_text(value: Value | None) -> str:
    if isinstance(value, Opaque):
        return f"list of {len(value.items)}" if isinstance(value, TensorList) else type(value).__name__.lower()
    return show_shape(value.shape if value else None)


def _count(debugger: Debugger, analysis: StaticAnalysis, planned: PlannedTensor, life: Life) -> tuple[Life, str]:
    index, model = planned.index, debugger.model
    if not planned.materialised:
        return "virtual" if life == "live" else life, "virtual"
    if planned.mutable:  # the engine counts these down before the run begins
        spent = life == "live" and planned.const_uses and not planned.use_count
        return ("released", "released") if spent else (life, "const")
    about = "" if analysis.plan.approximate.isdisjoint(model.readers.get(index, ())) else "~"
    done, released = analysis.commands_done(debugger.moment, debugger.regions_done), analysis.counts.released_at(index)
    if life == "pending":
        return life, f"{about}{planned.use_count}"
    if released is not None and released < done:
        return "released", "released"
    return life, f"{about}{analysis.counts.remaining(index, done)}/{planned.use_count}"


def tensors_report(debugger: Debugger, tensors: Sequence[int]) -> Report:
    debugger.ensure_analysis()
    facts = [tensor_facts(debugger, index) for index in tensors]
    rows = [
        Row(
            (
                f"%{t.index}",
                t.name + " (edited)" * t.edited,
                t.shape,
                t.dtype,
                t.layout,
                t.usage,
                t.refs,
                show_bytes(t.nbytes),
            ),
            debugger.model.producer.get(t.index),
        )
        for t in facts
    ]
    table = Table((">#", "tensor", "shape", "type", "layout", "usage", "refs", ">size"), rows)
    return Report([table], {"tensors": [asdict(each) for each in facts]})
