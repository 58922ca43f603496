"""Commands about the debugger itself, and those that look at the model as a whole."""

from pathlib import Path

from inspector.debugger.commands.table import COMMANDS, TOPICS, CommandContext, Quit, number
from inspector.debugger.core import Debugger
from inspector.debugger.reload import reloaded
from inspector.debugger.stop_places import target_named
from inspector.debugger.views.listing import Hiding, Listing, make_outline
from inspector.debugger.views.position import position_text
from inspector.report import Block, Report, Row, Table
from runtime.display.target import Target
from runtime.errors import FileError, UsageError
from runtime.files_read import mark_as_read
from runtime.text import Line

PACKS = (4, 8, 16)
MAX_THREADS = 256
MAX_SCRIPT_BYTES = 16 << 20


@COMMANDS.add("list [OP|MODULE]", "l")
def list_ops(debugger: Debugger, name: str, context: CommandContext) -> Report:
    """Select an op or a module, and list the ops around it."""
    if name:
        debugger.focus = target_named(debugger.model, name)
    if context.has_screen:
        return Report()
    op = debugger.focus.module.ops[0] if debugger.focus.module else debugger.focus.op
    listing = Listing(debugger, make_outline(debugger, Hiding.STORED, flat=True, keep=op))
    row = listing.find(Target(op)) or 0
    return listing.report(range(max(row - 5, 0), min(row + 6, len(listing))))


@COMMANDS.add("reload", key="R")
def reload(debugger: Debugger, _: str) -> Report:
    """Open the model's file again, and keep the breakpoints, the inputs and the position.

    Ops are found again by name. Edits of the inputs stay; other edits and the last comparison are dropped.
    """
    debugger.successor, remarks = reloaded(debugger)
    opened = f"Reloaded {debugger.model.path.name}. Now {position_text(debugger.successor)}."
    return Report([opened, *(Line(remark, "warning") for remark in remarks)])


@COMMANDS.add("pack [4|8|16]", key="P")
def pack(debugger: Debugger, text: str) -> Report:
    """Plan for another CPU: 4 is SSE and NEON, 8 AVX2 and ARM fp16, 16 AVX-512."""
    size = number(text, PACKS[(PACKS.index(debugger.pack) + 1) % len(PACKS)], "pack")
    if size not in PACKS:
        raise UsageError(f"The pack is 4, 8 or 16, not {size}.")
    debugger.replan(size, debugger.threads)
    return Report([f"Planning with pack {size}."])


@COMMANDS.add("threads [N]", key="T")
def threads(debugger: Debugger, text: str) -> Report:
    """Plan for another number of threads."""
    count = number(text, debugger.threads * 2 if debugger.threads < 8 else 1, "thread count")
    if count > MAX_THREADS:
        raise UsageError(f"The thread count is at most {MAX_THREADS}.")
    debugger.replan(debugger.pack, count)
    return Report([f"Planning with {count} {'thread' if count == 1 else 'threads'}."])


@COMMANDS.add("help [COMMAND]", "h", key="?")
def show_help(_: Debugger, name: str) -> Report:
    """List the commands, or explain one."""
    reports = Table(("", ""), [Row((f"info {each.usage}", each.summary)) for each in TOPICS], wraps=True)
    if name:
        first, *rest = name.split()
        command = COMMANDS.find(first)
        command = TOPICS.find(rest[0]) if rest and command.name == "info" else command
        also = f"  (also {', '.join(command.aliases)})" if command.aliases else ""
        blocks: list[Block] = [Line(command.usage + also, "heading"), command.summary, *command.details.splitlines()]
        return Report([*blocks, reports] if command.name == "info" else blocks)
    commands = Table(
        ("command", "key", ""), [Row((each.usage, each.key, each.summary)) for each in COMMANDS], wraps=True
    )
    return Report([commands, "", Line("Reports", "heading"), reports, "", "`help COMMAND` says more."])


@COMMANDS.add("quit", "q", "exit", key="q")
def leave(_: Debugger, __: str) -> Report:
    """Leave."""
    raise Quit


def read_script(path: Path) -> list[tuple[str, str]]:
    """A script's commands, each with its place for messages."""
    mark_as_read(path)
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_SCRIPT_BYTES + 1)
    except OSError as error:
        raise FileError(f"Cannot read the script {path}: {(error.strerror or str(error)).lower()}.") from error
    except UnicodeDecodeError as error:
        raise FileError(f"Cannot read the script {path}: it is not UTF-8 text.") from error
    if len(text) > MAX_SCRIPT_BYTES:
        raise FileError(f"Cannot read the script {path}: it is over {MAX_SCRIPT_BYTES >> 20} MiB.")
    return [(f"{path}, line {at}: ", line) for at, line in enumerate(text.split("\n"), start=1) if line.strip()]
