"""Writes commands.md from the tables that the help is made from: `python -m docs.make_commands`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from inspector.app.keys import MARKS, PANE_KEYS, SCREEN_KEYS
from inspector.debugger.commands import COMMANDS, TOPICS

PAGE = Path(__file__).with_name("commands.md")
INTRODUCTION = """\
# Commands and keys

The keys, the `:` prompt, the palette (Ctrl+P) and scripts all run the same commands. The commands have gdb's names, and
you can shorten one to any beginning that no other command has. Give a tensor or an op by its name, in backticks if the
name is not an identifier, or by its number: `%12` is a tensor and `#12` is an op. Commands that take an op also take
[a module or a glob](modules.md). [An unfamiliar model](guides/unfamiliar-model.md) is a tour of the screen. This page
is written by `python -m docs.make_commands`.

## Scripts

`-ex COMMAND` and `-x FILE` run in the order given. In a file, `#` begins a comment line. With `--batch` there is no
screen, and `--json` gives every answer in one document.

```console
$ opscope sample:shapes.mnn --batch -ex 'break Softmax' -ex continue -ex 'print argmax(logits)'
argmax(logits) = 2
```

A bad command ends a batch with exit status 2. An op that fails does not end it, so that later commands can look at that
op. The status is 2 if the run still stands there at the end, and 130 after Ctrl+C.

Past values are kept within `--memory`, which is 1 GiB by default. Older ones are computed again when you ask for them,
and come out with the same bits.

## Several runs

A folder of inputs, a recording or `--generate` makes [a sequence of runs](inputs.md), which are counted from 0. The top
line names the run's file, frame or token. `switch N`, `(` and `)` go to the same position in another run. Breakpoints,
watches and edits hold in every run. While a breakpoint or watch is enabled, `continue` and `reverse-continue` search
the later or earlier runs for it. Otherwise they stop at the end of each run.

## When the file changes

The debugger works on its own copy of the model, so you can convert again while it is open. It tells you when the file
has changed, and `reload` (R) opens the new one. Breakpoints, inputs and the position are kept by name. If the new file
cannot be read, you stay in the old one.

## The terminal

From 150 columns on, the panes lie beside the graph, and from 40 rows a strip of feature maps is added. In a narrower
terminal they lie under it. `+` and `-` move the divider, and so does dragging the line of tabs. Choose a theme in the
palette, or set `TEXTUAL_THEME=textual-light`. `NO_COLOR` is respected. For shell completion, add one of these lines to
the shell's start-up file:

```sh
eval "$(_OPSCOPE_COMPLETE=bash_source opscope)"
eval "$(_OPSCOPE_COMPLETE=zsh_source opscope)"
_OPSCOPE_COMPLETE=fish_source opscope | source
```
"""


def table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [titles, ["---"] * len(titles), *rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines)


def code(text: str) -> str:
    return f"`{text}`" if text else ""


def page() -> str:
    commands = ((code(c.usage), " ".join(map(code, c.aliases)), code(c.key), c.summary) for c in COMMANDS)
    keys = (*((shown, meaning) for _, shown, _, meaning in SCREEN_KEYS), *PANE_KEYS)
    sections = [
        INTRODUCTION,
        "## Commands\n\n" + table(("Command", "Also", "Key", "Does"), commands),
        "## Reports\n\n" + table(("Command", "Shows"), ((code(f"info {t.usage}"), t.summary) for t in TOPICS)),
        "## Other keys\n\n" + table(("Key", "Does"), ((code(key), meaning) for key, meaning in keys)),
        "## Marks in the listing\n\n" + table(("Mark", "Means"), ((code(mark), text) for mark, text in MARKS)),
        "## In detail\n",
        *(f"### {each.name}\n\n```\n{each.usage}\n\n{each.details}\n```\n" for each in COMMANDS if each.details),
    ]
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
