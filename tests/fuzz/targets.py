"""What is done with one fuzzed input. A target may raise an OpscopeError; anything else is a finding.

Each takes the bytes and an empty folder, which is also the working folder.
"""

import re
import zlib
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper

from inspector.analysis.summary import summary
from inspector.compare.diff import compare
from inspector.cut.case import checked_case, values_in_run
from inspector.cut.parts import Cutter
from inspector.debugger.class_names import read_class_names
from inspector.debugger.commands import COMMANDS, Quit, execute
from inspector.debugger.core import Debugger
from inspector.debugger.views.listing import Listing
from inspector.export.atomic_write import check_folder_target
from inspector.inputs.feed import InputOptions
from inspector.job import Job
from inspector.profile.readers import read_profile
from inspector.profile.report import profile_report
from runtime.errors import OpscopeError
from runtime.formats.registry import FORMATS
from runtime.graph.selection import summarise_ops
from runtime.load import load
from runtime.planning import make_plan
from runtime.value import Quantization
from tests.fuzz.packing import unpacked
from tests.inspector.inputs.models import taking, tensor

ROOT = Path(__file__).parents[2]

# The models that dumps are compared with, and that commands act on.
SUBJECTS = (
    "samples/baked.mnn",
    "samples/recurrence.ms",
    "tests/runtime/formats/mge/containers/v2.mge",
    "tests/runtime/formats/ms/recorded/int8.ms",
)
PROFILED = ("samples/shapes.mnn", "samples/stripes.tflite", "samples/shapes.onnx")
# The inputs that tables, recordings and arrays are read for.
INPUTS = (
    *(tensor(shape=shape) for shape in ((2, 3), (None, None), (1, None, 2), (None,), None, (), (1, 16))),
    tensor(shape=(None, 3), dtype="int64"),
    tensor(shape=(1, 6), dtype="int16"),
    tensor(shape=(1, None), dtype="float16"),
    tensor(shape=(6,), dtype="bool"),
    tensor(shape=(1, 6), dtype="int8", quant=Quantization(np.float32([0.1]), np.array([3]), -128, 127)),
)
# The inputs of a language model as MNN exports it, and as onnxruntime-genai does.
DECODERS = (
    (tensor("input_ids", (1, 1, 4)), tensor("attention_mask", (1, 1, None, None))),
    (
        tensor("input_ids", (1, None), "int32"),
        tensor("past_key_values.0.key", (1, 3, None, None), dim_names=(None, None, "past_length", "kv_cache_dim")),
    ),
)
_ALWAYS = ("info plan", "step 3", "info op", "next 60")
_SOMETIMES = (
    *("info moves", "info memory", "info raster", "info tensors", "info value", "info channels", "info layout"),
    *("info locked", "info unreferenced", "backtrace", "trace #1", "trace #2", "print #1", "print %1", "check"),
    *("info modules", "info model", "finish", "list"),
    *("dump run.npz *", "dump run", "dump run.csv", "dump run.dot", "dump run --as packed", "reverse-continue"),
)
_OPENS_NO_FILE = ("print", "display", "watch", "break", "trace", "info")


@contextmanager
def refusable():
    """A refusal is a right answer, if it is a whole sentence and does not come from the cap on memory."""
    try:
        yield
    except OpscopeError as error:
        cause = error
        while cause := cause.__cause__:
            if isinstance(cause, MemoryError):
                raise cause from None
        if not str(error).endswith((".", "?")):
            raise AssertionError(f"not a sentence: {error}").with_traceback(error.__traceback__) from None


def model(extension, data, folder):
    """Open it, and do what `info`, the listing, `plan` and a short run do, and one more command."""
    with refusable():
        job = Job.open(_saved(data, folder / f"model.{extension}"))
        with refusable():
            _shown(summary(job, detailed=True))
        debugger = Debugger(job)
        _shown(Listing(debugger).report())
        for line in (*_ALWAYS, _SOMETIMES[zlib.crc32(data) % len(_SOMETIMES)]):
            _obey(debugger, line)


def weights(data, folder):
    """Decode every constant of a model in any format. The same bytes serve as MNN's side file."""
    _saved(data, folder / "model.weight")
    with refusable():
        for each in load(_saved(data, folder / "model")).tensors:
            if value := each.stored_value():
                with refusable():
                    assert value.array.dtype == value.dtype
                    assert value.real.shape == value.shape


def bundles(data, folder):
    """Open an archive or a foreign file, and then the other model that the note on it suggests."""
    with refusable():
        notes = load(path := _saved(data, folder / "model.task")).notes
        if notes and (other := notes[0].partition(f"such as {path}/")[2]):
            load(f"{path}/{other}")


