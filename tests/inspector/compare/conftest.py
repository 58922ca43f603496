import pytest

from tests.inspector.compare.planted import right_networks


@pytest.fixture(scope="session")
def right(tmp_path_factory):
    return right_networks(tmp_path_factory.mktemp("networks"))
