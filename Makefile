PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt

.PHONY: train test lint benchmark

train: .venv/.installed
	$(BIN)/train-agent --policy thompson

test: .venv/.installed-dev
	$(BIN)/pytest --numprocesses 2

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
