"""Ops on NHWC images: convolutions, pools and resizing."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from runtime.errors import ShapeError, Unsupported
from runtime.formats.ms.ops.elementwise import activated
from runtime.formats.ms.ops.table import OPS
from runtime.model import Node, Trait
from runtime.primitives import move, resize
from runtime.primitives.conv import conv, conv_transpose, spread
from runtime.primitives.move import channels_first, channels_last
from runtime.primitives.pool import average_pool, max_pool
from runtime.primitives.window import Window
from runtime.value import Shape, Value, is_float, show_shape

Ints = Sequence[int]

_CLIPS = {"RELU": (0, None), "RELU6": (0, 6)}
_METHODS: dict[str, resize.Mode] = {"LINEAR": "linear", "NEAREST": "nearest", "CUBIC": "cubic"}


@OPS.op("Conv2DFusion")
def conv2d(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    stride: Ints = (),
    dilation: Ints = (),
    pad_mode: str,
    pad_list: Ints = (),
    group: int,
    activation_type: str,
) -> Value:
    window = _window(weight.shape[1:3], stride, dilation, pad_mode, pad_list)
    window = window.same(x.shape[1:3]) if pad_mode == "SAME" else window
    limits = _CLIPS.get(activation_type)
    y = conv(channels_first(x), channels_first(weight), bias, window, groups=group or weight.shape[0], limits=limits)
    return channels_last(y if limits else activated(y, activation_type))


@OPS.op("Conv2dTransposeFusion")
def conv2d_transpose(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    stride: Ints = (),
    dilation: Ints = (),
    pad_mode: str,
    pad_list: Ints = (),
    group: int,
    output_paddings: Ints = (),
    activation_type: str,
) -> Value:
    window = _window(weight.shape[1:3], stride, dilation, pad_mode, pad_list)
    area, extra = x.shape[1:3], output_paddings or (0, 0)
    full = spread(area, window)
    if pad_mode == "SAME":
        sizes = [size * step + more for size, step, more in zip(area, window.strides, extra, strict=True)]
        cut = [math.trunc((whole - size) / 2) for whole, size in zip(full, sizes, strict=True)]
        window = Window.of(window.kernel, window.strides, window.dilations, cut)
    else:
        sizes = [n - a - b + more for n, a, b, more in zip(full, window.before, window.after, extra, strict=True)]
    y = conv_transpose(
        channels_first(x), channels_first(weight), bias, window, groups=group or weight.shape[0], sizes=sizes
    )
    return channels_last(activated(y, activation_type))


def _pool(
    pool: Callable[..., Value],
    x: Value,
    *,
    node: Node,
    kernel_size: Ints = (),
    strides: Ints = (),
    pad: Ints = (),
    pad_mode: str,
    round_mode: str,
    activation_type: str,
) -> Value:
    if x.rank != 4:
        raise ShapeError(f"it pools 4-D images, and is given {show_shape(x.shape)}; the engine's result is meaningless")
    area = x.shape[1:3]
    if node.op.attrs["global"]:
        window, sizes = Window.of(area), None
    elif pad_mode == "SAME":
        window, sizes = _window(kernel_size, strides, (), pad_mode, ()).same(area), None
    else:
        window = _window(kernel_size, strides, (), pad_mode, pad)
        sizes = _window_counts(area, window, round_mode)
    return channels_last(activated(pool(channels_first(x), window, sizes=sizes), activation_type))


OPS.op("MaxPoolFusion")(partial(_pool, max_pool))
OPS.op("AvgPoolFusion")(partial(_pool, average_pool))


@OPS.op("Resize", traits=Trait.RESIZES)
def resize_image(
    x: Value,
    target: Value | None = None,
    *,
    method: str,
    new_height: int,
    new_width: int,
    preserve_aspect_ratio: bool,
    coordinate_transform_mode: str,
    cubic_coeff: float,
) -> Value:
    """As the engine does it, which reads neither `nearest_mode` nor `exclude_outside`, and never samples before 0."""
    if method not in _METHODS or preserve_aspect_ratio or x.rank != 4:
        raise Unsupported(f"opscope cannot resize {show_shape(x.shape)} by {method}, or keep an aspect ratio")
    sizes = _resized(x.shape[1:3], target) if target else (new_height, new_width)
    rule = coordinate_transform_mode.lower()
    axes = [resize.mapping(axis, x.shape[axis], size, rule) for axis, size in enumerate(sizes, start=1)]
    if method == "CUBIC" and rule == "half_pixel":
        return _with_clamped_start(x, axes, cubic_coeff)
    rounding = "round_prefer_ceil" if rule == "align_corners" else "floor"
    return resize.resize(x, axes, _METHODS[method], rounding=rounding, cubic_a=cubic_coeff)


def _with_clamped_start(x: Value, axes: Sequence[resize.AxisMapping], cubic_a: float) -> Value:
    """The places before the first pixel all take that pixel, where a cubic would overshoot it."""
    for line in axes:
        early = min(max(math.ceil(-line.offset / line.step), 0), line.size)
        start = resize.AxisMapping(line.axis, early, 0)
        rest = resize.AxisMapping(line.axis, line.size - early, line.step, line.offset + early * line.step)
        parts = [resize.resize(x, [part], "cubic", cubic_a=cubic_a) for part in (start, rest) if part.size]
        x = move.concat(parts, line.axis)
    return x


def _resized(area: Shape, target: Value) -> Shape:
    """The target holds sizes, or scales if it is of floats, or one zoom factor as Caffe has it."""
    numbers = target.array.ravel()
    if numbers.size == 1:
        return tuple((size - 1) * int(numbers[0]) + 1 for size in area)
    numbers = numbers[1:3] if numbers.size == 4 else numbers
    if is_float(target.dtype):
        return tuple(math.floor(scale * size + 0.5) for scale, size in zip(numbers, area, strict=True))
    return tuple(numbers.tolist())


def _window(kernel: Ints, strides: Ints, dilations: Ints, pad_mode: str, pads: Ints) -> Window:
    """Pads run top, bottom, left, right. Models from MindSpore itself can list steps for all four axes."""
    if pad_mode not in ("PAD", "SAME", "VALID"):
        raise Unsupported(f"opscope does not know the padding {pad_mode}")
    pads = pads if pad_mode == "PAD" else ()
    return Window.of(kernel[-2:], strides[-2:], dilations[-2:], pads[0::2], pads[1::2])


def _window_counts(area: Shape, window: Window, round_mode: str) -> Shape:
    """The engine keeps a last window that starts in the padding, and gives one even where none fits."""
    if round_mode not in ("FLOOR", "CEIL") or len(area) != len(window.kernel):
        raise ShapeError(
            f"a window of {show_shape(window.kernel)} cannot slide over {show_shape(area)} by {round_mode}"
        )
    rounded = math.ceil if round_mode == "CEIL" else math.floor
    parts = zip(area, window.before, window.after, window.kernel, window.strides, strict=True)
    return tuple(
        max(rounded((size + before + after - reach) / step) + 1, 1) for size, before, after, reach, step in parts
    )
