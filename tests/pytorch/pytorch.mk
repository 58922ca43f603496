# `make test-torch` runs the tests that need PyTorch. It is large, so it has an environment of its own.
.PHONY: test-torch torch-accuracy

TORCH_VENV ?= $(VENV)/torch
TORCH_BIN := $(TORCH_VENV)/$(notdir $(BIN))

test-torch: $(TORCH_VENV)/.installed
	$(TORCH_BIN)/pytest -q tests/pytorch/test_*.py

# The figures of docs/pytorch.md
torch-accuracy: $(TORCH_VENV)/.installed
	$(TORCH_BIN)/python -m pip install -q transformers
	$(TORCH_BIN)/python -m tests.pytorch.accuracy $(TORCH_VENV)/exports 3 11

$(TORCH_VENV)/.installed: pyproject.toml tests/pytorch/pytorch.mk
	$(PYTHON) -m venv $(TORCH_VENV)
	$(TORCH_BIN)/python -m pip install -q -e . torch==2.13.0 onnxscript pytest hypothesis \
		MNN==3.6.1 onnxruntime==1.32.0 ai-edge-litert==2.4.1
	@touch $@
