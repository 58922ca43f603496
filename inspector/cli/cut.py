"""opscope cut: write a part of a model as a model of its own."""

from pathlib import Path

import click

from inspector.cli.options import FILE, json_option, show, takes_job, tell_assumptions
from inspector.cut.case import values_in_run
from inspector.cut.folder import check_target, write_cut
from inspector.cut.parts import Cutter
from inspector.job import Job
from runtime.errors import UsageError


@click.command()
@click.option("--from", "starts", multiple=True, metavar="TENSOR", help="Where it starts. [default: the inputs]")
@click.option("--to", "ends", multiple=True, metavar="TENSOR", help="Where it ends. [default: the outputs]")
@click.option("--module", "--op", "modules", multiple=True, metavar="NAME", help="A module, op or glob to cut out.")
@click.option("-o", "--output", type=FILE, required=True, metavar="FOLDER", help="A new folder, or an earlier cut.")
@click.option("--anonymous", is_flag=True, help="Replace the names of ops and tensors. The weights stay.")
@json_option
@takes_job
def cut(
    job: Job,
    starts: tuple[str, ...],
    ends: tuple[str, ...],
    modules: tuple[str, ...],
    output: Path,
    anonymous: bool,
    as_json: bool,
) -> None:
    """Write a part of a .mnn, .onnx or .tflite model as a model of its own.

    The folder gets model.<ext>, inputs.npz with what the part was given in the full run, and expected.npz with its
    results. --from and --to can be repeated, and a module there stands for its results.

    \b
    Examples:
      opscope cut net.mnn -i cat.jpg --from pool1 --to relu3 -o case
      opscope cut llm.onnx --prompt Hello --module layers.17.self_attn -o case
    """
    model = job.model
    if bool(modules) == bool(starts or ends or job.only):
        raise UsageError("Say what to cut out, either with --from and --to, or with --module.")
    check_target(job, output)
    cutter = Cutter(model)
    if modules:
        part = cutter.around({op.index for name in modules for op in model.find_ops(name)})
    else:
        sources, results = ([each for name in names for each in model.find_tensors(name)] for names in (starts, ends))
        part = cutter.between(sources, results or job.only or cutter.outputs_after(sources))
    tell_assumptions(job)
    show(write_cut(job, part, values_in_run(job, part.inputs), output, anonymous=anonymous), as_json)
