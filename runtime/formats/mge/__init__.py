"""MegEngine and MegEngine Lite."""

from runtime.formats.format import Format, lazy


def recognises(data: memoryview) -> bool:
    return bytes(data[:12]).startswith((b"packed_model", b"mgbtest0", b"MGBC", b"MGBS")) or bytes(data[8:12]) == b"mgv2"


FORMAT = Format("mge", "MegEngine", recognises, read=lazy(f"{__name__}.reader:read"))