def scopes(data, folder):
    """Make a chain of ONNX ops, and use its modules. Each line has an op's name, module list and stack trace."""
    nodes = []
    for number, line in enumerate(data.decode(errors="replace").split("\n")[:48]):
        name, *metadata = line.replace("\v", "\n").split("\t")
        nodes.append(node := helper.make_node(("Neg", "Abs")[number % 2], [f"t{number}"], [f"t{number + 1}"], name))
        for key, value in zip(("name_scopes", "stack_trace"), metadata, strict=False):
            node.metadata_props.add(key=f"pkg.torch.onnx.{key}", value=value)
    ends = ([helper.make_tensor_value_info(f"t{at}", TensorProto.FLOAT, [2])] for at in (0, len(nodes)))
    proto = helper.make_model(helper.make_graph(nodes, "", *ends), opset_imports=[helper.make_opsetid("", 17)])
    job = Job.open(_saved(proto.SerializeToString(), folder / "model.onnx"))
    _shown(summary(job, detailed=True))
    debugger = Debugger(job)
    for line in ("list", "info modules", "next", "info op", "finish", "dump run.dot"):
        _obey(debugger, line)
    chosen = {op.index for op in job.model.ops if zlib.crc32(data) >> (op.index // 2) & 1}
    assert {op.index for name in summarise_ops(job.model, chosen) for op in job.model.find_ops(name)} == chosen


def cuts(data, folder):
    """Run the start of a model, look for engine bugs with its values, and write a part of it as a model."""
    with refusable():
        job, choice = Job.open(_saved(data, folder / "whole")), zlib.crc32(data)
        values = dict(job.feed.values)
        with refusable():
            for step in islice(job.stepper().steps(), 60):
                values |= step.written
        assert all(bug.message.endswith(".") for bug in FORMATS[job.model.format].engine_bugs(job.model, values))
        ops = (op for op in job.model.ops_of(job.model.entry) if not op.declares)
        if results := [index for op in ops for index in op.writes if index in values]:
            part = Cutter(job.model).above([results[-1 - choice % min(len(results), 3)]], 1 + choice // 4 % 4)
            stored = {index: job.model.tensors[index].stored_value() for index in part.stored_tensors(job.model)}
            constants = {index: value.array for index, value in stored.items()} if choice & 16 else None
            given = values_in_run(job, part.inputs)
            checked_case(job.model, part, given, folder, constants=constants, anonymous=bool(choice & 32))


def inputs(data, folder):
    """Give a table, a recording or a .safetensors file to an input, and make the first runs."""
    for path in unpacked(data, folder)[:1]:
        options = InputOptions((str(path),), rate=8000 if data[0] >= len(INPUTS) and path.suffix == ".wav" else None)
        with refusable():
            for run in islice(Job(taking(INPUTS[data[0] % len(INPUTS)]), options).runs(), 3):
                if run.error:
                    raise run.error


def configs(data, folder):
    """Read the first file as class names, and feed a language model that has all the files beside it."""
    for path in unpacked(data, folder)[:1]:
        with refusable():
            names = read_class_names(path)
            assert isinstance(names.of(names.count - 1), str)
            names.fitted_to(names.count - 1)
        decoder = replace(taking(*DECODERS[data[0] % len(DECODERS)]), path=folder / "llm.mnn")
        options = (
            InputOptions(prompt="one two")
            if path.name == "tokenizer.json"
            else InputOptions(("input_ids=[1,0]",), generate=1)
        )
        with refusable():
            Job(decoder, options).stepper()
        with refusable():
            Job(decoder).stepper()


def profiles(data, folder):
    """Read the first file as a profile from a device, and report on it."""
    if files := unpacked(data, folder):
        profiled, plan = _planned(PROFILED[data[0] % len(PROFILED)])
        with refusable():
            _shown(profile_report(profiled, read_profile(files[0], profiled, lambda: plan)))


def dumps(data, folder):
    """Unpack a folder of tensor files, and use it as a reference and as an input."""
    job, files = _subject(data), unpacked(data, folder / "dump")
    path = files[0] if len(files) == 1 and files[0].suffix not in (".bin", "") else folder / "dump"
    with refusable():
        _shown(compare(job, path).report())
    for source in {path, *files[:1]}:
        with refusable():
            Job(job.model, InputOptions(sources=(str(source),))).stepper()
    with refusable():
        check_folder_target(folder / "dump")


def expressions(data, _):
    """Lines of debugger commands."""
    debugger = Debugger(_subject(data))
    with suppress(Quit):
        for line in data[1:].decode(errors="surrogateescape").split("\n")[:12]:
            with refusable():
                if stays_in_the_folder(line):
                    _obey(debugger, line)


TARGETS = {name: partial(model, name) for name in FORMATS}
TARGETS |= {each.__name__: each for each in (weights, bundles, scopes, cuts, expressions)}
TARGETS |= {each.__name__: each for each in (inputs, configs, profiles, dumps)}
TARGETS["manifests"] = dumps  # with other seeds


def stays_in_the_folder(line):
    """Whether a command can name no file outside the working folder, and start no other program."""
    leads_out = re.search(r"[/\\~]|\.\.|[a-zA-Z]:[a-zA-Z_.]|engine|\.py|--python|^\s*prof", line)
    return not leads_out or COMMANDS.find(line.split()[0]).name in _OPENS_NO_FILE


def _subject(data):
    return subject(data[0] % len(SUBJECTS) if data else 0)


@cache
def subject(number):
    return Job.open(ROOT / SUBJECTS[number])


@cache
def _planned(name):
    job = Job.open(ROOT / name)
    return job.model, make_plan(job.model, job.shapes())


def _saved(data, path):
    path.write_bytes(data)
    return path


def _obey(debugger, line):
    with refusable():
        _shown(execute(debugger, line))
        if debugger.failure:
            raise debugger.failure


def _shown(report):
    assert all(line.text.isprintable() for line in report.lines())
    report.json()
