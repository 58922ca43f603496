"""Indexing, reshaping and resampling."""

from __future__ import annotations

import megengine as mge
import megengine.functional as F
import numpy as np

from .case import Outputs, RandomInputs, case, floats, ints, named, op

BORDERS = ("replicate", "reflect", "reflect_101", "wrap", "constant")


@case("v1")
def indexing(rng: RandomInputs) -> Outputs:
    x = rng.input(rng.floats(3, rng.size(3, 4), 3, rng.size(3, 4)))
    matrix = rng.input(rng.floats(4, rng.size(4, 6)))
    i, j = rng.input(rng.ints(2, low=-3, high=2)), rng.input(rng.ints(2, 1, low=0, high=2))
    rows, labels = rng.input(ints([3, 0])), rng.input(rng.ints(4, low=0, high=3))
    yield "sliced", x[1:, ::-2, -2:9, :-1]
    yield "backwards", matrix[3:0:-2, -1::-1]
    yield "picked", x[-1, :, 1]
    yield "element", matrix[2, -1]
    yield "picked_at_run_time", matrix[rows[0]]
    yield "embedding", F.embedding(j, matrix)
    yield "adjacent", x[:, i, j]
    yield "apart", x[:, i, 1:, j]
    yield "with_scalar", x[0, :, i]
    yield "gathered", F.gather(matrix, 0, j)
    yield "one_hot_pick", F.indexing_one_hot(matrix, labels, 1)
    yield "one_hot", F.one_hot(labels, 5)
    yield "scattered", F.scatter(matrix * 2, 1, j, rng.weight(2, 1))
    both = [(0, False, False, False, True), (1, False, False, False, True)]
    yield "mesh", op("MeshIndexing", matrix, rows, labels, items=both)
    yield "batched_mesh", op("BatchedMeshIndexing", matrix[:2], j, items=both[1:])
    yield "set_mesh", op("SetMeshIndexing", matrix, rng.weight(2, 2), rows, rows, items=both)
    yield "add_mesh", op("IncrMeshIndexing", matrix, rng.weight(2, 4), rows, labels, items=both)
    for name in ("BatchedSetMeshIndexing", "BatchedIncrMeshIndexing"):
        yield name, op(name, matrix[:2], rng.weight(2, 1), j, items=both[1:])
    yield "add_vectors", op("IndexingIncrMultiAxisVec", matrix, rng.weight(4), labels, labels, items=both)
    start = mge.tensor(2, dtype="int32")
    yield "add_slice", op("IncrSubtensor", matrix, matrix[:, :-2], start, items=[(1, True, False, False, False)])
    for name, where in (("set_slice", np.s_[1:, ::2]), ("set_row", 2), ("set_rows", rows), ("set_mask", matrix > 0)):
        target = matrix + 1
        target[where] = 7.0
        yield name, target
    yield "masked", op("MaskedFill", x, x[:, :, 0, 0] > 0, value=2.5)
    yield from named(("taken", "taken_at"), F.cond_take(matrix > 0.2, matrix))


@case("v1", "default")
def shaping(rng: RandomInputs) -> Outputs:
    x = rng.input(rng.floats(2, 4, *rng.sizes(2, 3)))
    matrix = rng.input(rng.floats(*rng.sizes(3, 5)))
    yield "reshaped", x.reshape(4, -1)
    yield "shuffled", op("Dimshuffle", F.expand_dims(matrix, 1), pattern=[-1, 2, -1, 0])
    yield "squeezed", F.squeeze(F.expand_dims(matrix, (0, 3)), 0)
    yield "tiled", F.tile(matrix, (2, 1))
    yield "rolled", F.roll(matrix, 2, 1)
    yield "stacked", F.stack([matrix, -matrix], 1)
    yield from named(("part0", "part1", "part2"), F.split(x, [1, 2], 1))
    yield "pixel_shuffle", F.pixel_shuffle(x, 2)
    for mode in ("constant", "edge", "reflect"):
        yield f"pad_{mode}", F.pad(matrix, (rng.sizes(0, 2), rng.sizes(1, 2)), mode, 1.5)
    for k in (-1, 2):
        yield f"diagonal_{k}", F.diag(matrix, k)
        yield f"from_diagonal_{k}", F.diag(matrix[0], k)
    yield "eye", op("Eye", mge.tensor([3, 4], dtype="int32"), k=1, dtype="float32", comp_node="xpux") * matrix[0, 0]
    yield "linspace", F.linspace(matrix[0, 0], 3, 5)


