"""Scripts that run an engine or PyTorch and write a dump folder. docs/engines.md describes what they share.

Each imports only NumPy and its engine, so that the one file can be copied to a board. That is why each has its own
few lines for writing a manifest. A driver raises SystemExit for what the user must correct, and any other exception
counts as the engine's refusal.
"""
