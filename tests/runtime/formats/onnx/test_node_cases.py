"""The standard's own node tests. Generating them takes seconds, so they all run in one test."""

import warnings
from fnmatch import fnmatch

import numpy as np
import onnx

from runtime.errors import RunError, Unsupported
from runtime.formats.onnx.dtypes import type_name
from runtime.formats.onnx.ops.sequences import Nothing
from runtime.value import TensorList, Value
from tests.oracles.onnx import assert_inferred_shapes_hold, opened, run_opscope

PLAIN_TYPES = {"BOOL", "FLOAT16", "FLOAT", "DOUBLE", *(f"{u}INT{bits}" for u in ("", "U") for bits in (8, 16, 32, 64))}

# Each must stop with this reason. docs/formats/onnx.md lists them.
REFUSED = {
    "test_bernoulli*": "does not support Bernoulli",
    "test_training_dropout": "switched on at run time",
    "test_training_dropout_default*": "switched on at run time",
    "test_training_dropout_mask": "switched on at run time",
    "test_tfidfvectorizer_*": "does not support TfIdfVectorizer",
    "test_dequantizepacked_empty": "does not support format='gguf:q2_k'",
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": "disagree on the divisor",
    "test_regex_full_match_*": "does not support RegexFullMatch",
    "test_string_*": "does not support String",
    "test_strnormalizer_*": "does not support StringNormalizer",
}


def test_each_case_passes_or_is_refused():
    with warnings.catch_warnings(action="ignore"):
        from onnx.backend.test.case.node import collect_testcases

        cases = [case for case in collect_testcases() if is_standard(case) and "_expanded" not in case.name]
    outcomes = {case.name: outcome(case) for case in cases}
    assert {name: said for name, said in outcomes.items() if said not in ("passed", "refused")} == {}
    plain = [outcomes[case.name] for case in cases if is_plain(case)]
    others = [outcomes[case.name] for case in cases if not is_plain(case)]
    assert [(len(group), group.count("passed")) for group in (plain, others)] == [(1361, 1345), (188, 168)]


def is_standard(case):
    return all(node.domain in ("", "ai.onnx") for node in case.model.graph.node)


def is_plain(case):
    graph = case.model.graph
    return all(type_name(each.type.tensor_type.elem_type) in PLAIN_TYPES for each in (*graph.input, *graph.output))


def outcome(case):
    reason = next((reason for pattern, reason in REFUSED.items() if fnmatch(case.name, pattern)), None)
    try:
        check(case)
    except RunError as error:
        refused = reason and reason in str(error) and isinstance(error.__cause__, Unsupported)
        return "refused" if refused else str(error)
    except AssertionError as error:
        return f"wrong: {error}"
    return "listed as refused, but it passed" if reason else "passed"


def check(case):
    given, expected = case.data_sets[0]
    model, graph = opened(case.model), case.model.graph
    inputs = {info.name: as_value(each) for info, each in zip(graph.input, given, strict=True)}
    outputs = {info.name: as_value(each) for info, each in zip(graph.output, expected, strict=True)}
    values = run_opscope(model, inputs)
    for name, want in outputs.items():
        assert_close(values[name], want, case)
    assert_inferred_shapes_hold(model, inputs, {name: x.array for name, x in outputs.items() if x.data is not None})


def as_value(contents):
    if contents is None:
        return Nothing()
    if isinstance(contents, list):
        return TensorList(items=tuple(map(as_value, contents)))
    return Value.of(onnx.numpy_helper.to_array(contents) if isinstance(contents, onnx.TensorProto) else contents)


def assert_close(got, want, case):
    assert (type(got), got.shape, got.dtype) == (type(want), want.shape, want.dtype)
    if isinstance(want, TensorList):
        for pair in zip(got.items, want.items, strict=True):
            assert_close(*pair, case)
    elif want.dtype.kind in "iubOU" and want.data is not None:
        np.testing.assert_array_equal(got.array, want.array)
    elif want.data is not None:
        rtol = max(case.rtol, 2**-6) if want.dtype.name == "bfloat16" else case.rtol  # as the standard's own runner
        np.testing.assert_allclose(got.array.astype(float), want.array.astype(float), rtol, case.atol)
