"""From what the user names to a reference."""

from pathlib import Path

from inspector.job import Job
from inspector.references.base import Reference
from inspector.references.dump import DumpReference
from inspector.references.dumps import is_dump
from inspector.references.model import ModelReference
from runtime.load import load
from runtime.model import Model


def open_reference(job: Job, reference: Reference | Model | str | Path) -> Reference:
    if isinstance(reference, Reference):
        return reference
    if isinstance(reference, Model):
        return ModelReference(job, reference)
    path = Path(reference)
    return DumpReference(job, path) if is_dump(path) else ModelReference(job, load(path))
