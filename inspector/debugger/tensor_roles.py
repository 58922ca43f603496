"""Telling class scores, detections and images from other tensors, by their shape, contents and place in the model."""

import math
import re
from dataclasses import replace

import numpy as np

from inspector.debugger.class_names import vocabulary_at
from inspector.debugger.core import Debugger
from inspector.inputs.carry import is_cache
from inspector.inputs.tokenizer import tokenizer_path
from runtime.display.interpretation import Detection, Interpretation, ValueMode
from runtime.display.scores import ClassNames, ScoreKind, line_through, probabilities, top_indices
from runtime.model import Model
from runtime.value import Array, Layout, Value, is_float

MAX_OPS_TO_OUTPUT = 4  # Logits are often followed by a softmax, a reshape and a cast.
MIN_VOCABULARY = 16
MIN_IMAGE_SIDE = 8
MIN_DETECTOR_ASPECT = 8  # A detector has many more candidates than numbers for each.
MIN_QUERIES = 8
MAX_DETECTIONS = 5
MAX_LOGIT = 50  # Larger numbers are more likely to be coordinates.
_SCORES_NAME = re.compile("logit|prob|class|softmax|score", re.IGNORECASE)
_FEATURES_NAME = re.compile("embed|feat|hidden|pool|state|box|landmark", re.IGNORECASE)
_BOX = ("box",) * 4


def interpret(debugger: Debugger, tensor: int, value: Value, real: Array) -> Interpretation:
    model = debugger.model
    if (image := _image(value)) is not None:
        mode = ValueMode.COLOUR if _may_be_image(model, tensor) else ValueMode.MAP
        return replace(image, mode=mode, is_bgr=(debugger.job.options.channels or "").lower() == "bgr")
    if real.size < 2 or not is_float(real.dtype) or not _leads_to_output(model, tensor):
        return Interpretation()
    live = [axis for axis, size in enumerate(real.shape) if size > 1]
    is_output, given = tensor in model.outputs, debugger.class_names
    class_axes = [1, live[-1]] if real.ndim == 4 and value.layout is not Layout.NHWC and 1 in live else [live[-1]]
    for axis in class_axes:
        if names := names_for(debugger, real.shape[axis]):
            return _class_scores(real, axis, names)
    if len(live) == 2 and (detector := _detector(real, live, given, is_output)):
        return detector
    axis = class_axes[0]
    if len(live) > 2:
        return Interpretation()
    if not _looks_like_scores(real, axis, model.labels[tensor]):
        return Interpretation(class_axis=axis)
    return replace(_class_scores(real, axis, None), note=_mismatch(given, real.shape[axis]))


def names_for(debugger: Debugger, length: int) -> ClassNames | None:
    """The class names that the user gave, or else the model's vocabulary, if they fit an axis of this length."""
    names, job = debugger.class_names, debugger.job
    if names is None and length >= MIN_VOCABULARY and (path := tokenizer_path(job.model.path, job.options.tokenizer)):
        names = vocabulary_at(path)
    return names.fitted_to(length) if names else None


def _leads_to_output(model: Model, tensor: int) -> bool:
    """Whether only a few ops lie between it and an output, none of which has weights or mixes in another result."""
    for _ in range(MAX_OPS_TO_OUTPUT):
        readers = model.readers.get(tensor, ())
        if tensor in model.outputs or len(readers) != 1:
            break
        op = model.ops[readers[0]]
        others = [model.tensors[each].data for each in op.reads if each != tensor]
        if op.weights or not op.writes or any(data is None or math.prod(data.shape) > 8 for data in others):
            break
        tensor = op.writes[0]
    return tensor in model.outputs and tensor in model.producer


def _may_be_image(model: Model, tensor: int) -> bool:
    """Only inputs and outputs open in colour, and not a decoder's cache that happens to have three heads."""
    caches = [each for each in model.inputs if is_cache(model.tensors[each])]
    return tensor not in caches if tensor in model.inputs else tensor in model.outputs and not caches


def _image(value: Value) -> Interpretation | None:
    shape, last = value.shape, value.rank - 1
    if value.rank not in (3, 4):
        return None
    for axis in (last, last - 2) if value.layout is Layout.NHWC else (last - 2, last):
        rows, columns = (each for each in range(last - 2, last + 1) if each != axis)
        if shape[axis] == 3 and min(shape[rows], shape[columns]) >= MIN_IMAGE_SIDE:
            return Interpretation(axes=(rows, columns, axis), colour_axis=axis)
    return None


