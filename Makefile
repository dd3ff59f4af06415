PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark

demo: .venv/installed
	$(BIN)/demoprep convert sample_data out/demo --overwrite
	$(BIN)/demoprep inspect out/demo
	$(BIN)/python examples/read_batch.py out/demo

# Tests start many interpreters, and each would compile the package if it could not cache that.
test: .venv/installed-dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -n auto --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make benchmark DATA=/path/to/minerl
benchmark: .venv/installed
	$(BIN)/python -m pip install --quiet -e ".[benchmarks,minari,lerobot]"
	$(BIN)/python -m benchmarks $(DATA)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[dev,gymnasium,minari,lerobot,dask]"
	touch $@
