"""The IR version and the opsets of a file. A Model keeps them as text, among the metadata that `info` shows."""

import re
from collections.abc import Mapping

from runtime.model import Model


def described(ir_version: int, opsets: Mapping[str, int]) -> dict[str, str]:
    listed = ", ".join(f"{domain} {version}".strip() for domain, version in sorted(opsets.items()))
    return {"IR version": str(ir_version), "opset": listed}


def ir_version_of(model: Model) -> int:
    return int(model.metadata["IR version"])


def opsets_of(model: Model) -> dict[str, int]:
    """By domain. The default domain is the empty one."""
    entries = (entry.rpartition(" ") for entry in model.metadata.get("opset", "").split(", "))
    return {domain: int(version) for domain, _, version in entries if re.fullmatch(r"\d{1,9}", version)}
