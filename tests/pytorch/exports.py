"""A module as the files that users make of it: ONNX by both exporters, and each of those converted to MNN."""

import contextlib
import io
import warnings

import torch

from tests.oracles import mnn

EXPORTERS = ("legacy", "dynamo")


def export(module, inputs, path, exporter="legacy"):
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        how = {"dynamo": True, "external_data": False} if exporter == "dynamo" else {"dynamo": False}
        torch.onnx.export(module, (), path, kwargs=inputs, input_names=list(inputs), **how)
    return path


def all_exports(module, inputs, folder):
    """The paths by kind. A file that MNN cannot convert is left out."""
    folder.mkdir(parents=True, exist_ok=True)
    files = {f"{each} ONNX": export(module, inputs, folder / f"{each}.onnx", each) for each in EXPORTERS}
    converted = mnn.perform([mnn.Convert(path, path.with_suffix(".mnn")) for path in files.values()])
    return files | {f"{each} MNN": path for each, path in zip(EXPORTERS, converted, strict=True) if path}
