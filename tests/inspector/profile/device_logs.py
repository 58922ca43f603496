"""Profiles with made-up times, laid out as the engines' tools print them."""

import json


def time_profile(rows):
    """MNN's timeProfile.out, from (name, type, milliseconds)."""
    total = sum(row[2] for row in rows)
    table = [("Node Name", "Op Type", "Avg(ms)", "%", "Flops Rate")]
    table += [(name, kind, f"{ms:f}", f"{100 * ms / total:f}", "1.000000") for name, kind, ms in sorted(rows)]
    widths = [max(map(len, column)) + 1 for column in zip(*table, strict=True)]
    lines = ["".join(f"{cell:{width}}\t" for cell, width in zip(row, widths, strict=True)) for row in table]
    before = ["Use extra forward type: 0", "inputDims: ", "Set ThreadNumber = 4", "Open Model /data/shapes.mnn"]
    after = ["Print <=20 slowest Op for Convolution, larger than 3.00", "stem -  1.500000 GFlops, 9.00 rate", ""]
    after += ["Sort by time cost !", "Node Type \tAvg(ms) \t% \tCalled times \tFlops Rate \t"]
    after += [
        "Raster \t9.000000 \t50.000000 \t7.000000 \t1.000000 \t",
        f"total time : {total:f} ms, total mflops : 1.0",
    ]
    return "\n".join([*before, "Sort by node name !", *lines, *after, ""])


def run_order(rows, *, csv=False, start=False, runs=50, prefix=""):
    """One graph's tables in TFLite's benchmark_model, from (type, milliseconds a call, calls a run, name)."""
    total, so_far = sum(ms * calls for _, ms, calls, _ in rows), 0
    titles = ["node type", *["start"] * start, "first", "avg_ms", "%", "cdf%", "mem KB", "times called", "name"]
    lines = [", ".join(titles) if csv else "".join(f"\t{f'[{title}]':>10}" for title in titles)]
    for kind, ms, calls, name in rows:
        share, form = 100 * ms * calls / total, "g" if csv else ".3f"
        so_far += share
        figures = [
            *[f"{0:{form}}"] * start,
            f"{2 * ms:{form}}",
            f"{ms:{form}}",
            f"{share:{form}}%",
            f"{so_far:{form}}%",
        ]
        cells = [kind, *figures, f"{0:{form}}", str(int(calls)), name]
        lines.append(", ".join(cells) if csv else "".join(f"\t{cell:>10}" for cell in cells[:-1]) + f"\t{name}")
    rule = "=" * 30
    timings = f"{prefix}Timings (microseconds): count={runs} first=9 curr=9 min=1 max=99 avg={total * 1000:g} std=1"
    by_type = [f"{rule} Summary by node type {rule}", "\tCONV_2D\t1\t5.000\t100.000%\t100.000%\t0.000\t1", ""]
    top = [f"{rule} Top by Computation Time {rule}", *lines[:2], "", f"Number of nodes executed: {len(rows)}"]
    return "\n".join([f"{rule} Run Order {rule}", *lines, "", *top, *by_type, timings, "Memory (bytes): count=0", ""])


def benchmark_log(*tables, csv=False):
    start = ["INFO: STARTING!", "INFO: Num threads: [2]", "INFO: Graph: [/data/local/tmp/stripes.tflite]"]
    start += ["INFO: Inference timings in us: Init: 900, First inference: 7, Warmup (avg): 8, Inference (avg): 10200"]
    start += ["INFO: Profiling Info for Benchmark Initialization:"]
    start += [run_order([("AllocateTensors", 70, 1, "AllocateTensors/0")], csv=csv, runs=1)]
    return "\n".join([*start, "INFO: Operator-wise Profiling Info for Regular Benchmark Runs:", *tables])


def trace(*runs):
    """onnxruntime's JSON. Each run lists (name, type, node index, start, duration), in microseconds."""
    events = [{"cat": "Session", "tid": 1, "dur": 500, "ts": 0, "name": "session_initialization", "args": {}}]
    for number, nodes in enumerate(runs, 1):
        base, end = 100_000 * number, max(start + duration for *_, start, duration in nodes)
        for name, kind, index, start, duration in nodes:
            arguments = {"op_name": kind, "node_index": str(index), "provider": "CPUExecutionProvider"}
            event = {"cat": "Node", "tid": 1, "dur": duration, "ts": base + start, "args": arguments}
            events += [event | {"name": f"{name}_fence_before", "dur": 0}, event | {"name": f"{name}_kernel_time"}]
        events.append({"cat": "Session", "tid": 1, "dur": end, "ts": base, "name": "model_run", "args": {}})
    return json.dumps(events, indent=1)
