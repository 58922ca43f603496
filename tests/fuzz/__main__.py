"""Fuzz one target with atheris: python -m tests.fuzz TARGET [SECONDS], or replay: python -m tests.fuzz TARGET FILE...

It goes on after a finding, keeps one input for each place that fails, and exits with 1 if there were any.
"""

import hashlib
import os
import pkgutil
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from contextlib import chdir
from importlib import import_module
from pathlib import Path

import atheris

FOLDER = Path(os.environ.get("FUZZ_FOLDER", ".fuzz")).absolute()
MEMORY_CAP = 1 << 30  # bytes
TIME_CAP = 10  # CPU seconds for one input

# With the real limits, a file may rightly ask for gigabytes and hours. With these, whatever reaches a cap has got
# past a limit.
LIMITS = {"MAX_ELEMENTS": 1 << 16, "MAX_ITERATIONS": 24, "MAX_PIECES": 2000, "MAX_REGIONS": 2000, "MAX_TENSORS": 5000}

GUIDES = {  # the packages and modules whose coverage guides each target
    "weights": ("runtime.formats",),
    "bundles": ("runtime.formats.archives", "runtime.formats.unsupported", "runtime.formats.tflite.bundles", "zipfile"),
    "scopes": ("runtime.formats.onnx.origin", "runtime.graph", "runtime.patterns", "inspector.debugger.views"),
    "cuts": ("runtime.formats", "inspector.cut.parts", "inspector.cut"),
    "inputs": ("inspector.inputs", "inspector.tensor_files"),
    "configs": ("inspector.inputs", "inspector.debugger.class_names"),
    **dict.fromkeys(
        ("dumps", "manifests"), ("inspector.tensor_files", "inspector.references.dumps", "inspector.compare")
    ),
    "profiles": ("inspector.profile",),
    "expressions": ("inspector.debugger",),
}


class Hang(BaseException):
    pass


class Campaign:
    def __init__(self, name, target, seconds):
        self.name, self.target, self.seconds = name, target, seconds
        self.executions, self.findings, self.start = 0, set(), time.process_time()

    def try_input(self, data):
        self.executions += 1
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch, "work")).mkdir()  # an export is staged beside its target, which may be "."
            try:
                signal.setitimer(signal.ITIMER_PROF, TIME_CAP)
                with chdir(folder), warnings.catch_warnings(action="error", category=RuntimeWarning):
                    self.target(data, folder)
            except KeyboardInterrupt:
                self.finish()
            except BaseException as error:  # noqa: BLE001  (whatever it is, it is a finding)
                signal.setitimer(signal.ITIMER_PROF, 0)
                self._note(error, data)
            signal.setitimer(signal.ITIMER_PROF, 0)
        if time.process_time() - self.start > self.seconds:
            self.finish()

    def finish(self):
        spent, peak = time.process_time() - self.start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        figures = f"{self.executions:,} executions, {spent:.0f} CPU seconds, maxrss {peak:,}"
        print(f"DONE {self.name}: {figures}, {len(self.findings)} findings", flush=True)
        os._exit(bool(self.findings))  # libFuzzer has no other way to be told to stop

    def _note(self, error, data):
        frames = [each for each in traceback.extract_tb(error.__traceback__) if "site-packages" not in each.filename]
        frames = [each for each in frames if each.filename != __file__]
        if isinstance(error, Hang):  # it is cut off at any depth, so the op is what tells one from another
            frames = frames[: max((i + 1 for i, each in enumerate(frames) if "ops" in each.filename), default=4)]
        place = f"{type(error).__name__}-{Path(frames[-1].filename).stem}-{frames[-1].lineno}"
        if place not in self.findings:
            self.findings.add(place)
            path = FOLDER / "findings" / self.name / place
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            print(f"FINDING {path}", *traceback.format_exception(error, limit=-8, chain=False), sep="\n", flush=True)


def import_the_product(guides):
    """With lower limits, which must be set before any module copies them, and with `guides` instrumented."""
    vars(import_module("runtime.limits")).update(LIMITS)
    import_module("runtime.weight").CACHE_BYTES = 4096  # a cached weight keeps its file open
    import_module("runtime.graph.walk").MAX_WORK = 500
    chosen = [name for guide in guides for name in _modules(guide)]
    for name in chosen:
        import_module(name)
    for name in chosen:
        for each in _functions(sys.modules[name]):
            atheris.instrument_func(each)


def _modules(name):
    inner = pkgutil.walk_packages(getattr(import_module(name), "__path__", []), f"{name}.")
    return [name, *(each.name for each in inner)]


def _functions(module):
    members = [each for each in vars(module).values() if getattr(each, "__module__", None) == module.__name__]
    members += [method for each in members if isinstance(each, type) for method in vars(each).values()]
    return {each for each in members if hasattr(each, "__code__") and each.__code__.co_filename == module.__file__}


def mutator(name):
    from runtime.formats.onnx import recognises
    from tests.fuzz.mutate import by_field, by_file, by_word, in_place
    from tests.fuzz.seeds import VOCABULARY

    def mutate(data, max_size, seed):
        rng = random.Random(seed)
        if rng.random() < 0.2:
            return atheris.Mutate(data, max_size)
        if name in VOCABULARY:
            is_text = name in ("expressions", "scopes") or rng.random() < (0.6 if name == "dumps" else 0.1)
            return (by_word if is_text else by_file)(data, rng, VOCABULARY[name])[:max_size]
        return (by_field if recognises(data) else in_place)(data, rng)[:max_size]

    return mutate


def main(name, *rest):
    def hang(*_):
        raise Hang

    replayed = [Path(each).read_bytes() for each in rest if not each.isdecimal()]
    guides = GUIDES.get(name, (f"runtime.formats.{name}", "runtime.graph", "runtime.plan", "runtime.primitives"))
    import_the_product(() if replayed else guides)
    from tests.fuzz.seeds import LARGEST, seeds
    from tests.fuzz.targets import TARGETS

    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    signal.signal(signal.SIGPROF, hang)
    if replayed:
        campaign = Campaign(name, TARGETS[name], float("inf"))
        for data in replayed:
            campaign.try_input(data)
        campaign.finish()
    (corpus := FOLDER / "corpus" / name).mkdir(parents=True, exist_ok=True)
    for seed in seeds(name):
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    campaign = Campaign(name, TARGETS[name], int(rest[0]) if rest else 600)
    # libFuzzer's own timeout ends a call into NumPy that never comes back to Python.
    flags = [f"-max_len={LARGEST}", "-timeout=600", f"-artifact_prefix={FOLDER}/{name}-", "-print_funcs=0"]
    atheris.Setup([name, *flags, str(corpus)], campaign.try_input, custom_mutator=mutator(name))
    atheris.Fuzz()


main(*sys.argv[1:])
