"""Pooling."""

from runtime.formats.mnn.ops.common import as_nchw, like
from runtime.formats.mnn.ops.table import OPS
from runtime.formats.mnn.types import INT
from runtime.formats.options import option
from runtime.model import Node
from runtime.primitives import elementwise, move, pool
from runtime.primitives.reduce import reduce
from runtime.primitives.window import Window
from runtime.value import Shape, Value

_REDUCTIONS = {"MAXPOOL": "max", "AVEPOOL": "mean"}


@OPS.op("Pooling")
def pooling(
    x: Value, *, node: Node, type: str, isGlobal: bool, padType: str, ceilModel: bool, countType: str, pads: Shape = ()
) -> list[Value]:
    image, attrs = as_nchw(x), node.op.attrs
    if isGlobal:
        return [like(_global(image, type), x)]
    image = move.unsqueeze(image, [3]) if x.rank == 3 else image
    kernel, strides, before = ((attrs[f"{name}Y"], attrs[f"{name}X"]) for name in ("kernel", "stride", "pad"))
    edges = (pads[0], 0, pads[1], 0) if len(pads) == 2 else pads or before * 2
    window = _padded(Window.of(kernel, strides, None, edges[:2], edges[2:]), padType, image.shape[2:])
    sizes = _places(window, image.shape[2:], ceil=ceilModel and padType == "CAFFE")
    # Unless the file says which, only Caffe's own padX and padY count towards an average.
    counted = countType == "INCLUDE_PADDING" or (countType == "DEFAULT" and padType == "CAFFE" and not pads)
    results = [_pooled(image, window, sizes, type, padding_counts=counted)]
    if len(node.op.outputs) > 1:
        places = pool.max_pool_indices(image, window, ceil=sizes != window.output(image.shape[2:]))
        results.append(elementwise.cast(elementwise.binary("floor_mod", places, image.shape[2] * image.shape[3]), INT))
    return [like(move.squeeze(each, [3]) if x.rank == 3 else each, x) for each in results]


@OPS.op("Pooling3D")
def pooling_3d(
    x: Value, *, type: str, isGlobal: bool, padType: str, kernels: Shape = (), strides: Shape = (), pads: Shape = ()
) -> Value:
    image = as_nchw(x)
    if isGlobal:
        return like(_global(image, type), x)
    window = _padded(Window.of(kernels, strides, None, pads[: len(kernels)]), padType, image.shape[2:])
    if type == "AVEPOOL" and padType == "CAFFE":  # padding counts towards an average, except along the depth
        image = move.pad(image, [(0, 0)] * 3 + [(width, width) for width in window.before[1:]])
        window = Window.of(kernels, strides, None, (window.before[0], *[0] * (len(kernels) - 1)))
    return like(_pooled(image, window, window.output(image.shape[2:]), type, padding_counts=False), x)


def _global(image: Value, kind: str) -> Value:
    return reduce(option("pooling type", kind, _REDUCTIONS), image, range(2, image.rank), keep=True)


def _padded(window: Window, pad_type: str, sizes: Shape) -> Window:
    if pad_type == "SAME":
        return window.same(sizes)
    return window.padded_by([0] * len(sizes)) if pad_type == "VALID" else window


def _places(window: Window, sizes: Shape, *, ceil: bool) -> Shape:
    """A kernel larger than the image has one place, and with `ceil` the last may start in the padding."""
    parts = zip(sizes, window.before, window.after, window.kernel, window.strides, strict=True)
    return tuple(
        (max(size + before + after - kernel, 0) + (step - 1 if ceil else 0)) // step + 1
        for size, before, after, kernel, step in parts
    )


def _pooled(image: Value, window: Window, sizes: Shape, kind: str, *, padding_counts: bool) -> Value:
    # How far the last window starts past the image, where it would meet nothing.
    parts = zip(sizes, window.strides, window.before, image.shape[2:], strict=True)
    beyond = [max((count - 1) * step - before - size + 1, 0) for count, step, before, size in parts]
    if option("pooling type", kind, _REDUCTIONS) == "max":
        image = move.pad(image, [(0, 0), (0, 0), *((0, extra) for extra in beyond)], "edge")
        return pool.max_pool(image, window, sizes=sizes)
    if not any(beyond):
        return pool.average_pool(image, window, count="padded" if padding_counts else "image", sizes=sizes)
    kept = tuple(count - -(-extra // step) for count, extra, step in zip(sizes, beyond, window.strides, strict=True))
    inside = _pooled(image, window, kept, kind, padding_counts=padding_counts)
    return move.pad(inside, [(0, 0), (0, 0), *((0, count - some) for count, some in zip(sizes, kept, strict=True))])
