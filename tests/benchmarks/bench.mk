# `make bench` measures opscope beside its peers; `make bench BENCH="mnn dump"` measures a part.
# The first run downloads MiniLM and writes 4 GB of models to .engines/bench.
.PHONY: bench

bench: $(VENV)/.bench
	$(BIN)/python -m tests.benchmarks $(BENCH)

$(VENV)/.bench: $(VENV)/.test
	$(BIN)/python -m pip install -q -e ".[bench]"
	@touch $@
