"""The standard's definitions of ops, from the `onnx` package."""

from functools import cache

from onnx import defs


@cache
def schema_of(domain: str, kind: str, opset: int | None) -> defs.OpSchema | None:
    """None for an op that the standard does not define, such as those of com.microsoft."""
    if domain or opset is None or not kind.isascii() or not defs.has(kind, opset):
        return None
    return defs.get_schema(kind, opset)
