"""CPU time of a comparison against that of running both models: python -m tests.benchmarks.diff_speed [OPS]...

The model is a chain of residual blocks on 8×8 tensors. Such small ops are the worst case, being so cheap to run.
"""

import gc
import sys
import time

import numpy as np

from inspector.compare.diff import compare
from inspector.inputs.feed import InputOptions
from inspector.job import Job
from runtime.execute import run
from tests.inspector.compare.mutations import nameless
from tests.oracles.onnx import make_model, node, noise, opened


def chain(ops, fault=0.0):
    """A fault in the sixth block lasts to the output, so nearly every tensor differs."""
    nodes, constants = [], {"step": np.float32(1 / np.sqrt(ops))}
    for block in range(ops // 5):
        constants[f"w{block}"] = noise(8, 8, seed=block) / 3 + np.float32(fault * (block == 5))
        nodes += [
            node("MatMul", f"x{block} w{block}", f"a{block}"),
            node("Transpose", f"a{block}", f"b{block}"),
            node("Tanh", f"b{block}", f"c{block}"),
            node("Mul", f"c{block} step", f"d{block}"),
            node("Add", f"x{block} d{block}", f"x{block + 1}"),
        ]
    return opened(make_model(nodes, {"x0": noise(8, 8)}, [f"x{ops // 5}"], constants))


def seconds(work, *arguments):
    times = []
    for _ in range(3):
        gc.collect()
        start = time.process_time()
        work(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def main(ops):
    options = InputOptions(arrays={"x0": noise(8, 8)})
    right, wrong, reference = Job(chain(ops), options), Job(chain(ops, 1.0), options), chain(ops)
    both = seconds(lambda: [run(model, right.feed.values) for model in (right.model, reference)])
    print(f"{ops:,} ops: running both {both:.2f} s")
    for fault, job in (("agreeing", right), ("differing", wrong)):
        for names, other in (("names", reference), ("no names", nameless(reference))):
            taken = seconds(lambda job, other: compare(job, other).report(24).text(), job, other)
            print(f"  {fault}, {names}: {taken:.2f} s, {taken / both:.1f} times")


if __name__ == "__main__":
    for count in sys.argv[1:] or ["3000", "30000"]:
        main(int(count))
