"""ONNX."""

from runtime.formats.format import Format, lazy


def recognises(data: memoryview) -> bool:
    """There is no magic number, but files begin with the IR version and then another field of the model."""
    return len(data) > 2 and data[0] == 0x08 and 0 < data[1] < 0x40 and data[2] in b"\x12\x1a\x22\x28\x32\x3a\x42"


FORMAT = Format(
    "onnx",
    "ONNX",
    recognises,
    read=lazy(f"{__name__}.reader:read"),
    optional_attributes=lazy(f"{__name__}.optional:optional_attributes"),
    is_default=lazy(f"{__name__}.defaults:is_default"),
    engine_bugs=lazy(f"{__name__}.engine_bugs:engine_bugs"),
    write_cut=lazy(f"{__name__}.writer:write_cut"),
)