def _class_scores(real: Array, axis: int, names: ClassNames | None) -> Interpretation:
    """A language model's answer is at its last position. A map of classes for each pixel stays a map."""
    if axis != real.ndim - 1 and math.prod(real.shape[axis + 1 :]) > 1:
        return Interpretation(class_axis=axis, names=names)
    place = [0] * real.ndim
    if names and names.are_tokens and axis:
        place[axis - 1] = real.shape[axis - 1] - 1
    place[axis] = int(top_indices(line_through(real, place, axis), 1)[0])
    is_map = real.ndim == 4 and min(real.shape[1:3]) > 1
    scores = Interpretation(ValueMode.MAP if is_map else ValueMode.TOP, None, tuple(place), axis, names)
    return scores if is_map or (names and names.are_tokens) else _with_background(real, scores)


def _with_background(real: Array, scores: Interpretation) -> Interpretation:
    """Most of DETR's queries choose "no object", and most CTC frames choose the blank. The others are the answer."""
    table = real.reshape(-1, real.shape[scores.class_axis or 0])
    winners = table.argmax(1)
    background = int(np.bincount(winners).argmax())
    others = np.flatnonzero(winners != background)
    if scores.class_axis != real.ndim - 1 or real.ndim < 3 or not 0 < len(others) * 2 <= len(table) >= MIN_QUERIES:
        return scores
    best = probabilities(table[others], ScoreKind.of(real.min(), real.max())).max(1)
    found = tuple(
        Detection(
            tuple(map(int, (*np.unravel_index(others[at], real.shape[:-1]), winners[others[at]]))), float(best[at])
        )
        for at in top_indices(best, MAX_DETECTIONS)
    )
    return replace(scores, start=found[0].at, detections=found, background=background)


def _detector(real: Array, live: list[int], names: ClassNames | None, is_output: bool) -> Interpretation | None:
    """Each candidate has a box, perhaps an objectness, and then a score for each class, as in YOLO's 1×84×8400."""
    short, long = sorted(live, key=lambda axis: real.shape[axis])
    count = real.shape[short]
    if count <= len(_BOX) or real.shape[long] < count * MIN_DETECTOR_ASPECT:
        return None
    table = np.moveaxis(real, (short, long), (-2, -1)).reshape(count, -1)
    extra = count - names.count - len(_BOX) if names and not names.are_tokens else None
    rest = table[len(_BOX) :]
    has_scores = bool(rest.min() >= 0 and rest.max() <= 1.01)
    is_named, has_pixel_boxes = extra in (0, 1), has_scores and bool(table[: len(_BOX)].max() > 2)
    if not (is_named or has_pixel_boxes):
        reaches = np.abs(table).max(1)
        uneven = is_output and count <= 512 and reaches.max() > 20 * np.median(reaches)
        return Interpretation(ValueMode.ROWS, (short, long, None)) if uneven else None
    box_rows = (*_BOX, "objectness") if extra == 1 else _BOX
    found = tuple(
        Detection(tuple({short: row, long: column}.get(axis, 0) for axis in range(real.ndim)), score)
        for row, column, score in (_best_of_each_class(table, len(box_rows)) if has_scores else ())
    )
    return Interpretation(
        ValueMode.ROWS,
        (short, long, None),
        found[0].at if found else None,
        short,
        names if is_named else None,
        box_rows,
        found,
        note="" if is_named else _mismatch(names, count - len(_BOX)),
    )


def _best_of_each_class(table: Array, first: int) -> list[tuple[int, int, float]]:
    """Row, column and score, highest first. Where there is an objectness, a class counts only together with it."""
    scores = table[first:] * table[first - 1] if first > len(_BOX) else table[first:]
    best = scores.max(1)
    rows = top_indices(best, MAX_DETECTIONS).tolist()
    return [(first + row, int(scores[row].argmax()), float(best[row])) for row in rows]


def _sums_to_one(real: Array, axis: int) -> bool:
    return bool(real.min() >= 0 and np.allclose(real.sum(axis, np.float64), 1, atol=0.05))


def _looks_like_scores(real: Array, axis: int, name: str) -> bool:
    """Whether a tensor without class names is to open as a ranking."""
    if _sums_to_one(real, axis):
        return True
    if axis != real.ndim - 1 and real.ndim != 4:  # In 1×896×1, each anchor has one score, and they do not compete.
        return False
    if real.size > real.shape[axis]:
        return "logit" in name.lower()
    # Embeddings often have a length of 1, and normalised coordinates lie between 0 and 1.
    low, high, length = float(real.min()), float(real.max()), np.linalg.norm(real.astype(np.float64))
    are_logits = ScoreKind.of(low, high) is ScoreKind.LOGITS and max(-low, high) < MAX_LOGIT and abs(length - 1) > 0.01
    return bool(_SCORES_NAME.search(name) or (are_logits and not _FEATURES_NAME.search(name)))


def _mismatch(names: ClassNames | None, length: int) -> str:
    if names is None:
        return ""
    advice = " If one is a background class, add a name for it." * (length == names.count + 1)
    advice += " Remove the header or the background class." * (length == names.count - 1)
    return f"{names.source} is not used: it has {names.count:,} names for {length:,} classes.{advice}"
