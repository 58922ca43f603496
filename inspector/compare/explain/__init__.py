"""A comparison in words, tables and JSON."""
