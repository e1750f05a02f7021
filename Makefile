# Each target installs what it needs, into a virtual environment in this folder.
PYTHON ?= python3
BIN := .venv/bin
# Pinned, so that pip takes a CPU build where it is offered one.
TORCH ?= torch==2.13.0

.PHONY: demo test lint docs bench cuda

demo: .venv-demo/installed
	.venv-demo/bin/python examples/demo.py

test: .venv/installed
	$(BIN)/python -m pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/installed
	$(BIN)/zensical build --strict --clean

bench: .venv/peers
	$(BIN)/python -m benchmarks $(SUITES)

cuda: .venv/installed
	$(BIN)/python -m pytest tests/device/test_cuda.py
	$(BIN)/python -m benchmarks cuda

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python -m pip install --quiet --editable '.[device]'
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet '$(TORCH)' --editable '.[dev]'
	touch $@

.venv/peers: .venv/installed benchmarks/requirements.txt
	$(BIN)/python -m pip install --quiet --requirement benchmarks/requirements.txt
	touch $@
