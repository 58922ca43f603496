"""The default boxes of an SSD detector and its last step, as Caffe and TFLite define them."""

from collections.abc import Sequence

import numpy as np

from runtime.errors import ShapeError
from runtime.primitives import index, move
from runtime.primitives.boxes import best_by_class, count_found, suppress_by_class
from runtime.primitives.core import Kind, derive, discover
from runtime.primitives.elementwise import add, binary, cast, div, mul, select, sub, unary
from runtime.primitives.normalize import per_channel
from runtime.primitives.sort import top_k
from runtime.value import Array, Shape, Value, show_shape


def post_process(
    encodings: Value,
    predictions: Value,
    anchors: Value,
    scales: Sequence[float],
    *,
    max_detections: int,
    max_classes_per_detection: int,
    num_classes: int,
    nms_score_threshold: float,
    nms_iou_threshold: float,
    detections_per_class: int,
    use_regular_nms: bool,
) -> list[Value]:
    """TFLite's. Gives boxes, classes, scores and the count of boxes.

    A first column of `predictions` may be the background. `scales` divide the encodings, (y, x, height, width).
    """
    if predictions.rank != 3 or predictions.shape[2] - num_classes not in (0, 1):
        raise ShapeError(f"predictions of {show_shape(predictions.shape)} do not fit {num_classes} classes")
    boxes = _decoded(move.squeeze(encodings, [0]), anchors, scales)
    scores = move.slice_axis(move.squeeze(predictions, [0]), 1, -num_classes, None)
    # A score that equals the threshold is kept.
    thresholds = nms_iou_threshold, float(np.nextafter(np.float32(nms_score_threshold), np.float32(-np.inf)))
    if use_regular_nms:
        places = best_by_class(boxes, scores, max_detections, detections_per_class, *thresholds)
        rows, classes = binary("floor_div", places, num_classes), binary("floor_mod", places, num_classes)
        chosen = index.gather(move.reshape(scores, [-1]), places)
        columns = [move.unsqueeze(each, [0]) for each in (index.gather(boxes, rows), classes, chosen)]
        found = [_zero_past_end(each, rows, 1) for each in columns]
    else:  # each box stands by its best class, and is listed once for each of its best few
        best, labels = top_k(scores, min(max_classes_per_detection, num_classes), 1, np.int32)
        rows = best_by_class(boxes, move.slice_axis(best, 1, 0, 1), max_detections, max_detections, *thresholds)
        repeated = move.broadcast_to(move.unsqueeze(boxes, [1]), (*best.shape, 4))
        found = [_zero_past_end(index.gather(each, rows), rows, 0) for each in (repeated, labels, best)]
    lists = [_listed(each, max_detections, max_classes_per_detection, use_regular_nms) for each in found]
    return [*lists, move.reshape(cast(count_found(rows), np.float32), [1])]


def _decoded(encodings: Value, anchors: Value, scales: Sequence[float]) -> Value:
    """From offsets against (y, x, height, width) anchors to two corners."""
    offsets = div(cast(move.slice_axis(encodings, 1, 0, 4), np.float64), Value.of(scales, np.float32))
    (shift, growth), (centre, size) = move.split_evenly(offsets, 1, 2), move.split_evenly(anchors, 1, 2)
    middle = cast(add(mul(shift, size), centre), np.float32)
    half = cast(mul(mul(unary("exp", growth), 0.5), size), np.float32)
    return move.concat([sub(middle, half), add(middle, half)], 1)


def _zero_past_end(x: Value, rows: Value, axis: int) -> Value:
    return select(per_channel(binary("less", rows, 0), x.rank, axis), 0, cast(x, np.float32))


def _listed(x: Value, count: int, classes: int, by_class: bool) -> Value:
    """Padded to (1, count × classes, ...)."""
    length = count * classes if by_class else classes
    padded = move.pad(x, [(0, 0), (0, length - x.shape[1]), *[(0, 0)] * (x.rank - 2)])
    return move.reshape(padded, (1, -1, *x.shape[2:]))


def prior_boxes(
    cells: Shape,
    steps: Sequence[float],
    sizes: Sequence[tuple[float, float]],
    variances: Sequence[float],
    *,
    offset: float,
    clip: bool,
) -> Value:
    """Caffe's, as (2, boxes, 4): the corners of a box of each size at every cell, and then their variances.

    Pairs are (x, y). Steps and sizes are fractions of the image, and `offset` is a fraction of a step.
    """
    shape = (2, cells[0] * cells[1] * len(sizes), 4)

    def kernel() -> Array:
        centres = (np.stack(np.meshgrid(*map(np.arange, cells)), -1)[:, :, None] + offset) * steps
        corners = _corners(centres, np.array(sizes))
        return np.reshape([corners.clip(0, 1) if clip else corners, np.broadcast_to(variances, corners.shape)], shape)

    return derive("prior_box", Kind.CREATE, (), shape, np.dtype(np.float32), kernel)


def detections(
    priors: Value, offsets: Sequence[Value], scores: Value, limit: int, max_overlap: float, min_score: float
) -> Value:
    """Caffe's: a row of (class, score, corners) for each box, best first. Each of `offsets` moves the priors on.

    `scores` is (boxes, classes), and class 0 is the background.
    """

    def kernel() -> Array:
        boxes, variances = priors.array.reshape(2, -1, 4)
        for each in offsets:
            shift, growth = np.hsplit(each.array.reshape(-1, 4) * variances, 2)
            centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
            boxes = _corners(centres + shift * sizes, np.exp(growth) * sizes)
        objects = scores.array[:, 1:]
        places = suppress_by_class(boxes, objects, limit, limit, max_overlap, min_score)
        rows, labels = np.divmod(places, objects.shape[1])
        return np.column_stack([labels + 1, objects[rows, labels], boxes[rows]]).astype(np.float32)

    return discover("detection_output", Kind.CHOOSE, (priors, *offsets, scores), kernel)


def _corners(centres: Array, sizes: Array) -> Array:
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], -1)
