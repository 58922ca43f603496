import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import click

from inspector.cli.memory_option import memory_option
from inspector.cli.options import FILE, json_option, run_options, show, tell, tell_assumptions
from inspector.debugger.class_names import read_class_names
from inspector.debugger.commands import Quit, execute
from inspector.debugger.commands.session import read_script
from inspector.debugger.core import Debugger
from inspector.debugger.reload import change_notice
from inspector.debugger.views.listing import Listing
from inspector.job import Job
from inspector.report import Report
from runtime.display.scores import ClassNames
from runtime.errors import OpscopeError, UsageError
from samples import SAMPLES


def _class_names(_: click.Context, __: click.Parameter, path: Path | None) -> ClassNames | None:
    return read_class_names(path) if path else None


labels_option = click.option(
    "--labels",
    "class_names",
    type=FILE,
    callback=_class_names,
    metavar="FILE",
    help="Names of classes or tokens: a text file, a JSON list or map, a config.json or a tokenizer.json.",
)


class _InOrder(click.Command):
    """As in gdb, -ex and -x run in the order in which they were given."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        *_, order = self.make_parser(ctx).parse_args(list(args))
        ctx.meta["order"] = [parameter.name for parameter in order]
        return super().parse_args(ctx, args)


def _lines(commands: Sequence[str], scripts: Sequence[Path]) -> list[tuple[str, str]]:
    """Each command, after its place for messages."""
    groups: dict[str, Iterator[list[tuple[str, str]]]]
    groups = {"commands": ([("", each)] for each in commands), "scripts": map(read_script, scripts)}
    return [line for name in click.get_current_context().meta["order"] if name in groups for line in next(groups[name])]


@click.command(cls=_InOrder)
@click.argument("model", type=FILE, required=False)
@click.option("-ex", "commands", multiple=True, metavar="COMMAND", help="Run a command at the start.")
@click.option("-x", "scripts", multiple=True, type=FILE, metavar="FILE", help="Run a file of commands.")
@click.option("--batch", is_flag=True, help="Run the commands with no screen, and leave.")
@memory_option
@labels_option
@json_option
@run_options
def debug(
    model: Path | None,
    commands: tuple[str, ...],
    scripts: tuple[Path, ...],
    batch: bool,
    memory: int,
    class_names: ClassNames | None,
    as_json: bool,
    open_job: Callable[[Path], Job],
) -> None:
    """Step through a model. When the output is not a terminal, print its listing.

    \b
    Examples:
      opscope net.mnn -i cat.jpg --mean 0.5 --std 0.5
      opscope net.onnx --batch -ex 'watch nan' -ex continue -ex 'info op'
    """
    lines = _lines(commands, scripts)
    if not (batch or as_json) and sys.stdout.isatty() and sys.stdin.isatty():
        from inspector.app import choose_and_launch, launch

        if model is None:
            choose_and_launch(open_job, [line for _, line in lines], memory, class_names)
        else:
            launch(open_job(model), commands=[line for _, line in lines], memory=memory, class_names=class_names)
    elif model is None:
        listed = (f"  sample:{each.file:<18} {each.title}" for each in SAMPLES)
        tell("Name a model. These samples come with opscope:", *listed)
        sys.exit(2)
    else:
        debugger = Debugger(open_job(model), memory)
        debugger.class_names = class_names
        tell_assumptions(debugger.job)
        if lines:
            _run_batch(debugger, lines, as_json)
        else:
            show(Listing(debugger).report(), as_json)
            tell(*map(str, debugger.analysis.errors.values()))


def _run_batch(debugger: Debugger, lines: list[tuple[str, str]], as_json: bool) -> None:
    """A bad command ends the batch. An op that fails does not, so that the commands after it can look at it."""
    results, told = [], ""
    for place, line in lines:
        if (notice := change_notice(debugger)) not in ("", told) and line.strip() != "reload":
            tell(told := notice)
        try:
            report = execute(debugger, line)
        except Quit:
            break
        except OpscopeError as error:
            raise UsageError(f"{place}{error}") from error
        debugger = debugger.successor or debugger
        if as_json:
            results.append({"command": line.strip(), "result": report.plain()})
        else:
            show(report)
    if as_json:
        show(Report(data={"results": results}), as_json)
    if debugger.failure:
        raise debugger.failure
