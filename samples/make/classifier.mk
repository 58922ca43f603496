# `make samples` remakes the MNN samples, shapes.onnx and vit.onnx. Training takes a few minutes of one core.
# This file sorts first, since other samples are converted from shapes.onnx.
TORCH_ENV := .engines/torch
TORCH_PYTHON := $(TORCH_ENV)/$(notdir $(BIN))/python

.PHONY: samples samples-mnn samples-vit

samples: samples-mnn samples-vit

samples-vit: $(TORCH_ENV)/.ready
	$(TORCH_PYTHON) -m samples.make.vit

samples-mnn: $(TORCH_ENV)/.ready
	$(TORCH_PYTHON) -m samples.make.classifier
	$(TORCH_PYTHON) -m samples.make.conversions
	$(TORCH_PYTHON) -m samples.make.untrained

$(TORCH_ENV)/.ready:
	$(PYTHON) -m venv $(TORCH_ENV)
	$(TORCH_PYTHON) -m pip install -q torch==2.13.0 onnx==1.24.0 onnxscript==0.7.2 MNN==3.6.1 pillow
	@touch $@
