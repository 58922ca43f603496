"""A format contributes a reader and a table of ops. What computes on arrays lives in runtime/primitives."""

import ast
from pathlib import Path

import pytest

import runtime.formats
from runtime.formats.registry import FORMATS

KERNEL_MAKERS = {"derive", "discover", "pointwise"}


def kernel_makers_in(source):
    """Whether they are imported by name or reached through their module."""
    nodes = list(ast.walk(ast.parse(source)))
    imported = {node.name for node in nodes if isinstance(node, ast.alias)}
    return KERNEL_MAKERS & (imported | {node.attr for node in nodes if isinstance(node, ast.Attribute)})


@pytest.mark.parametrize("source", ["from runtime.primitives.core import derive as make", "elementwise.pointwise(x)"])
def test_a_kernel_is_noticed(source):
    assert kernel_makers_in(source)


@pytest.mark.parametrize("name", FORMATS)
def test_a_format_holds_no_kernel(name):
    folder = Path(runtime.formats.__file__).with_name(name)
    found = {path.relative_to(folder): kernel_makers_in(path.read_bytes()) for path in folder.rglob("*.py")}
    assert Path("reader.py") in found
    assert {path: makers for path, makers in found.items() if makers} == {}
