"""Writes ops.md from each format's table of ops: `python -m docs.make_ops`."""

import textwrap
from importlib import import_module
from pathlib import Path

from runtime.formats.registry import FORMATS

PAGE = Path(__file__).with_name("ops.md")
INTRODUCTION = """\
# Ops

The op types that opscope runs, under each format's own names. Ops that only declare an input or a constant are not
listed. A listed op can still refuse a mode or an encoding, and then says which.

A file with any other op still opens. The run stops at that op, and goes on once you `set` its outputs.
`opscope info MODEL` marks the ops that cannot run.

This page is written by `python -m docs.make_ops`.
"""


def page() -> str:
    sections = [INTRODUCTION]
    for name in sorted(FORMATS, key=lambda name: FORMATS[name].title.lower()):
        types = list(import_module(f"runtime.formats.{name}.ops").OPS)
        listing = textwrap.fill(", ".join(f"`{kind}`" for kind in types), 120, break_on_hyphens=False)
        sections.append(f"## {FORMATS[name].title}\n\n{len(types)} op types:\n\n{listing}\n")
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
