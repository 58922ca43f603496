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
    ("slash", "/", "search", "Search by name, module, type, glob, shape or source line. In the Tensors pane, filter."),
    ("semicolon", ";", "search_again", "Go to the next match."),
    ("tab,shift+tab", "Tab", "swap_focus", "Move the focus between the graph and the pane."),
    ("M", "M", "toggle_map", "Show the graph as a map of boxes and arrows, or as the listing again."),
    ("z", "z", "zoom", "Give the focused pane the whole screen."),
    ("plus", "+", "move_divider(1)", "Make the pane larger. You can also drag the line of tabs."),
    ("minus", "-", "move_divider(-1)", "Make the pane smaller, and so the graph larger."),
    ("left_square_bracket", "[", "page(-1)", "Show the previous channel or attention head."),
    ("right_square_bracket", "]", "page(1)", "Show the next channel or attention head."),
    ("comma", ",", "other_tensor(-1)", "Select the op's previous tensor: an input, a weight or a result."),
    ("full_stop", ".", "other_tensor(1)", "Select the op's next tensor."),
    ("left_curly_bracket", "{", "other_raster(-1)", "Go to the previous raster."),
    ("right_curly_bracket", "}", "other_raster(1)", "Go to the next raster."),
    ("left_parenthesis", "(", "run('switch previous')", "Switch to the previous input, frame or decoding step."),
    ("right_parenthesis", ")", "run('switch next')", "Switch to the next input, frame or decoding step."),
    ("at", "@", "select_next_op", "Select the op that runs next."),
    ("t", "t", "trace", "Trace the element under the cursor."),
    ("equals_sign", "=", "ask_about_tensor('set', ' = ')", "Edit the selected tensor."),
    ("E", "E", "export(True)", "Export the selected tensor."),
    ("escape,ctrl+c", "Esc", "interrupt", "Stop a run, close the prompt, or go back to the graph."),
)

PANE_KEYS = (
    (f"1 to {len(NAMES)}", f"Show a pane: {', '.join(NAMES)}. Press it again to focus the pane."),
    ("j k ↑ ↓ g G", "Move in any list; PageUp, PageDown and the mouse work too."),
    ("h l ← →", "Listing: close or open a module; on an op, go to its producer or reader. Reports: scroll."),
    ("o", "Listing: open or close the module. Map: enter the box. A click does the same."),
    ("Backspace", "Listing: close the module around the cursor. Map: leave this level."),
    ("O", "Graph: switch between the tree of modules and a flat list of all ops."),
    ("x", "Graph: show or hide constants, shape arithmetic and Q/DQ pairs."),
    ("Enter", "Listing: run through the op or module. Map: enter a module. Elsewhere: go to what the row names."),
    ("v", "Map: colour the boxes by error, measured time, FLOPs or memory."),
    *VALUE_KEYS,
    ("m", "Layout: show the memory as NCHW, NHWC or NC4HW4."),
    ("< >", "Layout: go to the element before or after this one in memory. G goes to the padding lanes."),
    ("o O", "Tensors: sort by the next column, or reverse the order."),
)

MARKS = (
    ("▶ ◉ ✗ ✎", "The op runs next, has a breakpoint, cannot run, or was edited. On a module, an op inside does."),
    (
        "!",
        "A known engine bug affects this op; see `info op`. After an error, it means that the error is too large.",
    ),
    ("▸ ▾ ×24", "A folded module, an open one, and the number of repeated blocks that share a row."),
    ("NaN", "The op, or an op in the module, has produced a NaN."),
    ("‹ ›", "The selected op reads this tensor, or writes it."),
    ("⇄", "On the map, the layout is converted here."),
    ("1/2", "The reference count: the reads that are still to come, out of all. ~ marks an approximate count."),
    ("in out ·", "Where the row is narrow, these stand for the usages INPUT, OUTPUT and NORMAL."),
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
