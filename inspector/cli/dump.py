"""opscope dump: run a model and export its tensors."""

import sys
from concurrent.futures import Executor
from pathlib import Path

import click

from inspector.cli.options import FILE, jobs_option, json_option, show, takes_job, tell_assumptions
from inspector.export.kinds import GRAPH_KINDS, KINDS, TEST_FOLDER_KINDS, export, kind_of, matching
from inspector.export.run_export import ExportChoice, export_run, export_sequence, is_constant
from inspector.job import Job

_KINDS = "\b\nKinds:\n" + "\n".join(f"  {name:<12} {description}" for name, description in KINDS.items())


@click.command(epilog=_KINDS)
@click.option("-o", "--output", type=FILE, required=True, metavar="PATH", help="Its extension chooses the kind.")
@click.option("--tensors", "globs", multiple=True, metavar="GLOB", help="Just these tensors, weights or modules.")
@click.option("--as", "kind", type=click.Choice(list(KINDS), case_sensitive=False), metavar="KIND", help="See below.")
@click.option("--pack", type=click.Choice([4, 8, 16]), default=4, help="Channels in a block, for --as packed.")
@json_option
@jobs_option
@takes_job
def dump(
    job: Job,
    output: Path,
    globs: tuple[str, ...],
    kind: str | None,
    pack: int,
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
      opscope dump net.mnn -o graph.dot
    """
    model, options, kind = job.model, job.options, kind_of(output, kind)
    chosen = frozenset(matching(model, globs)) if globs else None
    if kind in TEST_FOLDER_KINDS and job.only and not chosen:
        chosen = frozenset(job.only)
    if kind in GRAPH_KINDS:
        inputs = job.feed.values if options.gives_inputs else {}
        report = export(output, model, inputs.items(), kind=kind, origins=job.feed.origins if inputs else None)
    elif kind not in TEST_FOLDER_KINDS and chosen and all(is_constant(job, index) for index in chosen):
        origins = job.feed.origins if options.sources else None
        report = export(output, model, (), kind=kind, pack=pack, origins=origins, chosen=chosen)
    elif (options.gives_inputs or options.runs) and len(job.sequence) > 1:
        if first := next((run.job for run in job.runs() if run.job), None):
            tell_assumptions(first)
        report = export_sequence(output, job, ExportChoice(kind, pack, chosen), executor)
    else:
        tell_assumptions(job)
        report = export_run(output, job, ExportChoice(kind, pack, chosen))
    show(report, as_json)
    if any("error" in run for run in report.data.get("runs", ())):
        sys.exit(2)
