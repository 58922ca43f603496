"""MNN."""

from runtime.errors import FileError
from runtime.formats import flat
from runtime.formats.format import Format, lazy

_OP_LIST, _TENSOR_NAMES = 3, 7


def recognises(data: memoryview) -> bool:
    """There is no magic number, so look for a list of ops and a list of tensor names where a Net keeps them."""
    try:
        net = flat.root(data)
        lists = [net.array(slot, "<u4") for slot in (_OP_LIST, _TENSOR_NAMES)]
    except FileError:
        return False
    return all(each is not None and each.size > 0 and each.min() > 0 and each.max() < len(data) for each in lists)


FORMAT = Format(
    "mnn",
    "MNN",
    recognises,
    read=lazy(f"{__name__}.reader:read"),
    engine_bugs=lazy(f"{__name__}.bugs:engine_bugs"),
    write_cut=lazy(f"{__name__}.writer:write_cut"),
    variant=lazy(f"{__name__}.attributes:variant_of"),
    lower=lazy(f"{__name__}.plan.lowering:lower"),
)
