"""What the families of ops share."""

from runtime.primitives import move
from runtime.value import Layout, Value


def converted(x: Value, layout: Layout | None) -> Value:
    """The same image in another layout. Only NHWC orders its axes differently."""
    if x.rank > 2 and (x.layout is Layout.NHWC) != (layout is Layout.NHWC):
        x = move.channels_last(x) if layout is Layout.NHWC else move.channels_first(x)
    return x.with_layout(layout)


def as_nchw(x: Value) -> Value:
    return converted(x, Layout.NCHW)


def like(result: Value, source: Value) -> Value:
    """A channels-first result in the layout of `source`."""
    return converted(result.with_layout(Layout.NCHW), source.layout)
