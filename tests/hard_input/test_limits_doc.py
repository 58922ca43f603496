import re
from pathlib import Path

from inspector.inputs.audio import MAX_RATE
from runtime import limits
from runtime.formats.archives import MAX_UNPACKED_BYTES


def test_the_limits_in_the_docs_are_those_of_the_source():
    page = (Path(__file__).parents[2] / "docs/limits.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (\w+).* \| ([\d,]+) \|$", page, re.MULTILINE)
    assert {first_word: int(value.replace(",", "")) for first_word, value in rows} == {
        "Elements": limits.MAX_ELEMENTS,
        "Axes": limits.MAX_RANK,
        "Ops": limits.MAX_OPS,
        "Tensors": limits.MAX_TENSORS,
        "Iterations": limits.MAX_ITERATIONS,
        "Depth": limits.MAX_NESTING,
        "Bytes": MAX_UNPACKED_BYTES,
        "Sample": MAX_RATE,
    }
