"""The verdict on the buffer that an app feeds the model, against the input that -i gives."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from inspector.compare.preprocessing_mistakes import Correction, best_correction, read_buffer
from inspector.inputs import images
from inspector.inputs.conversion import Slot
from inspector.inputs.feed import OriginKind
from inspector.inputs.images import LETTERBOX_GREY, Fit, Preparation
from inspector.job import Job
from inspector.report import Report
from inspector.tensor_files.reading import typed_path, unreadable
from runtime.call import adopt
from runtime.errors import UsageError, unknown_name
from runtime.text import Line, show_number
from runtime.value import Value, is_float, show_shape

_USUAL_FITS = (
    Fit("stretch"),
    Fit("crop"),
    Fit("crop", kept=224 / 256),  # as ImageNet classifiers are evaluated
    *(Fit("letterbox", pad, centred) for centred in (True, False) for pad in (LETTERBOX_GREY, 0, 128, 255)),
)
_CLEARLY_BETTER = 0.7  # Another fit is named only if it leaves less than this share of the difference.


def diagnose(job: Job, source: str, tolerance: float = 1e-3) -> Report:
    """`source` is [NAME=]PATH.

    `data["matches"]` tells whether the buffer is known to be right as it is. `data["undecided"]` is true if nothing is
    wrong with it, unless the model was trained on images that were fitted in another way, which --fit did not say.
    """
    tensor, path = _input_and_path(job, source)
    name, value = job.model.labels[tensor], adopt(job.model, tensor, job.feed.values[tensor])
    buffer = read_buffer(path, name, value)
    slot = Slot(name, value.shape, value.dtype, value.layout, value.quant)
    image = _image_path(job, tensor)
    levels = images.black_and_white(slot, job.options.preparation) if image and is_float(value.dtype) else None
    if (best := best_correction(buffer, value, tolerance, levels)) is None:
        problem = f"its size does not fit {name!r}, which is {show_shape(value.shape)} {value.dtype.name}"
        is_free = None in (job.model.tensors[tensor].shape or (None,))
        raise unreadable(path, problem + (". Give --shape the size that the app uses" if is_free else ""))
    stated = job.options.preparation.fit
    found, fit_matters = stated or Fit(), False
    for fit, other in _fitted_otherwise(image, slot, job.options.preparation, value) if image else ():
        fit_matters = True
        if best.error <= tolerance:
            break
        each = best_correction(buffer, other, tolerance, levels)
        if each and each.residue < _CLEARLY_BETTER * best.residue:
            found, best = fit, each

    explained = best.error <= tolerance or best.is_related
    is_exact = best.error <= tolerance and not best.fixes
    wrong_fit, open_fit = stated not in (None, found), stated is None and fit_matters
    if not explained:
        lines = ["The app's input does not match, in any order or scale. Was it made from the same image or data?"]
    elif stated and wrong_fit:
        problem = f"The app {_does(found)}, but --fit says that the model expects one that is {_done(stated)}."
        lines = [problem, _comparison("Apart from that, its input", best, tolerance)]
    elif open_fit and best.fixes:  # What is certainly wrong comes first.
        lines = [
            _comparison("The app's input", best, tolerance),
            f"The app also {_does(found)}, which is right only if the model was trained that way.",
        ]
    elif open_fit:
        lines = [
            f"The app {_does(found)}, which is right only if the model was trained that way.",
            _comparison("Apart from that, its input", best, tolerance),
            "Give --fit stretch, letterbox or crop to say how the model was trained.",
        ]
    else:
        lines = [_comparison("The app's input", best, tolerance)]
    matches = is_exact and not (wrong_fit or open_fit)
    data = {
        "input": name,
        "matches": matches,
        "undecided": is_exact and open_fit,
        "fit": found.method if explained and fit_matters else None,
        "fixes": best.fixes if explained else None,
        "error": best.error,
    }
    return Report([Line(lines[0], "heading" if matches else "warning"), *lines[1:]], data)


def _comparison(subject: str, best: Correction, tolerance: float) -> str:
    fixes = " after " + ", then ".join(best.fixes) if best.fixes else ""
    if best.error <= tolerance:
        return f"{subject} matches{fixes}."
    return f"{subject} nearly matches{fixes}: error {show_number(best.error, 2)}, as from another resize or decoder."


def _does(fit: Fit) -> str:
    verb = {"stretch": "stretches", "letterbox": "letterboxes", "crop": "centre-crops"}[fit.method]
    return f"{verb} the image{_details(fit)}"


def _done(fit: Fit) -> str:
    return {"stretch": "stretched", "letterbox": "letterboxed", "crop": "centre-cropped"}[fit.method] + _details(fit)


def _details(fit: Fit) -> str:
    if fit.method == "letterbox":
        return f"{'' if fit.centred else ' into the top left corner'} with padding of {fit.pad}"
    return "" if fit.kept == 1 else f" to {fit.kept:.1%} of its shorter side"


def _image_path(job: Job, tensor: int) -> Path | None:
    origin = job.feed.origins[tensor]
    is_image = origin.kind is OriginKind.FILE and origin.text.lower().endswith(images.SUFFIXES)
    return Path(origin.text) if is_image else None


def _fitted_otherwise(image: Path, slot: Slot, preparation: Preparation, value: Value) -> Iterator[tuple[Fit, Value]]:
    """The input for each usual way to fit its image. There are none if the image has the input's proportions."""

    def fitted(fit: Fit) -> Value:
        array = images.read_image(image, slot, replace(preparation, fit=fit), lambda _: None)
        return replace(value, data=array)

    if not np.array_equal(fitted(Fit("stretch")).array, fitted(Fit("crop")).array):
        yield from ((fit, fitted(fit)) for fit in _USUAL_FITS if fit != (preparation.fit or Fit()))


def _input_and_path(job: Job, source: str) -> tuple[int, Path]:
    if not job.options.sources and not job.options.arrays and job.options.prompt is None:
        raise UsageError("--app-input needs the right input to compare with; give it with -i.")
    names = {job.model.labels[index]: index for index in job.feed.values}
    for name, index in names.items():
        if source.startswith(f"{name}="):
            return index, typed_path(source[len(name) + 1 :])
    if "=" in source and not typed_path(source).exists():
        raise unknown_name("input", source.partition("=")[0], names)
    if len(names) != 1:
        raise UsageError(f"The model has {len(names)} inputs, so --app-input must name one, as NAME={source}.")
    return next(iter(names.values())), typed_path(source)
