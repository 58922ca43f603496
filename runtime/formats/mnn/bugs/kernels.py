"""Ops that MNN computes wrongly for some attributes, shapes or indices."""

import math
from collections.abc import Iterator

from runtime.formats.mnn.bugs.rule import Rule
from runtime.formats.mnn.ops.convolution import window_of
from runtime.formats.mnn.ops.resize import coordinate_mode, resized_axes
from runtime.formats.options import pairs
from runtime.model import Op
from runtime.primitives.window import Window
from runtime.value import Layout, Value, show_shape


def dilated_patches(op: Op, x: Value) -> Iterator[str]:
    """The engine counts the positions of the window as if it were not dilated."""
    window, sizes = window_of(op.attrs), x.shape[2:]
    if window.output(sizes) != Window.of(window.kernel, window.strides, None, window.before, window.after).output(
        sizes
    ):
        yield (
            "MNN 3.6.1 ignores the dilation when it lays out the result of Im2Col, so the result is scrambled. The "
            "converter writes this op for a Conv3d that is dilated in depth. Use a larger kernel filled out with zeros."
        )


def negative_indices(op: Op, _: Value, indices: Value, *__: Value) -> Iterator[str]:
    if indices.size and (lowest := indices.array.min()) < 0:
        yield (
            f"MNN 3.6.1 does not count a negative index of {op.type} from the end, so the index {lowest} reaches the "
            "wrong place. Add the length of the axis to negative indices in the source model."
        )


def scatter_nd(op: Op, indices: Value, updates: Value, shape: Value, *_: Value) -> Iterator[str]:
    """The engine takes a slice to start at axis `depth` of the updates, which is so only for one form of indices."""
    depth = indices.shape[-1]
    copied, whole = math.prod(updates.shape[depth:]), math.prod(shape.ints()[depth:])
    if updates.size and copied != whole:
        yield (
            f"MNN 3.6.1 writes {copied:,} elements in place of {whole:,} for each index of this ScatterNd, because it "
            f"misreads indices of {show_shape(indices.shape)}. Give the indices {depth + 1} axes in the source model."
        )
    else:
        yield from negative_indices(op, updates, indices)


def padding(_: Op, x: Value, widths: Value, *__: Value) -> Iterator[str]:
    edges = pairs(widths.ints())[: x.rank]
    if max(widths.ints(), default=0) > 0:  # An axis whose length stays the same is taken to have no padding.
        wrong = any(before and before + after == 0 for before, after in edges)
    else:  # The start of the input is copied, which is right only if the crop keeps nothing else.
        kept = [size + before + after for size, (before, after) in zip(x.shape, edges, strict=True)]
        first = next((axis for axis, size in enumerate(kept) if size > 1), x.rank)
        wrong = all(kept) and (any(before for before, _ in edges) or kept[first + 1 :] != [*x.shape[first + 1 :]])
    if wrong:
        yield "MNN 3.6.1 ignores the negative amounts of this Padding. Crop with a slice in the source model instead."


def average_pooling(op: Op, x: Value) -> Iterator[str]:
    """SAME padding puts an odd cell at the end, but the engine counts only as many there as at the start."""
    attrs = op.attrs
    if (attrs["type"], attrs["padType"], attrs["countType"]) == ("AVEPOOL", "SAME", "INCLUDE_PADDING"):
        kernel, strides = ((attrs[f"{name}Y"], attrs[f"{name}X"]) for name in ("kernel", "stride"))
        window = Window.of(kernel, strides).same(x.shape[1:3] if x.layout is Layout.NHWC else (*x.shape, 1)[2:4])
        if window.before != window.after and not attrs["isGlobal"]:
            yield (
                "MNN 3.6.1 leaves the last cell of an uneven SAME padding out of the count of an average, so the last "
                "row or column is too large. Pad with a separate op in the source model."
            )


def layer_norm(op: Op, x: Value, *_: Value) -> Iterator[str]:
    if len(stored := {"gamma", "beta"} & op.weights.keys()) == 1:
        yield (
            f"MNN 3.6.1 applies gamma and beta only if a LayerNorm has both, so it ignores this {stored.pop()}. "
            "Store the other one too."
        )
    packed_form = op.attrs["defaultDimentionFormat"] == "NC4HW4"
    axes = [1] if packed_form else [axis % x.rank for axis in op.attrs.get("axis", ())]
    reads_packed = packed_form or (x.layout is Layout.NC4HW4 and axes[-1:] == [x.rank - 1])
    if reads_packed and (math.prod(x.shape[2:]) > 1 or (1 not in axes and x.shape[1] > 1)) and op.attrs["group"] == 1:
        yield (
            "MNN 3.6.1 normalises an NC4HW4 tensor over its channels and at its first pixel only, whatever the axes of "
            "the LayerNorm are. Convert the tensor to NCHW before this op."
        )


def convert_tensor(op: Op, x: Value) -> Iterator[str]:
    if x.rank == 3 and x.layout is Layout.NHWC and op.attrs["dest"] != "NHWC" and min(x.shape[1:]) > 1:
        yield (
            "MNN 3.6.1 reorders the shape but not the data when it converts a tensor of rank 3 from NHWC. Give the "
            "tensor a fourth axis in the source model."
        )


def cubic_resize(op: Op, x: Value, target: Value | None = None) -> Iterator[str]:
    if op.variant == "cubic" and op.attrs["cubicCoeffA"] != -0.75:
        yield (
            f"MNN 3.6.1 ignores the cubicCoeffA of {op.attrs['cubicCoeffA']:g} and always uses -0.75. Use that "
            "coefficient, or a bilinear resize, in the source model."
        )
    elif op.variant == "cubic" and coordinate_mode(op.attrs) in ("HalfPixels", "PytorchHalfPixels"):
        sizes, _ = resized_axes(op.attrs, x, target)
        if any(size > x.shape[axis] > 1 for axis, size in sizes.items()):
            yield (
                "MNN 3.6.1 rounds negative coordinates the wrong way in a cubic resize with half-pixel centres, so the "
                "first rows and columns are wrong. Use align_corners or a bilinear resize in the source model."
            )


def dropout(*_: object) -> Iterator[str]:
    yield "MNN 3.6.1 has no kernel for Dropout, so it cannot run this model. Export the source model in eval mode."


RULES: dict[str, Rule] = {
    "Dropout": dropout,
    **dict.fromkeys(("Gather", "GatherV2", "GatherND", "GatherElements", "ScatterElements"), negative_indices),
    "ScatterNd": scatter_nd,
    "Im2Col": dilated_patches,
    "Padding": padding,
    "Pooling": average_pooling,
    "LayerNorm": layer_norm,
    "ConvertTensor": convert_tensor,
    "Interp": cubic_resize,
}
