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


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """The anchors that GitHub makes from a page's headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    assert list(broken_links(page)) == []


def test_broken_links_are_noticed(tmp_path):
    (tmp_path / "other.md").write_text("# The app's `input`\n```sh\n# comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text("# Top\n[a](#top) [b](other.md#the-apps-input) [c](#gone) [d](other.md#comment) [e](gone.md)")
    assert list(broken_links(page)) == ["#gone", "other.md#comment", "gone.md"]


def test_the_command_reference_is_current():
    assert make_commands.PAGE.read_text(encoding="utf-8") == make_commands.page(), "run `make docs`"
