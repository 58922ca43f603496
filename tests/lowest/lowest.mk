# `make test-lowest` runs a quick part of the tests on the lowest versions that pyproject.toml allows.
LOWEST := $(VENV)/lowest
LOWEST_TESTS := tests/inspector/inputs tests/inspector/export tests/inspector/cli tests/inspector/analysis \
	tests/inspector/tensor_files/test_text.py tests/inspector/tensor_files/test_safetensors.py \
	tests/runtime/formats/onnx/test_reader.py tests/runtime/primitives/test_kernels.py \
	tests/runtime/primitives/test_rules.py tests/widgets tests/inspector/app/test_screen.py

.PHONY: test-lowest

test-lowest: $(LOWEST)/.ready
	$(LOWEST)/bin/pytest -q -n auto $(LOWEST_TESTS)

$(LOWEST)/.ready: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install -q uv
	$(LOWEST)/bin/uv pip install -q --python $(LOWEST) --resolution lowest-direct -e ".[text]"
	$(LOWEST)/bin/pip freeze --exclude-editable > $(LOWEST)/versions.txt
	$(LOWEST)/bin/pip install -q -c $(LOWEST)/versions.txt hypothesis pytest pytest-xdist safetensors onnxruntime MNN==3.6.1
	@touch $@
