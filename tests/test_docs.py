"""What the docs show is what the product does."""

import re
import shlex
from pathlib import Path

import pytest

from docs import make_commands

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=lambda page: page.name
    )


@pages_with("console")
def test_commands_print_what_is_shown(opscope, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for example in re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.MULTILINE)[1:]:
        command, *shown = example.splitlines()
        status, out, err = opscope(*shlex.split(command, comments=True)[1:])
        printed = " ".join((out + err).split())
        assert status != 2 or "cannot run" in example, f"{command}: {err}"
        parts = (" ".join(part.split()) for line in shown for part in line.split("…"))
        assert [part for part in parts if part not in printed] == [], command


def test_the_readme_s_examples_answer(opscope):
    examples = re.findall(r"`opscope ([^`]*sample:[^`]*)`", PAGES[0].read_text(encoding="utf-8"))
    assert [opscope(*example.split())[0] for example in examples] == [0, 1, 1, 1, 0, 0]


@pages_with("python")
def test_python_examples_run(page, monkeypatch):
    from runtime.formats.onnx.ops import OPS

    monkeypatch.setattr(OPS, "_runners", dict(OPS._runners))  # one example adds an op
    for source in blocks(page, "python"):
        exec(source, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_command_reference_is_current():
    assert make_commands.PAGE.read_text(encoding="utf-8") == make_commands.page(), "run `make docs`"
