"""MNN's converter can report success and write a file whose ops are gone."""

import pytest

from inspector.check.check import check_inputs
from inspector.compare.diff import compare
from inspector.job import Job
from runtime.errors import UsageError
from tests.runtime.formats.mnn.nets import Net, plain


def test_a_model_that_computes_nothing_is_not_called_right(tmp_path):
    net = Net()
    net.tensor(plain(2, 3))
    net.outputs = ["scores"]
    net.save(tmp_path / "empty.mnn")
    job = Job.open(tmp_path / "empty.mnn")
    assert "outputs that no op computes: 'scores'" in job.model.notes[0]
    comparison = compare(job, job.model)
    assert comparison.exit_status == 2 and "has no outputs" in comparison.report().text()
    with pytest.raises(UsageError, match="has no outputs"):
        check_inputs(job)
