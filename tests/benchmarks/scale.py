"""How time and memory grow from 3,000 ops to 30,000."""

import statistics

from inspector.compare.diff import compare
from inspector.debugger.core import Debugger
from inspector.debugger.views.listing import Listing
from inspector.debugger.views.search import SearchIndex
from inspector.job import Job
from samples import FOLDER as SAMPLES
from tests.benchmarks.measure import Figure, peak_bytes
from tests.benchmarks.models import chain


def _open(path):
    return lambda: Listing(Debugger(Job.open(path))).widths()


def _plan(path):
    return Debugger(Job.open(path)).ensure_analysis


def _run(path):
    return Debugger(Job.open(path)).resume


def _search(path):
    index = SearchIndex(Debugger(Job.open(path)))
    return lambda: [index.search(text) for text in ("softmax", "*9", "absent") * 10]


def _diff(path):
    job = Job.open(path)
    return lambda: compare(job, path).report(24).text()


TASKS = {"Open": _open, "Plan": _plan, "Run": _run, "Search": _search, "Diff": _diff}


def growth(bench):
    for name, task in TASKS.items():
        # The small model is measured before and after the large, and more often, since it is soon over.
        sizes = (3000, 30000, 3000, 30000, 3000)
        costs = [bench.in_new_process(_cost, bench, task, chain(bench, ops)) for ops in sizes]
        for place, (measure, unit) in enumerate((("time", "s"), ("memory", "B"))):
            large, small = (statistics.median(each[place] for each in part) for part in (costs[1::2], costs[::2]))
            yield Figure(f"{name} 30,000 ops: {measure}", "3,000 ops", large, small, 12, unit)


def _cost(bench, task, path):
    """Start-up would hide the growth, so it is left out: a small model has been through the same code before."""
    task(SAMPLES / "shapes.mnn")()
    before = peak_bytes()
    return bench.seconds(task(path)), peak_bytes() - before
