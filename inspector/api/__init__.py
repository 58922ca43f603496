"""The Python interface, for notebooks and tests. `inspector/__init__.py` exports its names."""
