# Each target makes the virtual environment that it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-targets lint bench accuracy learning soak valgrind install-check lower-bounds

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

demo: .venv/has-core
	$(BIN)/recurra demo

test: .venv/has-test
	$(BIN)/python -m pytest

# The numeric tests again on the narrower vectors of older x86 processors.
test-targets: .venv/has-test
	for target in sse avx2; do RECURRA_TARGET=$$target $(BIN)/python -m pytest -q tests/nn tests/kernels || exit; done

lint: .venv/has-test .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The benchmarks read public corpora from the folder that RECURRA_SHARED names; ARGS goes to the script.
bench: .venv/has-bench
	$(BIN)/python -m benchmarks.speed $(ARGS)

accuracy learning: .venv/has-bench
	$(BIN)/python -m benchmarks.$@ $(ARGS)

soak: .venv/has-core
	$(BIN)/python -m benchmarks.soak

valgrind: .venv/has-core
	$(BIN)/python .ci/valgrind.py

install-check lower-bounds:
	PYTHON=$(PYTHON) .ci/$@
