from dataclasses import replace

import pytest

from runtime.errors import FileError
from runtime.graph.validate import validated
from runtime.load import load
from samples import FOLDER


def test_a_graph_that_lists_an_op_twice_is_refused():
    model = load(FOLDER / "shapes.mnn")
    graph = replace(model.graphs[0], ops=(*model.graphs[0].ops, 3))
    with pytest.raises(FileError, match="lists an op twice"):
        validated(replace(model, graphs=(graph,)))
