"""opscope dump: run a model and export its tensors."""

from collections.abc import Iterator
from pathlib import Path

import click

from inspector.cli.options import FILE, json_option, show, takes_job, tell_assumptions
from inspector.export.kinds import GRAPH_KINDS, KINDS, export, kind_of, matching
from inspector.job import Job
from runtime.value import Value

_KINDS = "\b\nKinds:\n" + "\n".join(f"  {name:<12} {description}" for name, description in KINDS.items())


@click.command(epilog=_KINDS)
@click.option("-o", "--output", type=FILE, required=True, metavar="PATH", help="Its ending chooses the kind.")
@click.option("--tensors", "globs", multiple=True, metavar="GLOB", help="Just these tensors, weights or modules.")
@click.option("--as", "kind", type=click.Choice(list(KINDS), case_sensitive=False), metavar="KIND", help="See below.")
@click.option("--pack", type=click.Choice([4, 8, 16]), default=4, help="Channels in a block, for --as packed.")
@json_option
@takes_job
def dump(job: Job, output: Path, globs: tuple[str, ...], kind: str | None, pack: int, as_json: bool) -> None:
    """Run a model and export its tensors.

    Without --tensors, these are the inputs and everything that an op computes.

    \b
    Examples:
      opscope dump net.mnn -i cat.jpg -o all.npz
      opscope dump net.mnn -i cat.jpg -o maps --as png --tensors 'stage2/*'
      opscope dump net.mnn -i cat.jpg -o test --as mnn
      opscope dump net.mnn -o graph.dot
    """
    model, kind = job.model, kind_of(output, kind)
    chosen = matching(model, globs) if globs else None
    if kind in GRAPH_KINDS:
        inputs = job.feed.values if job.options.sources or job.options.shapes else {}
        report = export(output, model, inputs.items(), kind=kind, origins=job.feed.origins if inputs else None)
    elif kind != "mnn" and chosen and all(_is_constant(job, index) for index in chosen):
        origins = job.feed.origins if job.options.sources else None
        report = export(output, model, (), kind=kind, pack=pack, origins=origins, chosen=chosen)
    else:
        tell_assumptions(job)
        chosen = set(job.only) if kind == "mnn" and job.only and not chosen else chosen
        run, origins = _computed(job, chosen), job.feed.origins
        report = export(
            output, model, run, kind=kind, pack=pack, origins=origins, precision=job.precision, chosen=chosen
        )
    show(report, as_json)


def _is_constant(job: Job, index: int) -> bool:
    tensor = job.model.tensors[index]
    return tensor.data is not None and not tensor.variable and index not in job.model.inputs


def _computed(job: Job, chosen: set[int] | None) -> Iterator[tuple[int, Value]]:
    """The run ends once the chosen tensors are final, so that an op which fails later does not matter."""
    model, stepper = job.model, job.stepper()
    yield from stepper.inputs.items()
    once = {index for op in model.ops_of(model.entry) for index in op.writes if not model.tensors[index].variable}
    awaited = {index for index in chosen or () if not _is_constant(job, index)} - set(stepper.inputs)
    if chosen is None or awaited:
        for step in stepper.steps():
            yield from step.written.items()
            awaited.difference_update(once.intersection(step.written))
            if chosen is not None and not awaited:
                return
