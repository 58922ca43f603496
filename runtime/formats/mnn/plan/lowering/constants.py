"""The ops that MNN runs once, when shapes are set, and the counts that free their results."""

from collections import Counter

from runtime.model import Op, Usage
from runtime.plan.draft import Draft, Section
from runtime.plan.plan import ConstantOp

SPLITS_MODULE = {"If", "Where", "Segment", "Unique", "NonMaxSuppressionV2", "MoE"}

_READS_SHAPES_ONLY = {"Shape", "Rank", "Size", "ZerosLike", "ZeroGrad", "PriorBox"}
_UNREAD_SLOT = {"Interp": 1, "Crop": 1, "Reshape": 1, "Reduction": 1, "Resize": 1, "GridSample": 2}

_SECOND = (
    *("Reshape", "Interp", "Interp3D", "Padding", "Slice", "OneHot", "Transpose", "Col2Im", "Reduction", "Tile"),
    *("BroadcastTo", "ExpandDims", "Squeeze", "Unsqueeze", "Reverse", "ReverseSequence", "CumSum", "Stft"),
)
_SHAPE_SLOTS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("Fill", "RandomUniform", "RandomNormal"), (0,)),
    **dict.fromkeys(_SECOND, (1,)),
    **dict.fromkeys(("ScatterNd", "GatherV2", "LinSpace", "GridSample", "CosineSimilarity"), (2,)),
    **dict.fromkeys(("TopKV2", "SliceTf", "SpaceToBatchND", "BatchToSpaceND"), (1, 2)),
    "Range": (0, 1, 2),
    "CropAndResize": (3,),
    "StridedSlice": (1, 2, 3),
}


def shape_inputs(op: Op) -> list[int]:
    """The tensors whose contents decide the shape of an op's result."""
    slots = _SHAPE_SLOTS.get(op.type, ())
    if op.type == "StridedSlice" and op.attrs.get("fromType") == "ONNX":
        slots = (*slots, 4)
    return [op.reads[slot] for slot in slots if slot < len(op.reads)]


def fold_constants(draft: Draft, section: Section) -> list[Op]:
    """Mark the constant ops and their results, and give the other ops."""
    constant, running = [], []
    for op in section.ops:
        if _is_constant(draft, op):
            draft.mark(op.writes, Usage.CONSTANT)
            constant.append(op)
        else:
            running.append(op)

    # These counts go over the file's ops, not over commands.
    uses = Counter(index for op in section.ops for index in op.reads) + Counter(section.outputs)
    left = {index: uses[index] for op in constant for index in op.writes}
    draft.const_uses.update(left)
    for op in constant:
        releasable = []
        for slot, index in enumerate(op.reads):
            if index in left:
                left[index] -= 1
                if left[index] == 0:
                    releasable.append(slot)
        draft.constant_ops.append(ConstantOp(op.index, tuple(releasable)))
    draft.constant_counts.update(left)
    return running


def _is_constant(draft: Draft, op: Op) -> bool:
    if op.subgraphs or op.type in SPLITS_MODULE or any(index in draft.usage for index in op.writes):
        return False
    read = (index for slot, index in enumerate(op.reads) if slot != _UNREAD_SLOT.get(op.type))
    return op.type in _READS_SHAPES_ONLY or all(draft.usage.get(index) is Usage.CONSTANT for index in read)
