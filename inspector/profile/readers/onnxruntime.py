"""The JSON of onnxruntime's profiler: a list of events, each with its start and duration in microseconds."""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any

from inspector.analysis.times import Profile
from inspector.profile.attribution.onnxruntime import NodeKey, attribute
from runtime.model import Model
from runtime.text import plural

_KERNEL = "_kernel_time"
_HAVE_SUBGRAPHS = ("If", "Loop", "Scan", "BeamSearch", "GreedySearch", "Sampling", "WhisperBeamSearch")
_MAX_NESTING = 64
_QUEUES_WORK = ("CUDA", "ROCM", "Dml", "WebGpu", "Js")


@dataclass(frozen=True, slots=True)
class TraceEvent:
    name: str
    start: float
    end: float
    thread: str
    type: str
    number: int | None
    provider: str


@dataclass(frozen=True, slots=True)
class TracedRuns:
    nodes: Sequence[dict[NodeKey, float]]  # for each run, the seconds of each node
    whole: Sequence[float]  # the seconds of each run
    providers: Sequence[str]

    @property
    def notes(self) -> list[str]:
        return [
            f"The {name} provider may only queue a node's work, so its time can show up at a later node that waits."
            for name in self.providers
            if name in _QUEUES_WORK
        ]


def recognises(text: str) -> bool:
    return '"dur"' in text


def read(text: str, model: Model, optimised: Model | None, file: str) -> Profile:
    """An app's runs may differ in their inputs, so a node's time is its mean."""
    runs = traced_runs(text)
    skipped = int(len(runs.nodes) > 1)
    sums: dict[NodeKey, float] = defaultdict(float)
    for run in (counted := runs.nodes[skipped:]):
        for key, seconds in run.items():
            sums[key] += seconds
    nodes = attribute(model, {key: seconds / len(counted) for key, seconds in sums.items()}, optimised)
    method = f"the mean of {plural(len(counted), 'run')} after the first" if skipped else "from a single run"
    notes = ["The profile holds only the first run, which is slower than the ones after it."] * (not skipped)
    if optimised is None and any(node.op is None for node in nodes):
        notes.append(
            "To attribute the nodes that onnxruntime made up, save its graph on the same device with "
            "optimized_model_filepath, and give that file as --optimized."
        )
    setup = f"(providers: {', '.join(runs.providers)})" if runs.providers else ""
    return Profile("onnxruntime", nodes, method, file, setup, fmean(runs.whole[skipped:]), [*notes, *runs.notes])


def traced_runs(text: str) -> TracedRuns:
    document = json.loads(text)
    records = document.get("traceEvents") if isinstance(document, dict) else document
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise ValueError("it is not a list of events, as onnxruntime's profiler writes")
    runs = sorted((_event(each) for each in records if each.get("name") == "model_run"), key=lambda run: run.start)
    kernels = [_event(each) for each in records if str(each.get("name")).endswith(_KERNEL)]
    if not runs or not kernels:
        raise ValueError("it holds no finished run. Run the model before you call end_profiling")
    if any(earlier.end > later.start for earlier, later in pairwise(runs)):
        raise ValueError("its runs overlap in time. Profile one run at a time")
    starts, events_of = [run.start for run in runs], [list[TraceEvent]() for _ in runs]
    for event in kernels:  # The profiler stops at a million events, so the last run may have no end.
        if (at := bisect_right(starts, event.start) - 1) >= 0 and event.start <= runs[at].end:
            events_of[at].append(event)
    if not all(events_of):
        raise ValueError("one of its runs has no nodes")
    providers = sorted({event.provider.removesuffix("ExecutionProvider") for event in kernels} - {""})
    return TracedRuns([*map(_own_times, events_of)], [(run.end - run.start) / 1e6 for run in runs], providers)


def _event(record: dict[str, Any]) -> TraceEvent:
    name, start, duration, arguments = record["name"], record.get("ts"), record.get("dur"), record.get("args", {})
    for key, figure in (("ts", start), ("dur", duration)):
        if not isinstance(figure, int | float) or not 0 <= figure < 1 << 63:
            raise ValueError(f"the event {name[:80]!r} has {str(figure)[:40]!r} as its {key!r}, which is not a time")
    if not isinstance(arguments, dict) or (name.endswith(_KERNEL) and not arguments.get("op_name")):
        raise ValueError(f"the event {name[:80]!r} has no 'op_name' in its 'args'")
    kind, number, provider = (str(arguments.get(key, "")) for key in ("op_name", "node_index", "provider"))
    index, end = int(number) if number.isdecimal() else None, record["ts"] + record["dur"]
    return TraceEvent(name.removesuffix(_KERNEL), record["ts"], end, str(record.get("tid")), kind, index, provider)


def _own_times(events: Sequence[TraceEvent]) -> dict[NodeKey, float]:
    """The event of a Loop spans those of its body, whose times are taken out of it."""
    microseconds: dict[NodeKey, float] = defaultdict(float)
    enclosing: dict[str, list[tuple[NodeKey, float]]] = defaultdict(list)
    for event in sorted(events, key=lambda event: (event.start, -event.end)):
        stack = enclosing[event.thread]
        while stack and event.start >= stack[-1][1]:
            stack.pop()
        key = NodeKey(event.name, event.type, event.number, stack[-1][0] if stack else None)
        microseconds[key] += event.end - event.start
        if key.parent:
            microseconds[key.parent] -= event.end - event.start
        if event.type in _HAVE_SUBGRAPHS:
            stack.append((key, event.end))
            if len(stack) > _MAX_NESTING:
                raise ValueError(f"its subgraphs are nested more than {_MAX_NESTING} deep")
    return {key: max(time, 0) / 1e6 for key, time in microseconds.items()}
