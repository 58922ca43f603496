# `make samples-stream` remakes the streaming samples. It needs only MNN, which the tests' environment has.
.PHONY: samples-stream

samples: samples-stream

samples-stream: $(VENV)/.test
	$(BIN)/python -m samples.make.stream
