import click

from inspector.analysis.memory import memory_report
from inspector.analysis.moves import moves_report
from inspector.analysis.plan import plan_report, raster_report
from inspector.cli.options import json_option, show, takes_job, tell
from inspector.job import Job
from runtime.errors import UsageError
from runtime.plan.counts import Counts
from runtime.plan.plan import Plan
from runtime.planning import make_plan


@click.command()
@click.option(
    "--pack",
    type=click.Choice([4, 8, 16]),
    default=4,
    show_default=True,
    help="Channels in an NC4HW4 block: 4 for NEON and SSE, 8 for ARM fp16 and AVX2, 16 for AVX-512.",
)
@click.option("--threads", type=click.IntRange(1, 1024), default=1, show_default=True, metavar="N", help="CPU threads.")
@click.option("--moves", is_flag=True, help="Rank the rasters and conversions by bytes, with their reasons.")
@click.option("--memory", is_flag=True, help="Chart the live bytes, with the peak, FLOPs and weights.")
@click.option("--raster", metavar="OP", help="Show the regions and path of this op's raster: a name, or '#12'.")
@json_option
@takes_job
def plan(job: Job, pack: int, threads: int, moves: bool, memory: bool, raster: str | None, as_json: bool) -> None:
    """List the commands, rasters and use counts of a run.

    For .mnn this is MNN's own plan. Other formats get a command for each op, with regions where it only moves data.

    \b
    Examples:
      opscope plan net.mnn --moves             why Raster takes the time
      opscope plan net.mnn --raster '#12'      one of them, region by region
      opscope plan net.mnn --memory --pack 8   the peak, with blocks of 8 channels
    """
    if moves + memory + (raster is not None) > 1:
        raise UsageError("Choose one of --moves, --memory and --raster.")
    model, values = job.model, job.shapes()
    made = make_plan(model, values, pack=pack, threads=threads, only=job.only)
    if raster is not None:
        report = raster_report(model, made, _raster_position(job, made, raster))
    elif memory:
        report = memory_report(model, made, values)
    elif moves:
        report = moves_report(model, made)
    else:
        report = plan_report(model, made, values)
    tell(*model.notes, *job.feed.notes, *_gaps(job, made))
    show(report, as_json)


def _raster_position(job: Job, made: Plan, name: str) -> int:
    for position, command in enumerate(made.commands):
        if command.raster and name and command.name == name:  # as copied from the engine's profile
            return position
    op = job.model.find_op(name)
    found = Counts(made).raster_of(op.index)
    if found is None:
        raise UsageError(f"Op {op.title} has no raster. `--moves` lists the model's rasters.")
    return found


def _gaps(job: Job, made: Plan) -> list[str]:
    """Why some shapes are missing, if they are."""
    lacking = (each.op for each in made.commands if any(made.tensors[i].shape is None for i in each.outputs))
    if (first := next(lacking, None)) is None:
        return []
    model = job.model
    where = "did not run" if model.graph_of[first] == model.entry else "is in a subgraph that this run leaves out"
    cause = job.inference.errors.get(first, f"Op {model.ops[first].title} {where}.")
    return [f"{cause} Tensors without a shape count as empty."]
