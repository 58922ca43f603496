"""Measure opscope beside its peers, and write the table of docs/performance.md."""

import os
import platform
import re
import sys
import time
from importlib.metadata import version
from pathlib import Path

import click

from tests.benchmarks import comparing, engines, memory, models, scale, screen
from tests.benchmarks.measure import FOLDER, Bench

ROWS = {
    "optionlist": screen.against_option_list,
    "continue": screen.continuing,
    "frame": screen.first_frame,
    "keys": screen.keys,
    "large": screen.large_tensors,
    "diff": comparing.against_two_runs,
    "outputs": comparing.many_outputs,
    "diffmemory": comparing.peak_memory,
    "mnn": engines.against_mnn,
    "onnxruntime": engines.against_onnxruntime,
    "litert": engines.against_litert,
    "dump": engines.dumping,
    "scale": scale.growth,
    "open": memory.opening,
    "4bit": memory.four_bit,
    "back": memory.stepping_back,
}
HEADS = ("What", "Against", "Figures", "Ratio", "Target")
PACKAGES = ("numpy", "MNN", "onnxruntime", "onnx", "ai-edge-litert", "textual")


@click.command(help=f"{__doc__}\n\nROWS are any of {', '.join(ROWS)}; without them, all.")
@click.argument("rows", nargs=-1, type=click.Choice(list(ROWS)), metavar="[ROWS]...")
@click.option("--threads", default=1, show_default=True, type=click.IntRange(1), help="For BLAS and the engines.")
@click.option("--cpu-time", is_flag=True, help="Measure CPU time, which suits a busy machine and one thread.")
@click.option("--scale", type=click.Path(exists=True, path_type=Path), help="Has ops_3000.mnn and ops_30000.mnn.")
@click.option("-o", "--output", type=click.Path(path_type=Path), default=FOLDER / "results.md")
def main(rows, threads, cpu_time, scale, output):
    FOLDER.mkdir(parents=True, exist_ok=True)
    _as_installed()
    bench = Bench(threads, cpu_time, scale)
    for name in models.NAMES:
        if not (FOLDER / name).exists():
            click.echo(f"Making {name}", err=True)
            bench.in_new_process(models.model, name)
    lines, start = [_line(HEADS), _line(["---"] * len(HEADS))], time.perf_counter()
    click.echo("\n".join(lines))
    for row in rows or ROWS:
        for figure in ROWS[row](bench):
            lines.append(_line([figure.what, figure.against, *_cells(figure), f"{figure.target:g}×"]))
            click.echo(lines[-1])
    clock = "CPU time" if cpu_time else "Wall-clock time"
    footer = f"\n{_hardware()}\n{clock}; the whole run took {time.perf_counter() - start:.0f} s."
    click.echo(footer)
    output.write_text("\n".join([*lines, footer, ""]), encoding="utf-8")


def _as_installed():
    """For every process started from here: compiled bytecode, and the BLAS kernels that suit the processor."""
    for name in ("PYTHONDONTWRITEBYTECODE", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    sys.dont_write_bytecode = False
    os.environ |= {"PYTHONPYCACHEPREFIX": str(FOLDER / "bytecode"), "ORT_DISABLE_TELEMETRY": "1"}


def _line(cells):
    return f"| {' | '.join(cells)} |"


def _cells(figure):
    def amount(number):
        scaled = number / 2**20 if figure.unit == "B" else number * 1000
        return f"{scaled:,.{0 if scaled >= 100 else 1 if scaled >= 1 else 2}f}"

    ratio = f"{figure.ratio:.{2 if figure.ratio >= 0.1 else 3}f}×"
    amounts = f"{amount(figure.measured)} / {amount(figure.baseline)} {'MiB' if figure.unit == 'B' else 'ms'}"
    return amounts, ratio if figure.ratio <= figure.target else f"**{ratio}, missed**"


def _hardware():
    described = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", described.read_text()) if described.exists() else None
    gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    machine = f"{named[1] if named else platform.processor()}, {os.cpu_count()} cores, {gigabytes:.0f} GiB"
    libraries = Bench().in_new_process(engines.blas_libraries)
    blas = ", ".join(
        f"{each['internal_api']} {each['version']} with {each.get('architecture')} kernels" for each in libraries
    )
    packages = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    software = f"Python {platform.python_version()}, {packages}"
    return f"{machine}, {platform.system()}. BLAS: {blas or 'that of the system'}.\n{software}."


main()
