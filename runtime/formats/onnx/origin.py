"""The module and the source line of an op, from the node metadata that PyTorch's dynamo exporter stores."""

import re
from functools import lru_cache

from onnx import NodeProto

from runtime.formats.onnx.wire import text
from runtime.model import SourceLine

_SCOPES, _STACK_TRACE = "pkg.torch.onnx.name_scopes", "pkg.torch.onnx.stack_trace"
_ADDED_BY_A_PASS = ("_empty_nn_module_stack_from_metadata_hook",)  # torch's own op, from no line of the model
_FRAME = re.compile(r'^ *File "([^"\n]+)", line (\d{1,9})\b.*(?=\n?(.*))', re.MULTILINE)
# An installed torch, a checkout of it, or code that it generated. The author's own folder may be named torch too.
_INSIDE_TORCH = re.compile(r"-packages/torch/|/torch/(nn/|fx/|export/|_\w+[/.]|functional\.py)|^<eval_with_key>")


def origin_of(node: NodeProto) -> tuple[tuple[str, ...], SourceLine | None]:
    scope: tuple[str, ...] = ()
    source = None
    for entry in node.metadata_props:
        if entry.key == _SCOPES:
            scope = _scope(text(entry.value))
        elif entry.key == _STACK_TRACE:
            source = _source(text(entry.value))
    return ((), None) if scope == _ADDED_BY_A_PASS else (scope, source)


def _scope(listed: str) -> tuple[str, ...]:
    """The list holds the full name of each enclosing module, and then the op's: `['', 'a', 'a.0', 'relu']`."""
    names = listed.split("'")[1::2]
    return tuple(filter(None, names[-2].split("."))) if len(names) > 1 else ()


@lru_cache(maxsize=1024)  # repeated layers have the same traces
def _source(trace: str) -> SourceLine | None:
    for file, line, code in reversed(_FRAME.findall(trace)):
        if not _INSIDE_TORCH.search(file.replace("\\", "/")) and "(*args, **kwargs)" not in code:  # not a wrapper
            return SourceLine(file, int(line))
    return None
