"""The fuzzer is run seldom, so this notices when a change of the product leaves a target or its seeds behind."""

import pytest

from tests.fuzz.seeds import seeds
from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_finds_nothing_in_its_first_seed(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TARGETS[name](seeds(name)[0], tmp_path)
