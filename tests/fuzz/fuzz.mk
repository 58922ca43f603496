# `make fuzz` fuzzes each target for ten CPU minutes; `make fuzz FUZZ_TARGETS=mnn FUZZ_SECONDS=60` does less.
FUZZ_TARGETS ?= onnx tflite mge ms mnn weights bundles scopes cuts inputs configs profiles dumps manifests expressions
FUZZ_SECONDS ?= 600
export FUZZ_FOLDER ?= .fuzz

.PHONY: fuzz

fuzz: $(FUZZ_TARGETS:%=fuzz-%)

fuzz-%: $(VENV)/.fuzz $(FUZZ_FOLDER)/harvest/.ready
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m tests.fuzz $* $(FUZZ_SECONDS)

$(FUZZ_FOLDER)/harvest/.ready: $(VENV)/.test
	$(BIN)/pytest -q -n auto -p tests.fuzz.harvest tests/runtime
	@touch $@

$(VENV)/.fuzz: $(VENV)/.test
	$(BIN)/python -m pip install -q "atheris>=3"
	@touch $@
