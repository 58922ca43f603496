"""The weights that an op stores inside its parameter table. They are taken out of it, by role."""

import math
from typing import Any, TypeAlias

import numpy as np

from runtime.errors import FileError
from runtime.formats.mnn.compressed import Encoded, encoded
from runtime.formats.mnn.storage import Storage, plain, viewed
from runtime.formats.mnn.types import FLOAT
from runtime.value import Array, Shape
from runtime.weight import Weight

Fields: TypeAlias = dict[str, Any]

TRANSPOSED = ("Deconvolution", "DeconvolutionDepthwise", "ConvTranspose3D")
DEPTHWISE = ("ConvolutionDepthwise", "DeconvolutionDepthwise", "DepthwiseConvInt8")

# Tables whose weights are plain lists, in the order that a weight file holds them; and the field that counts them.
_LISTS = {
    "BatchNorm": (("slopeData", "meanData", "varData", "biasData"), "channels"),
    "GroupNorm": (("gamma", "beta"), ""),
    "LayerNorm": (("gamma", "beta"), ""),
    "Normalize": (("scale",), ""),
    "PRelu": (("slope",), "slopeCount"),
    "QuantizedFloatParam": (("weight", "bias", "scale", "tensorScale"), ""),
    "Scale": (("scaleData", "biasData"), "channels"),
}


def take_weights(op_type: str, kind: str, fields: Fields, inputs: int, storage: Storage) -> dict[str, Weight]:
    """What remains of `fields` afterwards is the op's attributes."""
    if kind in _LISTS:
        return _lists(fields, *_LISTS[kind], storage)
    if kind in ("Convolution2D", "Convolution3D"):
        fields |= fields.pop("common") or {}
        takes_weights = inputs - fields.get("hasOutputShape", 0) > 1 or op_type in ("Im2Col", "Col2Im")
        return _filter(op_type, fields, storage, required=not takes_weights)
    if kind == "InnerProduct":
        return _filter(op_type, fields, storage, required=True)
    if kind == "LSTM":
        blobs = {role: fields.pop(role) for role in ("weightI", "weightH", "bias")}
        return {role: storage.blob(blob) for role, blob in blobs.items() if blob}
    if kind == "EltwiseInt8":
        grids = {role: fields.pop(role) for role in ("inputQuan0", "inputQuan1", "outputQuan")}
        return {
            role: Weight.of(grid["tensorScale"])
            for role, grid in grids.items()
            if grid and _filled(grid["tensorScale"])
        }
    if kind == "RoPEParam":
        return _of_parts("LayerNorm", {name: fields[name] for name in ("q_norm", "k_norm")}, storage)
    if kind == "FusedLinearParam":
        layers = {f"conv{number}": layer for number, layer in enumerate(fields["convs"])}
        return _of_parts("Convolution2D", layers, storage) | _of_parts("LayerNorm", {"ln": fields["ln"]}, storage)
    return {}


def _of_parts(kind: str, parts: dict[str, Fields | None], storage: Storage) -> dict[str, Weight]:
    """The weights of the tables inside a fused op. Each role begins with the name of its part."""
    taken = {name: take_weights("", kind, fields, 1, storage) for name, fields in parts.items() if fields}
    return {f"{name}_{role}": weight for name, weights in taken.items() for role, weight in weights.items()}


def _lists(fields: Fields, roles: tuple[str, ...], counter: str, storage: Storage) -> dict[str, Weight]:
    external = fields.pop("external", None) or ()
    arrays = {role: fields.pop(role) for role in roles}
    arrays |= {role: viewed(part, "<f4") for role, part in zip(roles, storage.parts(external), strict=False)}
    weights = {role: Weight.of(array) for role, array in arrays.items() if _filled(array)}
    if not weights and external:
        return {role: storage.absent((size // 4,)) for role, size in zip(roles, external[1:], strict=False) if size}
    if not weights and fields.get(counter):
        return {roles[0]: storage.absent((fields[counter],))}
    return weights


def _filter(op_type: str, fields: Fields, storage: Storage, *, required: bool) -> dict[str, Weight]:
    floats, bias, compressed = fields.pop("weight"), fields.pop("bias"), fields.pop("quanParameter", None)
    int8, parts = fields.pop("symmetricQuan", None), storage.parts(fields.pop("external", None))
    if compressed and len(parts) > 2:
        halves = compressed["scaleStorage"] == "FP16"
        compressed["alphaFp16" if halves else "alpha"] = viewed(parts[1], "<f2" if halves else "<f4")
        compressed["buffer"] = parts[0]
        compressed["index"] = viewed(parts[3], "<u4") if len(parts) > 3 else None
        bias = viewed(parts[2], "<f4") if parts[2].size else bias
    elif len(parts) > 1:
        floats, bias = viewed(parts[0], "<f4"), viewed(parts[1], "<f4")

    weights = {}
    stored = (encoded(compressed) if compressed else None) or _floats(floats)
    if stored:
        shape = filter_shape(op_type, fields, stored.count)
        weights["weight"] = Weight(shape, FLOAT, stored.decode, stored.stored_bytes, stored.encoding)
    elif int8 and _filled(int8["weight"]):
        weights["weight"] = plain(int8["weight"], filter_shape(op_type, fields, int8["weight"].size), np.dtype(np.int8))
    elif required and (fields.get("inputCount") or op_type in DEPTHWISE):
        weights["weight"] = storage.absent(filter_shape(op_type, fields, None))
    elif required:
        storage.absent(())
    if compressed and compressed["has_scaleInt"] and op_type == "Convolution":
        fields |= {name: compressed[name] for name in ("quantScale", "aMin", "aMaxOrBits")}
    if int8 and op_type.endswith("Int8"):
        fields |= {
            name: int8[name] for name in ("zeroPoint", "outputZeroPoint", "clampMin", "clampMax", "outputDataType")
        }
        fields |= {name: compressed[name] for name in ("scaleIn", "scaleOut") if compressed}
        if _filled(int8["bias"]) and _filled(int8["scale"]):
            bias, weights["scale"] = int8["bias"], Weight.of(int8["scale"])
    return weights | ({"bias": Weight.of(bias)} if _filled(bias) else {})


def filter_shape(op_type: str, fields: Fields, count: int | None) -> Shape:
    """`inputCount` can be 0 or count one group only, so the number of weights decides where there are any."""
    if "outputCount" not in fields:
        raise FileError("it does not describe its filter")
    outputs = fields["outputCount"]
    kernel = fields.get("kernels") or tuple(fields[name] for name in ("kernelY", "kernelX") if name in fields)
    groups = outputs if op_type in DEPTHWISE else fields.get("group", 1)
    if min(outputs, groups, *kernel) < 1 or outputs % groups:
        raise FileError(
            f"{outputs} outputs in {groups} groups with a kernel of {list(kernel)} do not make a valid filter"
        )
    if count is None:
        depth = 1 if op_type in DEPTHWISE else max(fields["inputCount"] // groups, 1)
    else:
        depth, left_over = divmod(count, outputs * math.prod(kernel))
        if left_over or not depth:
            raise FileError(f"{count:,} weights do not fit {outputs} outputs and a kernel of {list(kernel)}")
    return (depth * groups, outputs // groups, *kernel) if op_type in TRANSPOSED else (outputs, depth, *kernel)


def _floats(array: Array | None) -> Encoded | None:
    return Encoded(array.size, lambda: array, array.nbytes, "") if array is not None and array.size else None


def _filled(array: Array | None) -> bool:
    return array is not None and array.size > 0
