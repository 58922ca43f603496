"""`diff`: pair the tensors of two runs (match/), judge them, find the op at fault, and say why (explain/)."""
