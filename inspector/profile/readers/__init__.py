"""Profiles that the engines' own tools wrote on a device. The contents tell which tool it was."""

import math
from collections.abc import Callable
from pathlib import Path

from inspector.analysis.times import Profile
from inspector.profile.readers import mnn, onnxruntime, tflite
from inspector.profile.readers.logs import log_lines
from inspector.tensor_files.reading import reading, unreadable
from runtime.errors import UsageError
from runtime.formats.registry import FORMATS
from runtime.load import load
from runtime.model import Model
from runtime.plan.plan import Plan

MAX_BYTES = 1 << 30


def read_profile(path: Path, model: Model, plan: Callable[[], Plan], optimised: Path | None = None) -> Profile:
    """`optimised` is the graph that onnxruntime saved on the same device."""
    with reading(path):
        if path.stat().st_size > MAX_BYTES:
            raise unreadable(path, "it is larger than 1 GiB. Profile fewer runs")
        text = path.read_text(encoding="utf-8-sig")
    if not text.strip():
        raise unreadable(path, "it is empty. On Android, the tool may have printed to logcat instead")
    if optimised and model.format != "onnx":
        raise UsageError("Only onnxruntime has an optimised graph.")
    with reading(path, ValueError, OverflowError, RecursionError):
        if mnn.recognises(text):
            _expect_format("mnn", "MNN", path, model)
            profile = mnn.read(log_lines(text), model, plan(), path.name)
        elif tflite.recognises(text):
            _expect_format("tflite", "TFLite", path, model)
            profile = tflite.read(log_lines(text), model, path.name)
        elif onnxruntime.recognises(text):
            _expect_format("onnx", "onnxruntime", path, model)
            profile = onnxruntime.read(text, model, load(optimised) if optimised else None, path.name)
        else:
            raise ValueError(
                "it is not the JSON of onnxruntime's profiler, the output of MNN's timeProfile.out, or the output of "
                "TFLite's benchmark_model with --enable_op_profiling=true"
            )
        if not math.isfinite(profile.total + (profile.plain_seconds or 0)):
            raise ValueError("it holds a time that is not a finite number")
    _expect_same_model(profile, model)
    return profile


def _expect_format(expected: str, engine: str, path: Path, model: Model) -> None:
    if model.format != expected:
        raise UsageError(
            f"{path.name} is a profile from {engine}, but {model.path.name} is {FORMATS[model.format].title}. "
            f"Give the .{expected} file that was timed."
        )


def _expect_same_model(profile: Profile, model: Model) -> None:
    """Exporters number their ops alike, so a few names fit any model."""
    nodes = [node for node in profile.nodes if not node.name.startswith(tflite.DELEGATED)]
    fitting = [node for node in nodes if node.covers or node.op is not None]
    if len(fitting) * 5 < len(nodes):
        unmatched = next(node for node in nodes if not node.covers and node.op is None)
        raise UsageError(
            f"{profile.file} does not seem to be a profile of {model.path.name}: only {len(fitting):,} of its "
            f"{len(nodes):,} nodes fit an op of the file. For example, nothing fits {unmatched.name[:80]!r}."
        )
