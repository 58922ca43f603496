"""Model files that opscope does not read: what each one is, and what its owner can do instead."""

import os
from pathlib import Path

from runtime.formats.archives import Archive, is_zip

_EXPORT = "export it with torch.onnx.export and open the .onnx file"
_SOURCE = "Open the ONNX or TFLite model that it was converted from, or export the original network to ONNX"

_EXECUTORCH = f"an ExecuTorch program, which opscope does not read. Take the PyTorch module behind it, {_EXPORT}"
_EXPORTED = f"a program from torch.export, which opscope does not read. Load it with torch.export.load, {_EXPORT}"
_TORCHSCRIPT = f"a TorchScript archive, which opscope does not read. Take the PyTorch module behind it, {_EXPORT}"
_CHECKPOINT = f"a PyTorch checkpoint, and opscope never unpickles a file. Load it into its module in PyTorch, {_EXPORT}"
_GGUF = (
    "a GGUF file for llama.cpp, which holds weights but no graph. "
    "Export the original model to ONNX, MNN or TFLite and open that file"
)
_SAFETENSORS = f"a safetensors file, which holds weights but no graph. Load it into its module in PyTorch, {_EXPORT}"
_ORT = "in onnxruntime's ORT format, which opscope does not read. Open the .onnx file that it was converted from"
_NCNN = f"part of an ncnn model, which opscope does not read. {_SOURCE}"
_CORE_ML = f"a Core ML model, which opscope does not read. {_SOURCE}"
_LFS_POINTER = "a Git LFS pointer, not the model; fetch it with `git lfs pull`"

_MARKS = (  # the position of the mark, the mark, and what it means
    (0, b"version https://git-lfs.", _LFS_POINTER),
    (0, b"GGUF", _GGUF),
    (0, b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", _CHECKPOINT),  # from before PyTorch wrote ZIP archives
    (0, b"7767517", _NCNN),
    (0, (7767517).to_bytes(4, "little"), _NCNN),
    (4, b"ORTM", _ORT),
    (4, b"ET1", _EXECUTORCH),
)
# Archives are told apart by the name of a member. The first match holds.
_MEMBERS = {
    "archive_format": _EXPORTED,
    "serialized_exported_program.json": _EXPORTED,
    "constants.pkl": _TORCHSCRIPT,
    "data.pkl": _CHECKPOINT,
    "model.mlmodel": _CORE_ML,
}
_EXTENSIONS = {
    **dict.fromkeys((".pt", ".pth", ".ckpt"), _CHECKPOINT),
    ".ptl": _TORCHSCRIPT,
    ".pt2": _EXPORTED,
    ".pte": _EXECUTORCH,
    ".gguf": _GGUF,
    ".safetensors": _SAFETENSORS,
    ".ort": _ORT,
    ".param": _NCNN,
}


def foreign_by_path(path: Path) -> str | None:
    """A Core ML model is a folder, or a file that begins just as an ONNX file does."""
    return (
        _CORE_ML if path.suffix.lower() in (".mlmodel", ".mlpackage", ".mlmodelc") and os.path.lexists(path) else None
    )


def foreign_by_contents(data: memoryview) -> str | None:
    if is_zip(data):
        names = {member.filename.rpartition("/")[2] for member in Archive(data).members}
        return next((what for name, what in _MEMBERS.items() if name in names), None)
    return next((what for start, mark, what in _MARKS if data[start : start + len(mark)] == mark), None)


def foreign_by_extension(path: Path) -> str | None:
    """A guess, for a file whose contents nothing recognises. ncnn's weights have no mark, but lie beside its graph."""
    if path.suffix.lower() == ".bin" and path.with_suffix(".param").is_file():
        return _NCNN
    return _EXTENSIONS.get(path.suffix.lower())
