"""A comparison as Markdown for a bug tracker. It names files without their folders, and holds no weights."""

import re
from collections.abc import Iterator
from importlib.metadata import version

from inspector.compare.comparison import Comparison
from inspector.report import Report
from runtime.formats.registry import FORMATS
from runtime.record import RunRecord
from runtime.text import printable
from runtime.value import show_shape

ROWS = 60


def issue_text(comparison: Comparison, app_input: Report | None = None) -> str:
    sides = comparison.sides
    facts = [
        *_about("Model", comparison.job.model.path.name, sides.ours),
        *_about("Reference", comparison.reference.name, sides.theirs),
        *(
            f"Input:     {sides.ours.labels[index]}, {show_shape(value.shape)} {value.dtype.name}"
            for index, value in comparison.job.feed.values.items()
        ),
    ]
    parts = ["\n".join(map(printable, facts)), comparison.report(ROWS, weights=False).text()]
    body = "\n\n".join([*parts, app_input.text()] if app_input else parts)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])  # names may hold backticks
    source = f"The models were run by opscope {version('opscope')} in its own NumPy runtime, not by their engines."
    return f"## opscope diff\n\n{source}\n\n{fence}text\n{body}\n{fence}\n"


def _about(role: str, name: str, side: RunRecord) -> Iterator[str]:
    model = side.model
    yield f"{role + ':':<10} {name}" + (
        f", {FORMATS[model.format].title}, {len(model.ops):,} ops" if model else ", a dump"
    )
    for key, text in model.metadata.items() if model else ():
        if "version" in key.lower() or "producer" in key.lower():
            yield f"{'':<10} {key}: {text[:80]}"
