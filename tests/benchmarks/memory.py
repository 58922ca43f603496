"""Models and runs that are larger than the memory they are given."""

import statistics

import numpy as np

from inspector.debugger.core import Debugger
from inspector.debugger.views.listing import Listing
from inspector.inputs.feed import InputOptions
from inspector.job import Job
from runtime.execute import run
from runtime.record import DEFAULT_MEMORY
from tests.benchmarks.measure import Figure, peak_bytes
from tests.benchmarks.models import model


def opening(bench):
    for title, name, weights in ((".mnn", "heavy.mnn", "heavy.mnn"), (".onnx", "heavy.onnx", "heavy.data")):
        peak = bench.in_new_process(_open, model(name))
        size = model(weights).stat().st_size
        yield Figure(f"Open 1 GB of weights, {title}: peak memory", "the file's size", peak, size, 0.15, "B")


def four_bit(bench):
    path = model("four_bit.mnn")
    allowed = 2 * path.stat().st_size + DEFAULT_MEMORY
    peak = bench.in_new_process(_run, path)
    return [Figure("Run 1 GB of 4-bit weights: peak memory", "twice the file, plus the budget", peak, allowed, 1, "B")]


def stepping_back(bench):
    back, forward = bench.in_new_process(_step_back, bench, model("mobilenet.mnn"))
    what = "Step back, MobileNetV2 at batch 8, a quarter kept"
    yield Figure(f"{what}: median", "the whole forward run", statistics.median(back), forward, 0.1)
    yield Figure(f"{what}: mean", "the whole forward run", statistics.mean(back), forward, 0.1)


def _open(path):
    """All that the screen does before a key is pressed, with its imports."""
    import inspector.app  # noqa: F401

    debugger = Debugger(Job.open(path))
    Listing(debugger).widths()
    assert not debugger.analysis.errors
    return peak_bytes()


def _run(path):
    debugger = Debugger(Job.open(path))
    assert debugger.resume().reason == "finished"
    assert np.isfinite(debugger.read(debugger.model.outputs[0]).array).all()
    return peak_bytes()


def _step_back(bench, path):
    """Each step also reads what the op before it wrote: the position alone moves without computing anything."""
    job = Job.open(path, InputOptions(shapes=("8x3x224x224",)))
    total = sum(
        value.nbytes for index, value in run(job.model, job.feed.values).items() if index not in job.model.inputs
    )
    (forward,) = bench.median_times(lambda: Debugger(job, total // 4).resume(), rounds=1)
    debugger = Debugger(job, total // 4)
    debugger.resume()

    def back():
        debugger.next(-1)
        debugger.history.state(debugger.time)

    return [bench.seconds(back) for _ in range(debugger.time)], forward
