"""Timing a model in its real engine on this machine."""

import platform
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from inspector.analysis.times import NodeTime, Profile, show_seconds
from inspector.job import Job
from inspector.profile.attribution import mnn, onnxruntime
from inspector.profile.readers.onnxruntime import traced_runs
from inspector.references.base import Producer
from inspector.references.driver_process import DriverOptions
from inspector.references.engine_reference import EngineProcess, engine_for
from runtime.errors import FileError, UsageError
from runtime.load import load
from runtime.model import Model
from runtime.plan.plan import Plan
from runtime.record import Tick
from runtime.text import plural

FEWEST_REPEATS, MOST_REPEATS, SECONDS = 5, 50, 4
_TICK = 1 / 64 if platform.system() == "Windows" else 1e-3  # seconds, of the clock for CPU time
_BUSY = 0.8  # Runs that got less than this share of a CPU had to wait for it.

_CANNOT_TIME = {
    "tflite": "LiteRT's Python package reports no time for each op, so {0} cannot be timed here. On the device, run "
    "`benchmark_model --graph={0} --enable_op_profiling=true > times.txt`, and then `opscope profile {0} times.txt`.",
    "ms": "opscope has no driver for MindSpore Lite, so {0} cannot be timed here. On the device, `benchmark "
    "--modelFile={0} --timeProfiling=true` prints the time of each op. `opscope plan {0} --memory` lists their FLOPs.",
    "mge": "opscope has no driver for MegEngine, so {0} cannot be timed here. On the device, `load_and_run {0} "
    "--profile times.json` records the time of each op. `opscope plan {0} --memory` lists their FLOPs.",
}


def measure(
    job: Job, plan: Callable[[], Plan], options: DriverOptions, repeats: int | None = None, tick: Tick = lambda: None
) -> Profile:
    """Time the model.

    Other programs can only add to a time, so the least time over the repeats is taken, for each node and for the plain
    run.
    """
    model = job.model
    if model.format in _CANNOT_TIME:
        raise UsageError(_CANNOT_TIME[model.format].format(model.path.name))
    if job.only or job.precision:
        raise UsageError(
            "The engine runs the whole model with its own arithmetic, so it cannot be timed with --only or "
            "--precision. `opscope cut` writes a part of a model, and -E gives the engine a setting."
        )
    limits = {"fewest": repeats or FEWEST_REPEATS, "most": repeats or MOST_REPEATS, "seconds": SECONDS}
    with EngineProcess(engine_for(model), options, tick) as engine:
        engine.open(model)
        result = engine.call("profile", inputs=str(engine.write_inputs(engine.named(job.feed.values))), **limits)
        commands = plan() if model.format == "mnn" else None
        nodes, notes = _mnn_times(model, commands, result) if commands else _onnxruntime_times(model, result)
    about, (walls, cpus) = result["driver"], zip(*result["plain"], strict=True)
    producer = Producer(about["name"], about["version"], about["backend"], about["settings"])
    setup = f"{producer.setup}, {platform.system()} {platform.machine()}"
    plain, about_load = _plain_run(walls, cpus, producer)
    notes = [*about["notes"], *notes, *about_load]
    if len(job.sequence) > 1:
        notes.append(f"Of the {len(job.sequence):,} runs, only {job.sequence.name(job.feed.number)} was timed.")
    method = f"the least of {plural(len(walls), 'run')}"
    return Profile(producer.name, nodes, method, "", setup, plain, notes, commands)


def _mnn_times(model: Model, plan: Plan, result: Mapping[str, Any]) -> tuple[list[NodeTime], list[str]]:
    name, backend = model.path.name, result["driver"]["backend"]
    if "timed" not in result:
        raise UsageError(
            f"MNN runs {name} through its Module API, as it must if there are subgraphs or shapes that depend on "
            "data. From Python that API reports no time for each op. `opscope cut` writes a part without such ops, "
            "which can be timed, and `opscope profile` also takes the ONNX file that the model was converted from."
        )
    if backend != "cpu":
        raise UsageError(
            f"The {backend} back end only queues each command, and Python cannot wait for one to finish. Run "
            f"MNN's timeProfile.out with that back end, save what it prints, and run `opscope profile {name} FILE`."
        )
    least = map(min, zip(*result["timed"], strict=True))
    nodes = [NodeTime(name, kind, seconds) for (name, kind), seconds in zip(result["commands"], least, strict=True)]
    return mnn.attribute(model, plan, nodes)


def _onnxruntime_times(model: Model, result: Mapping[str, Any]) -> tuple[list[NodeTime], list[str]]:
    runs, times = traced_runs(Path(result["profile"]).read_text(encoding="utf-8")), defaultdict(list)
    for run in runs.nodes[1:] or runs.nodes:
        for key, seconds in run.items():
            times[key].append(seconds)
    notes, optimised = runs.notes, None
    try:
        optimised = load(Path(result["graph"])) if result["graph"] else None
    except FileError as error:
        notes.append(f"Nodes are attributed by their names alone, since the optimised graph is unreadable. {error}")
    return onnxruntime.attribute(model, {key: min(each) for key, each in times.items()}, optimised), notes


def _plain_run(walls: Sequence[float], cpus: Sequence[float], producer: Producer) -> tuple[float, list[str]]:
    """On a busy machine a node sometimes runs undisturbed, but a whole run never does. CPU time omits the waits."""
    if producer.backend != "cpu" or sum(walls) < 50 * _TICK or (share := sum(cpus) / sum(walls)) >= _BUSY:
        return min(walls), []
    note = f"This machine is busy: the plain runs had a CPU for only {share:.0%} of their time."
    if producer.settings["threads"] != "1" or not 5 * _TICK <= min(cpus) < min(walls):
        return min(walls), [note]
    return min(cpus), [f"{note} So a plain run is given in CPU time; by the clock it took {show_seconds(min(walls))}."]
