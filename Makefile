PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt

.PHONY: train test test-lowest test-python3.13 lint benchmark

train: .venv/.installed
	$(BIN)/train-agent --policy thompson

# Many tests start a new process, and Python may have been told to keep no bytecode.
test: .venv/.installed-dev
	$(BIN)/python -m compileall -q rl_dropout
	$(BIN)/pytest --numprocesses 2

# Each ">=" of pyproject.toml becomes "==".
test-lowest:
	$(PYTHON) -m venv .venv-lowest
	grep -oE '"[a-z0-9-]+>=[0-9.]+' pyproject.toml | tr -d '"' | sed 's/>=/==/' > .venv-lowest/pins.txt
	.venv-lowest/bin/pip install --constraint .venv-lowest/pins.txt --editable ".[dev]"
	NUMBA_CACHE_DIR=$(CURDIR)/.venv-lowest/numba .venv-lowest/bin/pytest --numprocesses 2

test-python3.13:
	python3.13 -m venv .venv-3.13
	.venv-3.13/bin/pip install --constraint constraints.txt --editable ".[dev]"
	.venv-3.13/bin/pytest --numprocesses 2

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.installed-benchmark
	$(BIN)/python benchmarks/training.py
	$(BIN)/python benchmarks/policies.py
	$(BIN)/python benchmarks/frame.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[$*]"
	touch $@
