"""Writing a part of a model as a model of its own, with the tensors that test it."""
