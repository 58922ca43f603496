"""Mutations that keep a file well formed. One inserted byte shifts every offset, and the reader refuses it."""

import json
import math
import re

import numpy as np
from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto

from runtime.formats.onnx.wire import text
from tests.fuzz.packing import files_in, packed

_EDGES = (0, 1, 2, 3, 4, -1, -2, 7, 8, 31, 33, 127, 128, 255, 1000, 65535, 1 << 20, 1 << 28, (1 << 31) - 1, -(1 << 31))
_WIDE_EDGES = (*_EDGES, 1 << 32, 1 << 40, (1 << 63) - 1, -(1 << 63))
_FLOATS = (0.0, -1.0, 0.5, 1e-30, 1e6, 1e30, float("inf"), float("nan"))
_WEIGHTS = dict.fromkeys(("i", "ints", "f", "floats", "raw_data", "int64_data", "float_data"), 20) | {"dim_value": 3}
_WORD = re.compile(rb"\d+|[a-zA-Z]\w*?(?=_\d|\W|$)|`[^`]*`|[-+*/%<>=&|^]+")
_JOINTS = (b" ", b", ", b"_", b" * ", b"")
_NAMES = ("", "[/x]", "\x1b[2J", "../x", "a\0b", "%0", "名", "x" * 300)
_JSON_VALUES = (None, True, [], {}, [[]], [0, 1], {"": 1}, "\ud800", 10**30, 10**400)


def in_place(data, rng):
    """For FlatBuffers: change a few words that look like a size, an index, an enum or an offset."""
    changed = np.frombuffer(data, np.uint8).copy()
    words = changed[: len(data) // 4 * 4].view("<i4")
    small = np.flatnonzero((words >= -8) & (words < 64))
    for _ in range(rng.choice((1, 1, 2, 4)) if small.size else 0):
        at, way = rng.choice(small), rng.random()
        if way < 0.35:
            words[at] = rng.choice(_EDGES)
        elif way < 0.65:
            words[at : at + 1] += rng.choice((-2, -1, 1, 2))
        elif way < 0.75:
            words[at] = words[rng.choice(small)]
        elif way < 0.8:
            words.view("<f4")[rng.randrange(words.size)] = rng.choice(_FLOATS)
        else:
            changed[rng.randrange(changed.size)] = rng.choice((0, 1, 0x7F, 0xFF, rng.randrange(256)))
    return changed.tobytes()


def by_field(data, rng):
    """For ONNX: change, repeat or drop a few fields."""
    try:
        proto = ModelProto.FromString(data)
    except DecodeError:
        return data
    for _ in range(rng.choice((1, 1, 2, 4))):
        if rng.random() < 0.15 and proto.graph.input:
            _make_constant(proto.graph, rng.choice(proto.graph.input), rng)
        elif fields := list(_fields(proto)):
            names = [value for _, _, value in fields if isinstance(value, str)]
            (chosen,) = rng.choices(fields, [_WEIGHTS.get(field.name, 1) for _, field, _ in fields])
            _change(*chosen, [*names, *_NAMES], rng)
    return proto.SerializeToString()


def _make_constant(graph, given, rng):
    """Many seeds take their sizes and axes as inputs, for which opscope would generate only harmless values."""
    shape = [dim.dim_value for dim in given.type.tensor_type.shape.dim]
    if 0 <= min(shape, default=0) <= math.prod(shape) <= 16:
        numbers = [rng.choice(_EDGES[:7] if rng.random() < 0.7 else _WIDE_EDGES) for _ in range(math.prod(shape))]
        kind = given.type.tensor_type.elem_type
        field = {TensorProto.FLOAT: "float_data", TensorProto.INT64: "int64_data"}.get(kind)
        if field:
            graph.initializer.add(name=text(given.name), dims=shape, data_type=kind, **{field: numbers})


def _fields(message):
    for field, value in message.ListFields():
        yield message, field, value
        if field.message_type:
            for each in value if field.is_repeated else [value]:
                yield from _fields(each)


def _change(message, field, value, names, rng):
    def other(old):
        if isinstance(old, float):
            return rng.choice(_FLOATS)
        if isinstance(old, int):
            return rng.choice((old - 1, old + 1, rng.randrange(28), rng.choice(_WIDE_EDGES)))
        return rng.choice(names) if isinstance(old, str) else in_place(old, rng)

    try:
        if field.is_repeated:
            at, way = rng.randrange(len(value)), rng.random()
            if way < 0.2:
                del value[at]
            elif way < 0.4 or field.message_type:
                value.append(value[at])
            else:
                value[at] = other(value[at])
        elif field.message_type or rng.random() < 0.1:
            message.ClearField(field.name)
        else:
            setattr(message, field.name, other(value))
    except ValueError:  # the field cannot hold that
        pass


def by_word(data, rng, vocabulary):
    """For text, and for file names and headers: put another word, number or sign in the place of one, or before it."""
    for _ in range(rng.choice((1, 1, 2, 4))):
        if words := list(_WORD.finditer(data, 1, 4000)):
            old = rng.choice(words)
            new = rng.choice((str(rng.choice((*_WIDE_EDGES, *_FLOATS, 10**30))), rng.choice(vocabulary))).encode()
            new = rng.choice((new, new, rng.choice(words)[0], new + rng.choice(_JOINTS) + old[0]))
            data = data[: old.start()] + new + data[old.end() :]
    return data


def by_file(data, rng, vocabulary):
    """For packed files: change one of them in the way that suits its kind, or choose another model."""
    if not (files := files_in(data)) or rng.random() < 0.05:
        return bytes([rng.randrange(32)]) + data[1:]
    (name,) = rng.choices(list(files), [8 if each.endswith(".json") else 1 for each in files])
    contents = files[name]
    if name.endswith(".json"):
        files[name] = by_key(contents, rng, vocabulary)
    elif name.endswith(".safetensors"):
        end = 8 + int.from_bytes(contents[:8], "little")
        header = by_key(contents[8:end], rng, vocabulary)
        files[name] = len(header).to_bytes(8, "little") + header + contents[end:]
    else:
        files[name] = by_word(contents, rng, vocabulary) if rng.random() < 0.6 else in_place(contents, rng)
    return packed(data[0], files)


def by_key(data, rng, vocabulary):
    """For JSON: change, repeat, add or drop a few entries."""
    try:
        document = [json.loads(data)]
    except (ValueError, RecursionError):
        return data
    for _ in range(rng.choice((1, 1, 2, 3))):
        entries = list(_entries(document))
        (parent, key), way = rng.choice(entries), rng.random()
        others = [holder[at] for holder, at in entries if type(holder[at]) is type(parent[key])]
        new = json.loads(
            json.dumps(rng.choice(rng.choice((others, others, _JSON_VALUES, _WIDE_EDGES, _FLOATS, _NAMES, vocabulary))))
        )
        if way < 0.7 or parent is document:
            parent[key] = new
        elif way < 0.85:
            del parent[key]
        elif isinstance(parent, list):
            parent.append(new)
        else:
            parent[rng.choice(vocabulary)] = new
    return json.dumps(document[0]).encode()


def _entries(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)) if isinstance(holder, list) else ():
        yield holder, key
        yield from _entries(holder[key])
