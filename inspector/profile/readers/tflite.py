"""What TFLite's benchmark_model prints with --enable_op_profiling=true, as text or as CSV.

There is a "Run Order" table for the initialisation, one for each subgraph that ran, and one for the inside of a
delegate. Only the subgraphs' tables add up to a run.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import networkx as nx

from inspector.analysis.times import NodeTime, Profile
from inspector.profile.attribution.regions import FusedRegions
from inspector.profile.readers.logs import expect_whole, stated
from runtime.model import Model

DELEGATED = "Delegate/"  # a step of a delegate's own graph, whose number has nothing to do with the file

_RUN_ORDER = re.compile(r"===\s?Run\sOrder\s?===", re.IGNORECASE)
_REGULAR_RUNS = "Operator-wise Profiling Info for Regular Benchmark Runs"
_SUBGRAPH = re.compile(r"Primary graph|Subgraph \(index: (\d+)[,)].*profile:")
_TIMINGS = re.compile(r"Timings \(microseconds\): count=(\d+) .*?(?:avg=([\d.e+]+)|curr=(\d+)(?:\(all same\))?$)")
_GAP, _NUMBER = r"[\s,;]{1,64}", r"\d+(?:\.\d+)?(?:[eE][+-]?\d+)?"
# The type and the name can hold commas, which the CSV does not quote. So a row is found by its two percentages.
_ROW = re.compile(
    rf"(?P<type>.{{1,200}}?){_GAP}(?:{_NUMBER}{_GAP}){{1,2}}(?P<mean>{_NUMBER}){_GAP}(?P<share>{_NUMBER}) ?%{_GAP}"
    rf"{_NUMBER} ?%{_GAP}-?{_NUMBER}{_GAP}(?P<calls>\d+){_GAP}(?P<name>.+)"
)
_NODE = re.compile(r"\[(.*)\](?::(\d+))?")  # its results, and in newer versions its number
_SETTINGS = {
    "model": r"Graph: \[(?:.*[/\\])?+(.+)\]",
    "threads": r"(?:#threads used for CPU inference|Num threads): \[(\d+)\]",
    "delegate": r"Created TensorFlow Lite (?:delegate for )?(\w+)",
}
_WHOLE_RUN = {"whole": r"Inference timings in us: .*Inference \(avg\): (\d[\d.e+]*)"}


@dataclass(slots=True)
class RunOrder:
    """The table of one subgraph."""

    rows: list[re.Match[str]] = field(default_factory=list)
    runs: int = 0  # the runs of the model in which the subgraph ran; 0 if the log does not say
    seconds: float = 0  # in one of them

    def times(self, all_runs: int) -> Iterator[NodeTime]:
        """A row's mean is of one call, and its count of calls is rounded down. So its share is more exact."""
        expect_whole(sum(float(row["share"]) for row in self.rows))
        for row in self.rows:
            if self.runs:
                seconds = float(row["share"]) / 100 * self.seconds * self.runs / all_runs
            else:
                seconds = float(row["mean"]) / 1000 * max(int(row["calls"]), 1)
            yield NodeTime(row["name"], row["type"], seconds)


def recognises(text: str) -> bool:
    return bool(_RUN_ORDER.search(text))


def read(lines: Sequence[str], model: Model, file: str) -> Profile:
    tables = _tables(lines)
    if unknown := [graph for graph in tables if graph >= len(model.graphs)]:
        raise ValueError(f"it times subgraph {unknown[0]}, which {model.path.name} does not have")
    runs = max(table.runs for table in tables.values())
    nodes = _own_times(model, {at: _attributed(model, at, [*table.times(runs)]) for at, table in tables.items()})
    notes = []
    if any(node.op is None and (node.covers or node.name.startswith(DELEGATED)) for node in nodes):
        notes.append(
            "A delegate runs many ops as one, and does not say which op took which time. To time each op on TFLite's "
            "own kernels, which are slower, run the tool with --use_xnnpack=false and no other delegate."
        )
    settings = ", ".join(f"{key}={value}" for key, value in stated(lines, _SETTINGS))
    whole = next((float(value) / 1e6 for _, value in stated(lines, _WHOLE_RUN)), None)
    method = f"the mean of {runs:,} runs" if runs > 1 else "the mean over the tool's runs"
    return Profile("TFLite", nodes, method, file, settings and f"({settings})", whole, notes)


