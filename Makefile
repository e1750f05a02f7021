# Each target installs what it needs, into a virtual environment in this folder.
PYTHON ?= python3
BIN := .venv/bin
# Pinned, so that pip takes a CPU build where it is offered one.
TORCH ?= torch==2.13.0
# torch_xla must use the CPU, ask no cloud's metadata server for a TPU, and find libpython.
LIBDIR = $$(.venv-xla/bin/python -c 'import sysconfig; print(sysconfig.get_config_var("LIBDIR"))')
XLA_PYTHON = PJRT_DEVICE=CPU TPU_SKIP_MDS_QUERY=1 \
	LD_LIBRARY_PATH="$(LIBDIR)$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}" .venv-xla/bin/python

.PHONY: demo test lint docs bench cuda xla bench-xla

demo: .venv-demo/installed
	.venv-demo/bin/python examples/demo.py

test: .venv/installed
	$(BIN)/python -m pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python -m statusor.mypy

docs: .venv/installed
	$(BIN)/zensical build --strict --clean

bench: .venv/peers
	$(BIN)/python -m benchmarks $(SUITES)

cuda: .venv/installed
	$(BIN)/python -m pytest tests/device/test_cuda.py
	$(BIN)/python -m benchmarks cuda

# torch_xla needs the oldest torch that we support, so the other tests of torch and JAX run here too.
xla: .venv-xla/installed
	$(XLA_PYTHON) -m pytest tests/xla
	$(XLA_PYTHON) -m pytest tests/device tests/ranks tests/codes/test_frameworks.py \
		tests/tools/test_torch_compile.py

bench-xla: .venv-xla/installed
	$(XLA_PYTHON) -m benchmarks xla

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

.venv-xla/installed: pyproject.toml tests/xla/requirements.txt
	$(PYTHON) -m venv .venv-xla
	.venv-xla/bin/python -m pip install --quiet --no-compile --editable '.[torch,jax]' \
		--requirement tests/xla/requirements.txt
	touch $@
