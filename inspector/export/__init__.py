"""Writing tensors, statistics and graphs, whole or not at all. A new kind of export goes in kinds.py."""
