"""What the families of ops share."""

from collections.abc import Mapping
from typing import Any

from runtime.errors import Unsupported
from runtime.primitives import move, normalize
from runtime.value import Layout, Value


def converted(x: Value, layout: Layout | None) -> Value:
    """The same image in another layout. Only NHWC orders its axes differently."""
    if x.rank > 2 and (x.layout is Layout.NHWC) != (layout is Layout.NHWC):
        x = move.channels_last(x) if layout is Layout.NHWC else move.channels_first(x)
    return x.with_layout(layout)


def normalized(x: Value, axis: int, norm: Mapping[str, Any], gamma: Value | None, beta: Value | None) -> Value:
    """A layer norm or an RMS norm over one axis, as the LayerNorm table `norm` inside a fused op describes it."""
    if norm["group"] > 1:
        raise Unsupported("opscope does not support groups in a fused norm")
    standard = normalize.standardize(x, [axis], norm["epsilon"], centre=not norm["useRMSNorm"])
    return normalize.affine(standard, gamma, beta, axis).with_layout(x.layout)


def as_nchw(x: Value) -> Value:
    return converted(x, Layout.NCHW)


def like(result: Value, source: Value) -> Value:
    """A channels-first result in the layout of `source`."""
    return converted(result.with_layout(Layout.NCHW), source.layout)
