PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
export ORT_DISABLE_TELEMETRY := 1

.PHONY: run test lint docs

run: $(VENV)/.run
	$(BIN)/opscope samples/shapes.mnn

test: $(VENV)/.test
	$(BIN)/pytest -q -n auto

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.run
	$(BIN)/python -m pip install -q -e ".[docs]"
	$(BIN)/python -m docs.make_ops
	$(BIN)/python -m docs.make_commands
	$(BIN)/python -m docs.make_screenshots
	$(BIN)/python -m docs.make_animation

$(VENV)/.run: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e .
	@touch $@

$(VENV)/.test: $(VENV)/.run
	$(BIN)/python -m pip install -q -e ".[test]"
	@touch $@

include $(wildcard samples/make/*.mk tests/*/*.mk)
