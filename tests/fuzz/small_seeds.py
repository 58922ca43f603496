"""The seeds that are written out by hand, since they need no run of a model."""

import io
import json
import struct
import zipfile

import numpy as np
import safetensors.numpy
import soundfile

from runtime.formats.flat_copy import flatbuffer
from tests.fuzz.packing import packed
from tests.fuzz.targets import INPUTS
from tests.inspector.profile.device_logs import benchmark_log, run_order, time_profile, trace
from tests.runtime.test_load import SMALL

_TABLES = (
    "1,2,3\n4,5,6\n",
    "0,1,2\r\n0.5,1e3,-2.0\r\n1.0,nan,inf\r\n",
    "# a\n1\n2\n\n3\n4\n5\n6",
    '"0,5";1\n[[1 2]]\t3',
)
_NAMES = (
    "/layers.{n}/mlp/fc_{n}/Gemm",
    "If_0_then_branch__Inline_0__/a/a.{n}/relu_1/Relu_output_0___tr4/b/Conv",
    "model/block{n}/conv/BiasAdd;model/block{n}/conv/Conv2D",
    "__main__.Net/torch.nn.modules.linear.Linear_fc{n};",
    "Default/layer{n}-Block/conv1-Conv2d/Conv2D-op3",
    "layer1.{n}.conv1.Convolution[0]:out",
    "node_{n}\t['', 'a', 'a.{n}', 'relu']\t"
    'File "n.py", line 3, in f\v  x = f(x)\v  File "a-packages/torch/b.py", line 9, in g\v  g(*args, **kwargs)',
)
_LABELS = ("cat\ndog\n", "id,name\n0,cat\n1,'dog'\n2,hen\n", "{0: 'a',\n 1: 'b'}", "<blk> 0\na 1\nb 2\n")
_LABEL_DOCUMENTS = (["a", 1], {"0": ["n01", "a"], "1": "b"}, {"a": 0, "b": 1}, {"id2label": {"0": "a", "1": "b"}})


def zipped(members, method=zipfile.ZIP_STORED, comment=b""):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", method) as archive:
        archive.comment = comment
        for name, contents in members.items():
            archive.writestr(zipfile.ZipInfo(name), contents, method)
    return stream.getvalue()


def _bundles():
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        inner = zipped({"a.tflite": SMALL, "é.txt": b"cat"}, method)
        yield from (inner, b"\0\0" + zipped({"b.task": inner, "c": SMALL}, method), zipped({"a/data.pkl": b""}, method))
    place = {1: np.uint64(512), 2: np.uint64(512 + len(SMALL)), 3: np.uint8(3)}
    header = flatbuffer({1: {0: [{0: [{0: "model_type", 1: np.uint8(9), 2: {0: "a"}}], **place}, place]}})
    yield (b"LITERTLM" + struct.pack("<3I4xQ", 1, 5, 0, 32 + len(header)) + header).ljust(512, b"\0") + SMALL
    yield from (b"GGUF\3\0\0\0", b"\0\0\0\0ORTM", b"7767517\n")


def _scopes():
    return ("\n".join(name.format(n=n // 2) for n in range(8)).encode() for name in _NAMES)


def _inputs():
    numbers = np.arange(6).reshape(2, 3)
    files = [("x.csv", text.encode()) for text in _TABLES]
    files += [("x.safetensors", safetensors.numpy.save({"x": numbers.astype(each)})) for each in ("f4", "i8", "?")]
    for suffix, kind in (("wav", "PCM_16"), ("wav", "FLOAT"), ("flac", "PCM_16")):
        soundfile.write(file := io.BytesIO(), np.sin(np.arange(40)).reshape(20, 2), 16000, kind, format=suffix)
        files.append((f"x.{suffix}", file.getvalue()))
    return (packed(number, dict([each])) for number in range(2 * len(INPUTS)) for each in files)


def _configs():
    yield from (packed(1, {"labels.txt": text.encode()}) for text in _LABELS)
    yield from (_json(1, "labels.json", document) for document in _LABEL_DOCUMENTS)
    yield _json(1, "genai_config.json", {"model": {"decoder": {"head_size": 8}}})
    yield _json(0, "llm_config.json", {"hidden_size": 4}, {"embeddings_bf16.bin": bytes(range(24))})
    named = {"weight_offset": 1, "alpha_offset": 9, "alpha_size": 8, "quant_bit": 8, "alpha_dtype": "fp16"}
    for tied in ([1, 5, 16, 4, 2], [1, 5, 32, 4, 2], [1, 0, 0, 16], named):
        config = {"hidden_size": 4, "tie_embeddings": tied}
        yield _json(0, "llm_config.json", config, {"llm.mnn.weight": bytes(range(40))})
    added = {"id": 2, "content": "<s>", "special": True, "normalized": False}
    added |= dict.fromkeys(("single_word", "lstrip", "rstrip"), False)
    for model in (
        {"type": "WordLevel", "vocab": {"one": 0, "two": 1}, "unk_token": "one"},
        {"type": "BPE", "vocab": {"o": 0, "n": 1, "on": 3}, "merges": [["o", "n"]]},
        {"type": "Unigram", "vocab": [["one", -1.0], ["▁two", -2.0]], "unk_id": 0},
    ):
        document = {"version": "1.0", "model": model, "added_tokens": [added], "pre_tokenizer": {"type": "Whitespace"}}
        yield _json(1, "tokenizer.json", document)


def _profiles():
    commands = [("stem.conv", "Convolution [ DT_INT8 ] ", 2), ("shrink2.conv_raster_0", "Raster", 4)]
    yield packed(0, {"a.txt": time_profile(commands).replace("inputDims: ", "inputDims: 1 3 9 9").encode()})
    rows = [("QUANTIZE", 1, 1, "[image_int8]:0"), ("TfLiteXNNPackDelegate", 2, 2, "[edges]:30")]
    for csv in (False, True):
        yield packed(1, {"a.txt": benchmark_log(run_order(rows, csv=csv), csv=csv).encode()})
    nodes = [("fused stem.conv", "Conv", 0, 0, 9), ("stem_nchwc", "Conv", 1, 9, 5), ("Relu_2", "Relu", 2, 20, 5)]
    yield packed(2, {"a.json": trace(nodes[:1], [*nodes, ("split1", "Loop", 3, 19, 9)]).encode()})


def _json(number, name, document, others=None):
    return packed(number, {name: json.dumps(document).encode(), **(others or {})})


SEEDS = {"bundles": _bundles, "scopes": _scopes, "inputs": _inputs, "configs": _configs, "profiles": _profiles}
