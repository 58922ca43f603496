"""The inputs that each target starts from."""

import io
import json
import struct
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np

from inspector.debugger.commands import COMMANDS, TOPICS
from inspector.debugger.functions import FUNCTIONS
from inspector.export.kinds import export
from inspector.quoting import quoted
from inspector.tensor_files.arrays import SEVERAL_RUNS
from runtime.errors import OpscopeError
from runtime.execute import run
from runtime.formats.registry import FORMATS
from runtime.load import load
from tests.fuzz import small_seeds
from tests.fuzz.harvest import HARVEST
from tests.fuzz.packing import packed
from tests.fuzz.targets import ROOT, SUBJECTS, subject

LARGEST = 48 << 10  # bytes

_TYPES = "null true [] {} (1, object U99999999 S3 V0 c8 M8 f2 bool int8 uint64 float16 bfloat16 complex64 BF16 F8_E4M3"
_OPERANDS = "None ... () [] [[]] True : ::-1 $out $in1 #0 %0 %9 #3 1j 'a' ones(9,9) zeros(0) axis= keepdims= .T .real"
_KEYS = "input output weight role index tensor command slot op padded_channels quantization widened_from calls driver"
_PATHS = "/ . ; ___tr4 * ? [ ] ' #1 %1 0-9 – _1 __ Default torch.nn.Linear_fc [0] :0 \\ t1 layers"
_CONFIGS = "id2label vocab embedding_file alpha_dtype fp16 background ByteLevel , ; : ' ٣ ²"
_TIMES = "Raster Loop If WHILE Delegate/ _raster_1 _token_1 model_run 1e999 0.000 -nan % , [ ] ٣ ²"
VOCABULARY = {
    "scopes": _PATHS.split(),
    "inputs": [*f'{_TYPES} F8_E8M0 C64 BOOL U64 , ; " # #N/A nan(ind) 1e 0,5 -0 ٣'.split(), "\n", "\r", "\t"],
    "configs": [*_CONFIGS.split(), "\n", "\t"],
    "profiles": [*_TIMES.split(), "9" * 400, "\n", "\t"],
    "manifests": [*f"{_TYPES} {_KEYS} path error . getitem max dropout copy_".split(), "watched output"],
    "dumps": f"{_TYPES} Bool Int8 UInt64 Float16 Float64 NCHW NC4HW4 input output raster Input pack True".split(),
    "expressions": [
        *f"{_OPERANDS} + - * / // % ** & | ^ ~ < == @ and not if ( ) [ ] ` = --as png csv mnn dot --isolate".split(),
        *FUNCTIONS,
        *(each.name for each in (*COMMANDS, *TOPICS)),
    ],
}

_SCRIPTS = (
    "print {a}[0, ..., 1:3] * 2 - {b}.real.T.max(axis=(0,), keepdims=True) / 3 % 2 ** -1",
    "print not ({a} > 0 and ~({a} < 1.5) or 0 <= {b}.size != nan)\nprint {a}[[0, 0], None, -1]\nprint {a}[{a} > 0]",
    "print where({a} > 0, {a}, -inf).reshape(-1, 1) + ones(1, 3)\nprint np.clip(%1, 0, #2.shape[0])",
    "set {a} = {a} * 2\ncontinue\nset {b}[0] = 1\ninfo edits\nundo\nset {a} = zeros({a}.shape)\ninfo plan",
    "set {a} = nan\ncontinue\nbacktrace\nset {b} = [[1, -1], [2, 3]]\ninfo memory\ninfo tensors *",
    "restart\nbreak * if max($out) > 1\nwatch any($in0 < 0)\nwatch nan\ncontinue\ndisable 1\nenable\ndelete 2\nrc",
    "display mean({a})\nreverse-next 2\nstep 3\nundisplay 1\nuntil #2\nadvance {b}\nlist #1\npack 8\nthreads 4",
    "trace {b}\ntrace {a}[0, 0, 1, 1]\ninfo layout {a}[0, 1, 0, -1]\ninfo channels {a}\ninfo op #2\ninfo raster #3",
    "set #2.padX = 1\nset *.relu = True\nset #3.activation_type = 'RELU'\ninfo edits\ncontinue\nundo\nreload\ncheck",
    "cut part #2\ncut part *\ndump c.npz\nset {b} = {b} + 1\ndiff c.npz --isolate\ndiff\nlabels c.npz\nbreak *.1-3",
    "dump a.npy {a}\nset {a} = a.npy\ndump b --as text *\ndiff b\ndump c.npz\ndiff c.npz\nset {a} = @c.npz",
)


