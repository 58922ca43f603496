"""Which tensors are channels-last images.

The stored format is no guide: nearly everything says NHWC, attention heads included. So the label starts at the ops
that only take NHWC, and spreads through those that leave the axes where they are.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from runtime.formats.ms.ops.elementwise import ELEMENTWISE
from runtime.formats.ms.weights import Record, is_stored
from runtime.model import Op

_ON_IMAGES = {
    *("Conv2DFusion", "Conv2dTransposeFusion", "AdderFusion", "AvgPoolFusion", "MaxPoolFusion", "Resize", "LRN"),
    *("BatchNorm", "FusedBatchNorm", "DepthToSpace", "SpaceToDepth", "CropAndResize", "ROIPooling"),
    *("BatchToSpace", "BatchToSpaceND", "SpaceToBatch", "SpaceToBatchND"),
    *("Conv2D", "DepthwiseConv2D", "DeConv2D", "DeDepthwiseConv2D", "Pooling"),  # version 1.0
}
_KEEP_ALL_AXES = {*ELEMENTWISE, "Concat"}
_KEEP_FIRST_AXES = {
    *(
        "BiasAdd",
        "Cast",
        "Crop",
        "CumSum",
        "Dropout",
        "L2NormalizeFusion",
        "LayerNormFusion",
        "LogSoftmax",
        "PadFusion",
    ),
    *("PReLUFusion", "QuantDTypeCast", "ReverseV2", "ScaleFusion", "SliceFusion", "Softmax", "Split", "StridedSlice"),
    "TileFusion",
}


def with_stored_format(op: Op, records: Sequence[Record]) -> Op:
    """InstanceNorm is the one kernel that follows its input's stored format, so it gets that as an attribute.

    The kernels of convolutions, pools and their like refuse channels-first images.
    """
    stored = records[op.reads[0]]["format"] if op.reads else None
    if op.type == "InstanceNorm" and stored:
        return replace(op, attrs={**op.attrs, "format": stored})
    if op.type in _ON_IMAGES and "BatchNorm" not in op.type and stored == op.attrs.get("format") == "NCHW":
        return replace(op, problem="it takes an NCHW image, which neither opscope nor the engine's CPU kernel supports")
    return op


def channels_last_tensors(ops: Sequence[Op], records: Sequence[Record], inputs: Collection[int]) -> set[int]:
    waiting = [index for index in inputs if records[index]["format"] == "NHWC" and records[index]["dims"]]
    alike: dict[int, list[int]] = {}
    for op in ops:
        tensors = (*(op.reads if op.type in _KEEP_ALL_AXES else op.reads[:1]), *op.writes)
        if op.type in _ON_IMAGES or (op.type == "InstanceNorm" and op.attrs.get("format") == "NHWC"):
            waiting += tensors
        elif op.writes and (op.type in _KEEP_ALL_AXES or op.type in _KEEP_FIRST_AXES or op.attrs.get("keep_dims")):
            for index in tensors:
                alike.setdefault(index, []).append(op.writes[0])
                alike.setdefault(op.writes[0], []).append(index)
    found: set[int] = set()
    while waiting:
        record = records[index := waiting.pop()]
        may_be_image = len(record["dims"]) == 4 if record["dims"] else not is_stored(record)
        if may_be_image and index not in found:
            found.add(index)
            waiting += alike.get(index, ())
    return found