def _tables(lines: Sequence[str]) -> dict[int, RunOrder]:
    starts = [at for at, line in enumerate(lines) if _REGULAR_RUNS in line]
    if len(starts) > 1:
        raise ValueError(f"it holds {len(starts)} profiles. Keep only one")
    if not starts and any("Benchmark Initialization" in line for line in lines):
        raise ValueError(f"it ends before {_REGULAR_RUNS!r}")
    tables: dict[int, RunOrder] = {}
    graph, in_table, first = 0, False, starts[0] if starts else 0
    for number, raw in enumerate(lines[first:], first + 1):
        line = raw.replace('"', "").strip(",; \t")  # A spreadsheet quotes cells, and pads short rows.
        if line.startswith("Delegate internal"):
            break
        if _RUN_ORDER.search(line):
            if graph in tables:
                raise ValueError(f"line {number} begins a second table for the same graph. Keep only one profile")
            tables[graph], in_table = RunOrder(), True
        elif line.startswith("==="):
            in_table = False
        elif found := _SUBGRAPH.match(line):
            graph = int(found[1] or 0)
        elif (found := _TIMINGS.search(line)) and graph in tables:
            tables[graph].runs, tables[graph].seconds = int(found[1]), float(found[2] or found[3]) / 1e6
        elif in_table and (row := _ROW.fullmatch(line)):
            tables[graph].rows.append(row)
        elif in_table and re.search(r"\d ?%", line):
            raise ValueError(f"line {number} is not a row of the profile: {line[:100]!r}")
    if not (tables := {graph: table for graph, table in tables.items() if table.rows}):
        raise ValueError("its 'Run Order' table has no rows")
    return tables


def _attributed(model: Model, graph: int, nodes: Sequence[NodeTime]) -> list[NodeTime]:
    """A node is named after its results. A delegate's node is numbered after the file's ops."""
    ops = list(model.ops_of(graph))
    written = {model.tensors[tensor].name: tensor for op in ops for tensor in op.writes}
    found, results = list(nodes), dict[int, list[int]]()
    for place, node in enumerate(nodes):
        if not (parts := _NODE.fullmatch(node.name)):
            continue
        names = [name.strip() for name in parts[1].split(",")]
        if parts[2] and int(parts[2]) < len(ops):
            op = ops[int(parts[2])]
            own = ",".join(model.tensors[tensor].name for tensor in op.writes)
            if [name.strip() for name in own.split(",")] == names or not own:
                found[place] = replace(node, op=op.index, covers=(op.index,))
        elif all(name in written for name in names):
            results[place] = [written[name] for name in names]
    kept = {tensor for tensors in results.values() for tensor in tensors}
    regions = FusedRegions(model, kept, {node.op for node in found})
    for place, tensors in results.items():
        region = regions.ending_in(tensors)
        last = model.ops[region[-1]] if region else None  # Without a number, an op's node is known by its type.
        alone = last and (len(region) == 1 or last.type == nodes[place].type)
        found[place] = replace(found[place], op=region[-1] if alone else None, covers=region[-1:] if alone else region)
    return found


def _own_times(model: Model, by_graph: dict[int, list[NodeTime]]) -> list[NodeTime]:
    """The time of a WHILE includes its subgraphs', which is taken out of it.

    If several nodes enter one subgraph, its time cannot be divided among them. It stays with them, as measured.
    """
    callers: dict[int, list[tuple[int, int]]] = {}
    for graph, nodes in by_graph.items():
        for place, node in enumerate(nodes):
            for entered in {entered for op in node.covers for entered in model.ops[op].subgraphs}:
                callers.setdefault(entered, []).append((graph, place))
    top = model.entry if model.entry in by_graph else min(by_graph)
    calls: nx.DiGraph[int] = nx.DiGraph()
    calls.add_node(top)
    calls.add_edges_from((each[0][0], graph) for graph, each in callers.items() if len(each) == 1 and graph in by_graph)
    own = {top: list(by_graph[top])}
    for graph, entered in nx.bfs_edges(calls, top):
        place, own[entered] = callers[entered][0][1], list(by_graph[entered])
        caller, inside = own[graph][place], sum(node.seconds for node in by_graph[entered])
        own[graph][place] = replace(caller, seconds=max(caller.seconds - inside, 0))
    return [node for nodes in own.values() for node in nodes]