def seeds(target):
    if target in FORMATS:
        return [path.read_bytes() for path in _models(target)]
    if target == "weights":
        return [path.read_bytes() for name in FORMATS for path in _with_new_encodings(_models(name))]
    if target == "cuts":
        return [path.read_bytes() for name, each in FORMATS.items() if each.write_cut for path in _models(name)]
    if target in small_seeds.SEEDS:
        return list(small_seeds.SEEDS[target]())
    make = {"dumps": _folders, "manifests": _manifests, "expressions": _scripts}[target]
    return [seed for number in range(len(SUBJECTS)) for seed in make(number) if len(seed) <= LARGEST]


def _models(extension):
    found = (path for folder in (ROOT / "samples", ROOT / "tests", HARVEST) for path in folder.rglob(f"*.{extension}"))
    return sorted((path for path in found if path.stat().st_size <= LARGEST), key=lambda path: path.stat().st_size)


def _with_new_encodings(paths):
    seen = set()
    for path in paths:
        try:
            tensors = load(path).tensors
        except OpscopeError:
            continue
        if kinds := {(each.dtype, each.data.encoding, bool(each.quant)) for each in tensors if each.data} - seen:
            seen |= kinds
            yield path


def _scripts(number):
    model = subject(number).model
    names = {
        "a": quoted(model, model.inputs[0]),
        "b": quoted(model, next(op for op in model.ops if op.reads).writes[0]),
    }
    scripts = [*_SCRIPTS, *(each.name for each in COMMANDS), *(f"info {each.name}" for each in TOPICS)]
    scripts += [f"print {name}({{a}})\nprint {{b}}.{name}(0)" for name in list(FUNCTIONS)[number :: len(SUBJECTS)]]
    return [bytes([number]) + f"continue\n{script.format(**names)}".encode() for script in scripts]


def _folders(number):
    """A few small tensors of a run, as opscope and each engine write them."""
    job = subject(number)
    model, inputs = job.model, job.feed.values
    arrays = [(index, value) for index, value in run(model, inputs).items() if not value.dtype.hasobject]
    values = dict(
        sorted(arrays, key=lambda each: each[1].size)[:2] + [each for each in arrays if each[1].size < 300][:2]
    )
    kinds = {"a.npz": None, "a.safetensors": None} | {kind: kind for kind in ("npy", "raw", "packed", "text")}
    with tempfile.TemporaryDirectory() as scratch:
        for name, kind in kinds.items():
            export(path := Path(scratch, name), model, values.items(), kind=kind)
            files = sorted(path.iterdir(), key=lambda each: each.suffix != ".json") if kind else [path]
            yield packed(number, {each.name: each.read_bytes() for each in files})
    computed = {index: value.array for index, value in values.items() if index in model.producer}
    for spelt in (_as_mnn, _as_ms, _as_mge):
        yield packed(number, dict(spelt(model, index, array) for index, array in computed.items()))
    name, first = model.labels[model.inputs[0]], inputs[model.inputs[0]].array
    index = f'{{"inputs": [{{"name": "{name}", "shape": {list(first.shape)}%s}}]}}'
    yield packed(number, {"input.json": (index % "").encode(), f"{name}.txt": _text(first)})
    yield packed(number, {"input.json": (index % ', "value": 1').encode()})
    yield packed(number, {"x.json": f'{{"{name}": {first.tolist()}}}'.encode()})
    yield from (packed(number, {name: data}) for name, data in (("x.npy", _npy(first)), ("x.raw", first.tobytes())))
    yield packed(number, {"x.csv": b"# a comment\r\n" + _text(first).replace(b"\t", b",")})


