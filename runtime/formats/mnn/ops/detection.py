"""Boxes: suppression, and the SSD heads of Caffe and TensorFlow Lite."""

import math

from runtime.formats.mnn.ops.common import as_nchw
from runtime.formats.mnn.ops.table import OPS
from runtime.formats.mnn.types import INT
from runtime.model import Node
from runtime.primitives import move, ssd
from runtime.primitives.boxes import non_max_suppression
from runtime.primitives.elementwise import binary, mul
from runtime.value import Layout, Value

Floats = tuple[float, ...]


@OPS.op("NonMaxSuppressionV2")
def suppression(
    boxes: Value, scores: Value, limit: Value, overlap: Value | None = None, min_score: Value | None = None
) -> Value:
    """The positions of the boxes kept; or with ONNX's (batch, class, box) scores, all three coordinates."""
    thresholds = overlap.item() if overlap else 0, min_score.item() if min_score else -math.inf
    return non_max_suppression(boxes, scores, limit.item(), *thresholds, INT)


@OPS.op("PriorBox")
def prior_box(
    features: Value,
    image: Value | None = None,
    *,
    flip: bool,
    clip: bool,
    imageWidth: int,
    imageHeight: int,
    stepWidth: int,
    stepHeight: int,
    offset: float,
    variances: Floats,
    minSizes: Floats = (),
    maxSizes: Floats = (),
    aspectRatios: Floats = (),
) -> Value:
    """The corners of the default boxes at every cell, and then their variances."""
    rows, columns = as_nchw(features).shape[2:]
    image_shape = as_nchw(image or features).shape
    width, height = imageWidth or image_shape[3], imageHeight or image_shape[2]
    ratios = [1.0]
    for ratio in aspectRatios:
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    sizes = []
    for place, size in enumerate(minSizes):
        sizes += [(size, size)] + [(math.sqrt(size * large),) * 2 for large in maxSizes[place : place + 1]]
        sizes += [(size * math.sqrt(ratio), size / math.sqrt(ratio)) for ratio in ratios[1:]]
    steps = stepWidth / width or 1 / columns, stepHeight / height or 1 / rows
    fractions = [(across / width, down / height) for across, down in sizes]
    priors = ssd.prior_boxes((columns, rows), steps, fractions, variances, offset=offset, clip=clip)
    return move.reshape(priors, (1, 2, -1, 1)).with_layout(Layout.NC4HW4)


@OPS.op("DetectionOutput")
def detection_output(
    location: Value,
    confidence: Value,
    priors: Value,
    objectness: Value | None = None,
    refinement: Value | None = None,
    *,
    classCount: int,
    nmsThresholdold: float,
    keepTopK: int,
    confidenceThreshold: float,
    objectnessScore: float,
) -> Value:
    """A row of (class, score, corners) for each box, best first. The last two inputs are RefineDet's."""
    scores = move.reshape(confidence, (-1, classCount))
    if objectness is not None:
        foreground = move.slice_axis(move.reshape(objectness, (-1, 2)), 1, 1, None)
        scores = mul(scores, binary("greater_equal", foreground, objectnessScore))
    offsets = [refinement, location] if refinement else [location]
    rows = ssd.detections(priors, offsets, scores, keepTopK, nmsThresholdold, confidenceThreshold)
    return move.unsqueeze(rows, [0, 1]).with_layout(Layout.NC4HW4)


@OPS.op("DetectionPostProcess")
def detection_post_process(encodings: Value, scores: Value, anchors: Value, *, node: Node) -> list[Value]:
    attrs = node.op.attrs
    results = ssd.post_process(
        encodings,
        scores,
        anchors,
        attrs["centerSizeEncoding"],
        max_detections=attrs["maxDetections"],
        max_classes_per_detection=attrs["maxClassesPerDetection"],
        num_classes=attrs["numClasses"],
        nms_score_threshold=attrs["nmsScoreThreshold"],
        nms_iou_threshold=attrs["iouThreshold"],
        detections_per_class=attrs["detectionsPerClass"],
        use_regular_nms=attrs["useRegularNMS"],
    )
    return [each.with_layout(Layout.NCHW) for each in results]
