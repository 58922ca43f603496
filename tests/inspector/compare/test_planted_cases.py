"""Planted faults that each need some rule of matching or placing: without that rule, the listed merits are lost.

They were found by disabling one condition at a time. A seed picks the fault, so a change to the networks or to the
mutations needs new cases.
"""

import pytest

from inspector.compare.diff import compare
from tests.inspector.compare.mutations import trials
from tests.inspector.compare.planted import merits, partners_of

CASES = [
    ("mnn", "detector", 0, "graph with other names", {"all paired"}),
    ("mnn", "detector", 0, "graph", {"all paired"}),
    ("mnn", "detector", 2, "graph", {"all paired"}),
    ("mnn", "detector", 9, "graph with other names", {"all paired"}),
    ("mnn", "language_model", 0, "graph with other names", {"all paired"}),
    ("mnn", "language_model", 0, "graph", {"all paired"}),
    ("mnn", "language_model", 0, "hooks", {"named"}),
    ("mnn", "language_model", 12, "hooks", {"named"}),
    ("mnn", "language_model", 15, "graph", {"alone"}),
    ("mnn", "language_model", 15, "hooks", {"suspected"}),
    ("mnn", "language_model", 2, "graph with other names", {"no false pair"}),
    ("mnn", "language_model", 9, "graph with other names", {"all paired"}),
    ("mnn", "language_model", 9, "graph", {"all paired"}),
    ("mnn", "language_model", 9, "hooks", {"alone"}),
    ("mnn", "recurrent_net", 1, "graph", {"all paired"}),
    ("mnn", "unet", 0, "graph with other names", {"all paired"}),
    ("mnn", "unet", 2, "hooks", {"alone"}),
    ("mnn", "unet", 8, "graph", {"all paired"}),
    ("mnn", "unet", 9, "hooks", {"no false pair"}),
    ("onnx", "detector", 0, "graph", {"all paired"}),
    ("onnx", "detector", 3, "graph with other names", {"all paired"}),
    ("onnx", "detector", 3, "graph", {"all paired"}),
    ("onnx", "int8_cnn", 0, "graph with other names", {"all paired"}),
    ("onnx", "int8_cnn", 0, "hooks", {"suspected", "no false pair"}),
    ("onnx", "int8_cnn", 2, "graph with other names", {"alone"}),
    ("onnx", "int8_cnn", 4, "graph with other names", {"all paired"}),
    ("onnx", "language_model", 0, "graph with other names", {"alone"}),
    ("onnx", "language_model", 0, "graph", {"all paired"}),
    ("onnx", "language_model", 2, "graph with other names", {"no false pair"}),
    ("onnx", "language_model", 4, "hooks", {"all paired"}),
    ("onnx", "language_model", 6, "hooks", {"all paired"}),
    ("onnx", "unet", 0, "hooks", {"all paired"}),
    ("onnx", "unet", 7, "graph with other names", {"all paired"}),
    ("onnx", "unet", 7, "hooks", {"no false pair"}),
]


@pytest.mark.parametrize(("kind", "network", "seed", "reference", "wanted"), CASES)
def test_the_answer_has_its_merits(right, kind, network, seed, reference, wanted):
    job, references = right[kind][network]
    altered, op, change = next(trials(job, 1, seed))
    partners = partners_of(compare(job, references[reference]))
    assert wanted <= merits(compare(altered, references[reference]), op, partners), f"{op.title}: {change}"
