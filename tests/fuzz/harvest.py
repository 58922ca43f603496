"""A pytest plugin that keeps every small model that the tests read, since most are built on the fly.

pytest -p tests.fuzz.harvest tests/runtime
"""

import hashlib
import os
from importlib import import_module
from pathlib import Path

from runtime.formats.registry import FORMATS

HARVEST = Path(os.environ.get("FUZZ_FOLDER", ".fuzz")).absolute() / "harvest"
LARGEST = 16 << 10  # bytes


def pytest_configure():
    HARVEST.mkdir(parents=True, exist_ok=True)
    for name in FORMATS:
        reader = import_module(f"runtime.formats.{name}.reader")
        reader.read = _keeping(reader.read)


def _keeping(read):
    def read_and_keep(path, data):
        model = read(path, data)
        # One model for each mix of ops, types and encodings: tests that damage a file read hundreds that are alike.
        mix = {(op.type, op.variant, len(op.inputs)) for op in model.ops}
        mix |= {(str(each.dtype), each.data.encoding if each.data else "", 0) for each in model.tensors}
        kept = HARVEST / f"{hashlib.sha1(repr(sorted(mix)).encode()).hexdigest()}.{model.format}"
        if len(data) <= LARGEST and not kept.exists():
            kept.write_bytes(data)
        return model

    return read_and_keep
