"""What a model can be compared with. A new kind implements `Reference` in base.py and is listed in kinds.py."""
