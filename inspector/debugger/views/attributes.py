"""An op's attributes in words: all of them for the Op pane, and the few that matter most for its row."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from runtime.model import Model, Op
from runtime.text import show_number
from runtime.value import Layout

MAX_ITEMS = 24  # of one attribute

_PAIR = re.compile(r"(.+)([XY]|_[wh]|_width|_height|_[wh]_factor)")
_AXES = (("Y", "X"), ("_h", "_w"), ("_height", "_width"), ("_h_factor", "_w_factor"))

# The formats' names for the attributes that a row shows, as `attributes_in_words` spells them.
_WINDOW = ("kernel", "kernel shape", "kernel size", "kernels", "window", "filter")
_STRIDE = ("stride", "strides")
_UNLESS_ONE = {"dilate": "dilation", "dilation": "dilation", "dilations": "dilation", "group": "groups"}
_NAMED = ("axis", "axes", "perm", "to")
_FLAGS = ("relu", "relu6", "global", "is global")
_ACTIVATIONS = ("fused activation function", "activation type", "nonline mode")
_NO_ACTIVATION = ("NONE", "NO_ACTIVATION", "IDENTITY", "0")


def attributes_in_words(attrs: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """`kernelX=3, kernelY=5` reads as `kernel 5×3`, with height first as in a shape. Absent ones are left out."""
    for name, value in attrs.items():
        stem, axis = found.groups() if (found := _PAIR.fullmatch(name)) else (name, "")
        down, across = next(((stem + y, stem + x) for y, x in _AXES if axis in (y, x)), ("", ""))
        if down in attrs and across in attrs:
            if name == down:
                yield prefix + _spaced(stem), f"{in_words(attrs[down])}×{in_words(attrs[across])}"
        elif isinstance(value, Mapping):
            yield from attributes_in_words(value, f"{prefix}{_spaced(name)}: ")
        elif value is not None and not (isinstance(value, tuple | str) and not value):
            yield prefix + _spaced(name), in_words(value)


def key_attributes(model: Model, op: Op) -> str:
    """Such as `3×3, stride 2, relu`."""
    if not op.attrs or op.declares:
        return ""
    words = dict(attributes_in_words(op.attrs))
    sizes = {name: re.findall(r"-?\d+", text) for name, text in words.items()}
    window = next((sizes[name] for name in _WINDOW if name in sizes), None)
    if window is None and any(name in words for name in _STRIDE):
        window = _filter_size(model, op)
    parts = ["×".join(window)] if window and "0" not in window else []
    for name, label in (dict.fromkeys(_STRIDE, "stride") | _UNLESS_ONE).items():
        if (numbers := sizes.get(name)) and not {"0", "1"}.issuperset(numbers):
            parts.append(f"{label} {'×'.join(numbers[: 1 if len(set(numbers)) == 1 else None])}")
    parts += [f"{name} {words[name].strip('[]').replace(' ', '').lower()}" for name in _NAMED if name in words]
    parts += [name.removeprefix("is ") for name in _FLAGS if words.get(name) == "yes"]
    parts += [words[name].lower() for name in _ACTIVATIONS if words.get(name, "0") not in (*_NO_ACTIVATION, op.variant)]
    return ", ".join(parts)


def in_words(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{name} {words}" for name, words in attributes_in_words(value)) + "}"
    if isinstance(value, tuple | list):
        more = f", and {len(value) - MAX_ITEMS:,} more" if len(value) > MAX_ITEMS else ""
        return f"[{', '.join(map(in_words, value[:MAX_ITEMS]))}{more}]"
    return show_number(value, 6) if isinstance(value, float) else str(value)


def _filter_size(model: Model, op: Op) -> list[str]:
    """Where no attribute states the window, the weights' shape does."""
    shape = model.tensors[op.reads[1]].shape if len(op.reads) > 1 else None
    if shape is None or len(shape) != 4 or None in shape:
        return []
    return [str(size) for size in (shape[1:3] if model.layout is Layout.NHWC else shape[2:])]


def _spaced(name: str) -> str:
    return re.sub(r"(?<=[a-z])[A-Z](?=[a-z])", lambda found: f" {found[0].lower()}", name).replace("_", " ")
