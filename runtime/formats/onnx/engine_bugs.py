"""Where onnxruntime's CPU kernels depart from the definitions of ops. Each condition is tested on the engine."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import TypeAlias

import numpy as np

from runtime.call import guarded, run_op
from runtime.errors import NotKnownYet, RunError
from runtime.formats.format import EngineBug
from runtime.formats.onnx.ops.convolution import window_of
from runtime.formats.onnx.type_errors import type_errors
from runtime.model import Model, Node, Op
from runtime.primitives.window import Window
from runtime.value import Shape, Value

_ENGINE = "onnxruntime 1.32"
_USE_PADS = "Give the op explicit `pads` in place of `auto_pad`."

Rule: TypeAlias = Callable[[Node], str | None]


def engine_bugs(model: Model, values: Mapping[int, Value]) -> Iterator[EngineBug]:
    yield from type_errors(model, values)
    for op in model.ops:
        rule = _RULES.get(op.type) if op.supported and op.variant in ("", "com.microsoft") else None
        if rule and (message := _applied(rule, model, op, values)):
            yield EngineBug(op.index, message)


def _applied(rule: Rule, model: Model, op: Op, values: Mapping[int, Value]) -> str | None:
    """A rule says nothing if a shape or a value that it needs is unknown, or if the op is malformed."""
    known = {index: value for index in op.reads if (value := model.tensors[index].stored_value() or values.get(index))}
    if known.keys() == set(op.reads):
        node = Node(model, op, tuple(None if index is None else known[index] for index in op.inputs), {})
        with suppress(NotKnownYet, RunError):
            return guarded(op, lambda: rule(node))
    return None


def _input(node: Node, slot: int) -> Value:
    if (value := node.inputs[slot]) is None:
        raise NotKnownYet
    return value


def _area(node: Node) -> Shape:
    shape = _input(node, 0).shape
    return shape[1:-1] if node.op.attrs.get("channels_last") else shape[2:]


def _engine_padding(area: Shape, window: Window) -> list[int]:
    """The engine's total SAME padding of each axis, which ignores dilation and may be negative."""
    return [
        -size % step + kernel - step for size, kernel, step in zip(area, window.kernel, window.strides, strict=True)
    ]


def _same_convolution(node: Node) -> str | None:
    mode = node.op.attrs.get("auto_pad")
    if mode not in ("SAME_UPPER", "SAME_LOWER"):
        return None
    window = window_of(node, _area(node), _input(node, 3 if node.op.type == "QLinearConv" else 1).shape[2:])
    if max(window.dilations) > 1:
        return f"{_ENGINE} fails on a dilated convolution with SAME padding. {_USE_PADS}"
    if min(_engine_padding(_area(node), window)) <= (-3 if mode == "SAME_UPPER" else -4):
        return (
            f"{_ENGINE} reads the wrong pixels here. The stride is so much larger than the kernel that its SAME "
            f"padding is negative, and it skips the first rows or columns. {_USE_PADS}"
        )
    return None


def _same_pooling(node: Node) -> str | None:
    mode, area = node.op.attrs.get("auto_pad"), _area(node)
    if mode not in ("SAME_UPPER", "SAME_LOWER") or node.op.attrs.get("ceil_mode"):
        return None
    window = window_of(node, area)
    totals, dilated = _engine_padding(area, window), max(window.dilations) > 1
    before = tuple(int((total + (mode == "SAME_LOWER")) / 2) for total in totals)
    spans = ((kernel - 1) * gap + 1 for kernel, gap in zip(window.kernel, window.dilations, strict=True))
    parts = zip(area, totals, spans, window.strides, strict=True)
    sizes = tuple(int((size + total - span) / step) + 1 for size, total, span, step in parts)
    if (before, sizes) == (tuple(window.before), window.output(area)):
        plain_max = node.op.type == "MaxPool" and not dilated and len(node.op.outputs) == 1
        if not (plain_max and min(totals) < 0 and _input(node, 0).dtype in (np.float32, np.float16)):
            return None
    if dilated:
        cause = "It leaves the dilation out when it computes SAME padding"
    else:
        cause = "The stride is larger than the window, and it makes the SAME padding negative"
    return f"{_ENGINE} gives another result here, or fails. {cause}. {_USE_PADS}"


def _same_size_resize(node: Node) -> str | None:
    x, op = _input(node, 0), node.op
    operands = dict(zip(op.inputs, node.inputs, strict=True))

    def resized(image: Value) -> Value:
        return run_op(node.model, op, (operands | {op.inputs[0]: image}).get)[op.writes[0]]

    if resized(x.without_data()).shape != x.shape:
        return None
    probe = Value.of(np.random.default_rng(0).random(x.shape, np.float32))
    if np.allclose(resized(probe).array, probe.array, atol=1e-3):
        return None
    return (
        f"{_ENGINE} copies the input here, because the result has the same size, although the op asks for resampling. "
        "If a copy is meant, remove the op; if not, use GridSample."
    )


def _prompt_positions(node: Node) -> str | None:
    if not node.op.attrs.get("do_rotary") or len(node.inputs) < 10 or any(node.inputs[16:]):
        return None
    ids, tokens = _input(node, 9).array, _input(node, 0).shape[1]
    if _input(node, 6).item() != tokens or (ids == ids.flat[0] + np.arange(tokens)).all():
        return None
    return (
        f"{_ENGINE} reads only the first of a prompt's position_ids and counts on from it, but these positions are "
        "not consecutive or differ within the batch. Apply RotaryEmbedding before the op in place of do_rotary."
    )


def _routing_weights(node: Node) -> str | None:
    attrs = node.op.attrs
    if attrs.get("normalize_routing_weights") or any(node.inputs[14:]) or attrs.get("k", 1) >= _input(node, 1).shape[1]:
        return None
    return (
        f"{_ENGINE} scales the weights of the chosen experts to a sum of 1, although normalize_routing_weights is 0. "
        "Pass the softmax of the router's logits as the input router_weights."
    )


_RULES: dict[str, Rule] = {
    **dict.fromkeys(("Conv", "ConvInteger", "FusedConv", "QLinearConv"), _same_convolution),
    **dict.fromkeys(("AveragePool", "LpPool", "MaxPool"), _same_pooling),
    **dict.fromkeys(("Resize", "Upsample"), _same_size_resize),
    "QMoE": _routing_weights,
    "GroupQueryAttention": _prompt_positions,
}