@case("v1")
def resizing(rng: RandomInputs) -> Outputs:
    x, volume = rng.image(2), rng.input(rng.floats(1, 1, *rng.sizes(2, 3, 3)))
    last, pixels = rng.input(rng.floats(1, 4, 5, 3)), rng.input(rng.ints(1, 1, 4, 5, low=0, high=255).astype("u1"))
    for mode in ("nearest", "linear", "cubic"):
        yield mode, op("Resize", x, mge.tensor(rng.sizes(2, 9), dtype="int32"), imode=mode, format="NCHW")
        yield f"{mode}_nhwc", op("Resize", last, mge.tensor(rng.sizes(2, 7), dtype="int32"), imode=mode, format="NHWC")
    line = rng.input(rng.floats(1, 1, 2, rng.size(2, 40)))
    yield "nearest_long", F.vision.interpolate(line, (1, rng.size(30, 90)), mode="nearest")
    yield "bytes", op("Resize", pixels, mge.tensor([5, 7], dtype="int32"), imode="linear", format="NCHW")
    yield "corners", F.vision.interpolate(x, rng.sizes(2, 7), align_corners=True)
    for corners in (False, True):
        size = rng.sizes(2, 4, 3)
        yield f"trilinear_{corners}", F.vision.interpolate(volume, size, mode="trilinear", align_corners=corners)
    yield "RGB2GRAY", F.vision.cvt_color(last, "RGB2GRAY")
    photo = rng.input(rng.ints(1, 2, 3, 4, low=0, high=255).astype("u1"))
    for mode in ("RGBA2GRAY", "RGBA2BGR", "RGB2BGR", "BGR2GRAY"):
        yield mode, F.vision.cvt_color(photo[..., : mode.index("2")], mode)
    yield "GRAY2RGB", F.vision.cvt_color(last[..., :1], "GRAY2RGB")


@case("v1")
def warping(rng: RandomInputs) -> Outputs:
    x = rng.image(2, batch=2)
    last = x.transpose(0, 2, 3, 1)
    matrices = rng.input(np.eye(3, dtype="float32") + rng.floats(2, 3, 3) * floats([[1], [1], [0.03]]) * 2)
    places = rng.input(rng.floats(2, 2, 3, 2, low=-9, high=14))
    for border in BORDERS:
        yield f"perspective_{border}", F.warp_perspective(x, matrices, (2, 4), border_mode=border, border_val=0.5)
        yield f"remap_{border}", F.remap(x, places, border_mode=border, scalar=0.5)
    yield "remap_nearest", F.remap(x, places, interp_mode="nearest")
    yield "perspective_nhwc", F.warp_perspective(last, matrices, (3, 2), format="NHWC")
    yield "perspective_chosen", F.warp_perspective(x, matrices, (3, 2), mat_idx=mge.tensor([1, 1], dtype="int32"))
    yield "perspective_nearest", F.warp_perspective(last, matrices, (3, 2), format="NHWC", interp_mode="nearest")
    for format, image in (("NCHW", x), ("NHWC", last)):
        yield f"affine_{format}", F.warp_affine(image, matrices[:, :2], (3, 3), "constant", 0.5, format)
    yield "affine_nearest", F.warp_affine(last, matrices[:, :2], (3, 3), "wrap", 0, "NHWC", "nearest")
    corners = rng.floats(3, 2, low=-2, high=9)
    rois = rng.input(np.float32(np.c_[[0, 1, 1], corners, corners + rng.floats(3, 2, low=0, high=9)]))
    for mode in ("max", "average"):
        yield f"roi_align_{mode}", F.vision.roi_align(x, rois, (2, 3), mode, 0.5, rng.sizes(1, 3), mode == "max")
        yield f"roi_pooling_{mode}", F.vision.roi_pooling(x, rois, (2, 3), mode, 0.5)
    corners = rng.floats(12, 2, low=0, high=4)
    boxes = rng.input(np.c_[corners, corners + rng.floats(12, 2, low=2, high=4)])
    yield "nms", F.vision.nms(boxes, rng.input(rng.floats(12)), 0.3, 10)
