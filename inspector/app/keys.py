"""The keys that work everywhere, and the help that lists them."""

from collections.abc import Iterable

from textual.binding import BindingType

from inspector.app.panes import NAMES
from inspector.app.panes.value import VALUE_KEYS
from inspector.debugger.commands import COMMANDS
from inspector.report import Report, Row, Table
from runtime.text import Line
from widgets.keys import bound

# These commands' keys first need the selection, or more typing; every other command's key simply runs it.
_ACTIONS = {
    "break": "toggle_breakpoint",
    "print": "ask_about_tensor('print')",
    "watch": "ask('watch nan')",
    "info": "ask('info ')",
    "dump": "export(False)",
    "help": "help",
    "quit": "leave",
}

SCREEN_KEYS = (
    ("colon", ":", "ask('')", "Type a command. Tab completes, ↑ and ↓ recall, and Enter alone repeats a step."),
    ("ctrl+p", "Ctrl+P", "command_palette", "Choose from all commands, and change the theme."),
    ("slash", "/", "search", "Find an op, tensor or type; in the Tensors pane, filter."),
    ("semicolon", ";", "search_again", "The next match."),
    ("tab,shift+tab", "Tab", "swap_focus", "Between the graph and the pane beside it."),
    ("z", "z", "zoom", "Give the focused pane the whole screen."),
    ("plus", "+", "move_divider(1)", "Make the pane larger. You can also drag the line of tabs."),
    ("minus", "-", "move_divider(-1)", "Make the pane smaller, and so the graph larger."),
    ("left_square_bracket", "[", "page(-1)", "The previous channel."),
    ("right_square_bracket", "]", "page(1)", "The next channel."),
    ("comma", ",", "other_tensor(-1)", "The op's previous tensor: input, weight or result."),
    ("full_stop", ".", "other_tensor(1)", "The op's next tensor."),
    ("left_curly_bracket", "{", "other_raster(-1)", "The previous raster."),
    ("right_curly_bracket", "}", "other_raster(1)", "The next raster."),
    ("at", "@", "select_next_op", "Select the op that runs next."),
    ("t", "t", "trace", "Trace the element under the cursor."),
    ("equals_sign", "=", "ask_about_tensor('set', ' = ')", "Edit the selected tensor."),
    ("E", "E", "export(True)", "Export the selected tensor."),
    ("escape,ctrl+c", "Esc", "interrupt", "Stop a run, close the prompt, or go back to the graph."),
)

PANE_KEYS = (
    (f"1 to {len(NAMES)}", f"Show a pane: {', '.join(NAMES)}. Again, to focus it."),
    ("j k ↑ ↓ g G", "Move in any list; PageUp, PageDown and the mouse work too."),
    ("h l ← →", "Graph: go to the op's producer or reader. Op: choose a box. Reports: scroll."),
    ("Enter", "Graph: run through the op. Elsewhere: go to what the row names."),
    ("x", "Graph: fold constants and shape arithmetic away, or show them."),
    *VALUE_KEYS,
    ("m", "Layout: show the memory as NCHW, NHWC or NC4HW4."),
    ("< >", "Layout: the element before or after, in memory. G goes to the padding lanes."),
    ("o O", "Tensors: sort by the next column; reverse."),
)

MARKS = (
    ("▶ ◉ ✗ ✎", "Runs next; has a breakpoint; cannot run; was edited."),
    ("‹ ›", "An input, and a result, of the selected op."),
    ("1/2", "Reads still to come, out of all. ~ marks an approximate count."),
    ("released", "The engine has freed it by now. You can still inspect it."),
    ("virtual", "The engine fuses it into a raster and never stores it."),
    ("unused", "The file stores it, but no op reads it. See `info unreferenced`."),
    ("← name", "The op also reads this tensor, which has too many readers for a lane."),
)


def bindings() -> list[BindingType]:
    keyed = (each for each in COMMANDS if each.key and each.key != "enter")
    return bound(
        {each.key: _ACTIONS.get(each.name, f"run({each.name!r})") for each in keyed}
        | {keys: action for keys, _, action, _ in SCREEN_KEYS}
        | {str(number): f"pane({name!r})" for number, name in enumerate(NAMES, start=1)}
        | {"ctrl+q": "leave"}
    )


def keys_report() -> Report:
    def table(pairs: Iterable[tuple[str, str]]) -> Table:
        return Table(("", ""), [Row(pair) for pair in pairs], wraps=True)

    return Report(
        [
            Line("Run", "heading"),
            table(
                (each.key.replace("enter", "Enter"), f"{each.name}: {each.summary}") for each in COMMANDS if each.key
            ),
            "",
            Line("Look", "heading"),
            table((*((shown, meaning) for _, shown, _, meaning in SCREEN_KEYS), *PANE_KEYS)),
            "",
            Line("Marks", "heading"),
            table(MARKS),
        ]
    )
