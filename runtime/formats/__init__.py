"""One package for each file format, with its reader and its table of ops. registry.py lists them."""