def _manifests(number):
    """The first tensors of a run as the drivers of engines and of PyTorch describe them, and as one run of two."""
    job = subject(number)
    model, values = job.model, run(job.model, job.feed.values)
    computed = [index for index in values if index in model.producer and index not in model.inputs]
    small = [index for index in computed if values[index].data is not None and values[index].size < 1500]
    chosen = [*model.inputs, *small[:3]]
    files = {f"{index}.npy": _npy(values[index].array) for index in chosen}
    entries = [
        {"name": model.labels[i], "file": f"{i}.npy", "shape": values[i].shape, "dtype": values[i].dtype.name}
        | ({"role": "input"} if i in model.inputs else {})
        for i in chosen
    ]
    *first, last = entries
    op = model.ops[model.producer[chosen[-1]]].name
    driver = {"name": "MNN", "version": "3", "backend": "CPU", "settings": {"a": 1}, "notes": ["A."], "hints": ["B."]}
    watched = last | {"name": f"{last['name']} (watched)", "role": "watched output", "tensor": last["name"]}
    grid = {"quantization": {"scale": 0.5, "zero_point": 1}} if "int" in last["dtype"] else {}
    calls = [
        {
            "function": "conv2d",
            "arguments": {"stride": [1, 1], "p": 0.5},
            "module": "a.0",
            "source": {"file": "a.py", "line": 3},
        }
        | {"inputs": [before["name"], "w"], "outputs": [after["name"]]}
        for before, after in pairwise(entries)
    ]
    weight = last | {"name": "w", "role": "weight", "widened_from": "bfloat16"}
    for document in (
        {"driver": driver, "tensors": [*first, last | {"role": "output", "index": chosen[-1]}, watched]},
        {"driver": driver, "tensors": [*first, last | {"command": op, "slot": 0}]},
        {"driver": driver, "tensors": [*first, last | {"op": op, "slot": 0, "padded_channels": True} | grid]},
        {
            "driver": driver,
            "tensors": [*entries, weight],
            "calls": calls,
            "outputs": [{"name": "y", "tensor": last["name"]}],
        },
        {"tensors": entries, "other_files": ["a"]},
    ):
        yield packed(number, one := _manifest(version=1, **document) | files)
        runs = [{"number": 0, "name": "a", "path": "r"}, {"number": 1, "path": "r"}, {"number": 2, "error": "No."}]
        yield packed(number, _manifest(version=2, runs=runs) | {f"r/{name}": data for name, data in one.items()})
    keyed = {f"{n}/{model.labels[i]}.npy": files[f"{i}.npy"] for n in (0, 1) for i in chosen}
    yield packed(number, {"a.npz": small_seeds.zipped(keyed, comment=SEVERAL_RUNS)})


def _manifest(**document):
    return {"manifest.json": json.dumps({"format": "opscope-dump", **document}).encode()}


def _npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def _text(array):
    return "\n".join("\t".join(f"{each:g}" for each in row) for row in array.reshape(len(array), -1)).encode()


def _as_mnn(model, index, array):
    return f"{model.ops[model.producer[index]].name.replace('/', '_')}_0", _text(np.atleast_1d(array))


def _as_ms(model, index, array):
    node, shape = model.ops[model.producer[index]].name.replace("/", "."), "".join(f"_{n}" for n in array.shape)
    return f"{node}_output_0_shape{shape}_{array.dtype.name.title()}_NHWC.bin", array.tobytes()


def _as_mge(model, index, array):
    title = f"var={{id:{index}, owner:op{{Elemwise}}, name:{model.labels[index]}, slot:0}}".encode()
    header = struct.pack("<10I", len(title), 0, 7, *array.shape, *[0] * (7 - array.ndim))
    return f"{index:06x}", header + title + array.astype("<f4").tobytes()
