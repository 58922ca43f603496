"""opscope dump: run a model and export its tensors."""

import sys
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import click

from inspector.cli.driver_options import driver_options
from inspector.cli.options import FILE, jobs_option, json_option, show, takes_job, tell_assumptions
from inspector.export.kinds import GRAPH_KINDS, KINDS, TEST_FOLDER_KINDS, export, kind_of, matching
from inspector.export.run_export import ExportChoice, export_run, export_sequence, is_constant
from inspector.job import Job
from inspector.references.driver_process import DriverOptions
from inspector.report import Report
from runtime.errors import UsageError
from runtime.text import Line

_KINDS = "\b\nKinds:\n" + "\n".join(f"  {name:<12} {description}" for name, description in KINDS.items())


@click.command(epilog=_KINDS)
@click.option("-o", "--output", type=FILE, required=True, metavar="PATH", help="Its extension chooses the kind.")
@click.option("--tensors", "globs", multiple=True, metavar="GLOB", help="Just these tensors, weights or modules.")
@click.option("--as", "kind", type=click.Choice(list(KINDS), case_sensitive=False), metavar="KIND", help="See below.")
@click.option("--pack", type=click.Choice([4, 8, 16]), default=4, help="Channels in a block, for --as packed.")
@click.option("--engine", "by_engine", is_flag=True, help="Write what the real engine computes.")
@driver_options
@json_option
@jobs_option
@takes_job
def dump(
    job: Job,
    output: Path,
    globs: tuple[str, ...],
    kind: str | None,
    pack: int,
    by_engine: bool,
    driver: DriverOptions,
    as_json: bool,
    executor: Executor | None,
) -> None:
    """Run a model and export its tensors.

    Without --tensors, these are the inputs and everything that an op computes. A folder of inputs, a recording or
    --generate gives a dump of every run.

    \b
    Examples:
      opscope dump net.mnn -i cat.jpg -o all.npz
      opscope dump net.mnn -i cat.jpg -o maps --as png --tensors 'stage2/*'
      opscope dump net.mnn -i cat.jpg -o test --as mnn
      opscope dump vad.onnx -i speech.wav -o frames.npz --tensors output
      opscope dump net.onnx -i cat.jpg -o engine.npz --engine -E optimization=basic
      opscope dump net.mnn -o graph.dot
    """
    model, options, kind = job.model, job.options, kind_of(output, kind)
    chosen = frozenset(matching(model, globs)) if globs else None
    if kind in TEST_FOLDER_KINDS and job.only and not chosen:
        chosen = frozenset(job.only)
    if driver.settings and not by_engine:
        raise UsageError("--engine-option is a setting of the real engine, so it needs --engine.")
    if by_engine:
        report = _export_from_engine(output, job, ExportChoice(kind, pack, chosen), driver)
    elif kind in GRAPH_KINDS:
        inputs = job.feed.values if options.gives_inputs else {}
        report = export(output, model, inputs.items(), kind=kind, origins=job.feed.origins if inputs else None)
    elif kind not in TEST_FOLDER_KINDS and chosen and all(is_constant(job, index) for index in chosen):
        origins = job.feed.origins if options.sources else None
        report = export(output, model, (), kind=kind, pack=pack, origins=origins, chosen=chosen)
    else:
        report = _export_runs(output, job, ExportChoice(kind, pack, chosen), executor)
    show(report, as_json)
    if any("error" in run for run in report.data.get("runs", ())):
        sys.exit(2)


def _export_runs(output: Path, job: Job, choice: ExportChoice, executor: Executor | None) -> Report:
    if (job.options.gives_inputs or job.options.runs) and len(job.sequence) > 1:
        if first := next((run.job for run in job.runs() if run.job), None):
            tell_assumptions(first)
        return export_sequence(output, job, choice, executor)
    tell_assumptions(job)
    return export_run(output, job, choice)


def _export_from_engine(output: Path, job: Job, choice: ExportChoice, driver: DriverOptions) -> Report:
    from inspector.compare.engine_tensors import EngineTensors
    from inspector.references.engine_reference import EngineReference

    if job.precision:
        raise UsageError("--precision is opscope's simulation. With --engine, give the engine's own: -E precision=...")
    if choice.kind in GRAPH_KINDS:
        raise UsageError("A graph is exported without a run, so --engine does not go with it.")
    with closing(EngineTensors(EngineReference(job, driver))) as source:
        report = _export_runs(output, job, replace(choice, source=source), None)
    notes = [*source.notes, *report.data["notes"]]
    return Report([*report.blocks, *(Line(note, "note") for note in source.notes)], report.data | {"notes": notes})
