"""TensorFlow Lite (LiteRT)."""

from runtime.formats.format import Format, lazy


def recognises(data: memoryview) -> bool:
    return bytes(data[4:8]) == b"TFL3"


FORMAT = Format(
    "tflite",
    "TFLite",
    recognises,
    read=lazy(f"{__name__}.reader:read"),
    engine_bugs=lazy(f"{__name__}.bugs:engine_bugs"),
    write_cut=lazy(f"{__name__}.writer:write_cut"),
)
