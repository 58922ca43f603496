"""Regions of interest, each a row of (image, left, top, right, bottom), and suppression of overlapping boxes."""

import math

import numpy as np

from runtime.formats.mge.ops.common import SCRATCH
from runtime.formats.mge.ops.table import OPS
from runtime.primitives import create, move
from runtime.primitives.boxes import non_max_suppression
from runtime.primitives.elementwise import add, cast, clip, div, mul, sub
from runtime.primitives.reduce import arg_extreme, reduce
from runtime.primitives.remap import remap
from runtime.primitives.rois import pool_bins
from runtime.value import Shape, Value


@OPS.op("ROIAlign")
def roi_align(
    x: Value, rois: Value, *, mode: str, spatial_scale: float, offset: float, pooled: Shape, sample: Shape
) -> list[Value]:
    """Outside the image there are zeros. The second output says which sample was the largest."""
    images, *corners = move.unstack(move.reshape(cast(rois, np.float32), (rois.shape[0], 5, 1, 1, 1, 1)), 1)
    left, top, right, bottom = (sub(mul(each, spatial_scale), offset) for each in corners)

    def places(axis: int, start: Value, stop: Value) -> Value:
        bins = move.reshape(create.arange(0, pooled[axis], 1, np.float32), (-1,) + (1,) * (3 - axis))
        within = move.reshape(create.arange(0.5, sample[axis], 1, np.float32), (-1,) + (1,) * (1 - axis))
        return add(start, mul(div(clip(sub(stop, start), 0, None), pooled[axis]), add(bins, div(within, sample[axis]))))

    owners = move.reshape(cast(images, np.int32), (images.size,))
    points = remap(x, places(0, top, bottom), places(1, left, right), "constant", images=owners)
    points = move.reshape(points, (*points.shape[:4], math.prod(sample)))
    if mode == "MAX":
        return [reduce("max", points, [4]), arg_extreme(points, 4, np.int32)]
    return [reduce("mean", points, [4]), SCRATCH]


@OPS.op("ROIPooling")
def roi_pooling(x: Value, rois: Value, target: Value, *, mode: str, scale: float) -> list[Value]:
    images, boxes = move.split(rois, 1, (1, 4))
    return [pool_bins(x, mul(boxes, scale), images, target.ints(), average=mode == "AVERAGE"), SCRATCH]


@OPS.op("NMSKeepMGB")
def nms_keep(boxes: Value, *, iou_thresh: float, max_output: int) -> list[Value]:
    """The boxes come best first. Gives the positions kept, filled up with the last of them, and their number."""
    ranks = create.arange(0, -boxes.shape[1], -1, np.float64)
    kept = [
        non_max_suppression(each, ranks, max_output, iou_thresh, -math.inf, np.int32) for each in move.unstack(boxes, 0)
    ]
    rows = [move.pad(each, [(0, max_output - each.size)], "edge" if each.size else "constant") for each in kept]
    return [move.stack(rows, 0), Value.of([each.size for each in kept], np.int32)]
