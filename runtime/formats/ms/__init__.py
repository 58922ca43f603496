"""MindSpore Lite."""

from runtime.formats.format import Format, lazy


def recognises(data: memoryview) -> bool:
    return bytes(data[4:7]) == b"MSL"


FORMAT = Format("ms", "MindSpore Lite", recognises, read=lazy(f"{__name__}.reader:read"))
