"""A comparison as Markdown for a bug tracker. It names files without their folders, and holds no weights."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version

from inspector.compare.comparison import Comparison
from inspector.markdown import fenced
from inspector.references.model_reference import model_details
from inspector.report import Report
from runtime.text import printable
from runtime.value import show_shape

ROWS = 60


def bug_report(comparison: Comparison, app_input: Report | None = None) -> str:
    model, reference = comparison.run.job.model, comparison.reference
    facts = [
        *_about("Model", model.path.name, model_details(model)),
        *_about("Reference", reference.name, reference.details),
        *(
            f"Input:     {model.labels[index]}, {show_shape(value.shape)} {value.dtype.name}"
            for index, value in comparison.run.job.feed.values.items()
        ),
    ]
    parts = ["\n".join(map(printable, facts)), comparison.report(ROWS, weights=False).text()]
    body = "\n\n".join([*parts, app_input.text()] if app_input else parts)
    source = f"The model was run by opscope {version('opscope')} in its own NumPy runtime."
    return f"## opscope diff\n\n{source}\n\n{fenced(body)}\n"


def _about(role: str, name: str, details: Sequence[str]) -> Iterator[str]:
    yield f"{role + ':':<10} {', '.join([name, *details[:1]])}"
    yield from (f"{'':<10} {each}" for each in details[1:])
