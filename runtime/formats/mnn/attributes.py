"""An op's parameter table as attributes: plain numbers, words, tuples and dicts."""

from collections.abc import Mapping, Sequence
from typing import Any

from runtime.errors import FileError, Unsupported
from runtime.formats.mnn.ops import OPS
from runtime.formats.mnn.schema import names
from runtime.formats.mnn.schema.fields import read_known
from runtime.formats.mnn.schema.parameters import PARAMETERS
from runtime.formats.mnn.weights import Fields
from runtime.limits import MAX_RANK
from runtime.model import Op

# The ops whose result depends on the format that their graph is written in.
_FORMAT_AWARE = ("Shape", "Rank", "Size", "LayerNorm")
_VARIANT_FIELDS = {
    "BinaryOp": "opType",
    "UnaryOp": "opType",
    "Reduction": "operation",
    **dict.fromkeys(("Eltwise", "Pooling", "Pooling3D", "Extra", "Plugin"), "type"),
}
_RESIZE_TYPES = {1: "nearest", 2: "bilinear", 3: "cubic", 4: "nearest_round"}


def parameters(op: Fields) -> Fields:
    """Every field of the op's table, weights included."""
    schema = PARAMETERS.get(op["main_type"])
    if schema is None and op["main"] and op["main"].slots() and OPS.find(op["type"]):
        raise Unsupported(f"it has attributes of the kind {op['main_type']}, which opscope does not read")
    return read_known(schema, op["main"]) if schema else {}


def attributes(op: Fields, fields: Fields) -> Fields:
    """From the fields that are left once the weights are out. A field that the file leaves out has no entry."""
    kind = op["main_type"]
    if kind in ("Extra", "Plugin"):
        fields = {each["key"] or "": _attribute(each) for each in fields.pop("attr")} | fields
    elif kind in ("IfParam", "WhileParam"):
        fields = {name: _aliases(value) for name, value in fields.items()}
    elif kind == "SpaceBatch":
        fields = {name: _integers(blob) for name, blob in fields.items()}
    elif kind == "Blob":
        fields = {name: fields[name] for name in ("dims", "dataFormat", "dataType")}
    elif kind == "LoopParam":
        fields = _loop(fields)
    if op["type"] in _FORMAT_AWARE:
        fields["defaultDimentionFormat"] = op["defaultDimentionFormat"]
    return {name: value for name, value in fields.items() if value is not None}


def variant(op_type: str, kind: str, attrs: Mapping[str, Any]) -> str:
    if op_type in ("Interp", "Interp3D"):
        return _RESIZE_TYPES.get(attrs.get("resizeType", 0), "")
    if kind == "LoopParam":  # An op that is refused has no attributes.
        return "+".join(dict.fromkeys(each["variant"] or each["type"] for each in attrs.get("commands", ())))
    return str(attrs.get(_VARIANT_FIELDS.get(op_type, ""), ""))


def variant_of(op: Op) -> str:
    return variant(op.type, "LoopParam" if "commands" in op.attrs else "", op.attrs)


def listed_regions(numbers: Sequence[int] | None) -> tuple[Fields, ...]:
    """A Raster's `region` attribute, which has eleven numbers for each input."""
    if not isinstance(numbers, tuple) or len(numbers) % 11:
        raise FileError("its regions do not have eleven numbers each")
    rows = (numbers[start : start + 11] for start in range(0, len(numbers), 11))
    return tuple(
        {"size": row[8:], "src": {"offset": row[0], "stride": row[1:4]}, "dst": {"offset": row[4], "stride": row[5:8]}}
        for row in rows
    )


def described_regions(regions: Sequence[Fields]) -> tuple[Fields, ...]:
    """The regions that a static model stores with a tensor, in the same form."""
    return tuple(
        {"size": _triple(region["size"]), "src": _view(region["src"]), "dst": _view(region["dst"])}
        for region in regions
    )


def _view(view: Fields | None) -> Fields:
    return {"offset": view["offset"] if view else 0, "stride": _triple(view and view["stride"])}


def _triple(numbers: Any) -> tuple[int, ...]:
    if not numbers or len(numbers) != 3:
        raise FileError("one of its regions does not have three axes")
    return tuple(numbers)


def _attribute(fields: Fields) -> Any:
    """Nothing says which field holds the value, so it is the first that is set."""
    listed = fields["list"]
    if listed:
        return listed["i"] or listed["f"] or listed["s"]
    return fields["s"] or fields["f"] or fields["b"] or fields["i"]


def _aliases(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(each["data"] if isinstance(each, dict) else each for each in value)
    return value


def _integers(blob: Fields | None) -> tuple[int, ...] | None:
    """Block sizes or paddings, of which an axis has at most two."""
    if blob is None or blob["int32s"] is None:
        return None
    if blob["int32s"].size > 2 * MAX_RANK:
        raise FileError(f"it has {blob['int32s'].size:,} block sizes or paddings")
    return tuple(blob["int32s"].tolist())


def _loop(fields: Fields) -> Fields:
    temporaries = tuple(
        {"index": each["index"], "dims": each["blob"]["dims"] or (), "dataType": each["blob"]["dataType"]}
        for each in fields["extraTensorInfos"]
        if each["blob"]
    )
    commands = {name: tuple(map(_command, fields[name])) for name in ("commands", "initCommand")}
    return fields | commands | {"extraTensorInfos": temporaries}


def _command(fields: Fields) -> Fields:
    """A command with no op fills its target with zeros; a UnaryOp with no parameter is a copy."""
    op = fields["op"]
    simple = op and op["main_type"] in ("UnaryOp", "BinaryOp", "MatMul")
    attrs = parameters(op) if simple else {}
    op_type = "Zero" if not op else "Copy" if op["type"] == "UnaryOp" and not simple else op["type"]
    return {
        "type": op_type,
        "variant": attrs.get("opType", ""),
        "attrs": attrs,
        **{name: fields[name] or () for name in ("size", "indexes", "steps", "iterIndexes")},
        "view": tuple({"offset": view["offset"], "stride": view["stride"] or ()} for view in fields["view"]),
        "fuse": None if fields["fuse"] < 0 else names.BINARY_KINDS.get(fields["fuse"], f"<{fields['fuse']}>"),
    }
