"""Cutting boxes out of an image, each to one size."""

from runtime.errors import Unsupported
from runtime.formats.mnn.ops.common import as_nchw, like
from runtime.formats.mnn.ops.table import OPS
from runtime.formats.mnn.types import INT
from runtime.primitives import move, resize, rois
from runtime.primitives.elementwise import cast, mul
from runtime.value import Value


@OPS.op("ROIAlign")
def roi_align(
    x: Value,
    boxes: Value,
    images: Value | None = None,
    *,
    pooledHeight: int,
    pooledWidth: int,
    spatialScale: float,
    samplingRatio: int,
    aligned: bool,
    poolType: str,
    outputGrad: bool,
) -> Value:
    """Without `images`, each box begins with the number of its image."""
    if outputGrad:
        raise Unsupported("it computes a gradient")
    boxes = move.flatten(boxes, 1)
    if images is None:
        images, boxes = move.split(boxes, 1, (1, 4))
    pooled = rois.roi_align(
        as_nchw(x),
        boxes,
        cast(images, INT),
        (pooledHeight, pooledWidth),
        scale=spatialScale,
        samples=samplingRatio,
        half_pixel=aligned,
        mode="max" if poolType == "MAXPOOL" else "average",
    )
    return like(pooled, x)


@OPS.op("ROIPooling")
def roi_pooling(
    x: Value, boxes: Value, *, pooledHeight: int, pooledWidth: int, spatialScale: float, outputGrad: bool
) -> Value:
    """The maximum of each bin, with its edges on whole cells. Each box is (image, x1, y1, x2, y2)."""
    if outputGrad:
        raise Unsupported("it computes a gradient")
    images, corners = move.split(move.flatten(boxes, 1), 1, (1, 4))
    pooled = rois.pool_bins(as_nchw(x), mul(corners, spatialScale), cast(images, INT), (pooledHeight, pooledWidth))
    return like(pooled, x)


@OPS.op("CropAndResize")
def crop_and_resize(
    x: Value, boxes: Value, images: Value, size: Value, *, method: str, extrapolationValue: float
) -> Value:
    """TensorFlow's, on NHWC. Each box is (y1, x1, y2, x2) as fractions of the image."""
    mode: resize.Mode = "nearest" if method == "NEAREST" else "linear"
    return rois.crop_and_resize(x, boxes, images, size.ints(), mode, extrapolationValue)
