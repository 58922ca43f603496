"""What a model can be compared with."""
