"""These tests need PyTorch, so `make test-torch` runs them in an environment of their own."""

from importlib.util import find_spec

collect_ignore_glob = [] if find_spec("torch") else ["*.py"]
