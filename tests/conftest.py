import os
import sys

import pytest
from hypothesis import settings

from inspector.cli import main
from runtime.files_read import forget_paths_read

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _nothing_read_yet():
    forget_paths_read()


@pytest.fixture
def opscope(monkeypatch, capsys):
    """The command line, in this process. Gives the exit status, standard output and standard error."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["opscope", *map(str, arguments)])
        with pytest.raises(SystemExit) as leaving:
            main()
        return leaving.value.code, *capsys.readouterr()

    return run
