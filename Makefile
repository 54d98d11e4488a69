PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The tests run side by side, so each keeps to one thread.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest \
	--numprocesses auto --maxprocesses 4 --dist loadfile

KERNELS := $(shell grep -rlE '^(import|from) cython|^cimport|^cdef' --include='*.py' --include='*.pxd' indexer retriever)

.PHONY: demo kernels test test-slow lint wheel

demo: $(VENV)/.core
	$(BIN)/python cli.py index corpora/sample --index $(VENV)/demo
	@echo 'BM25 finds nothing for this misspelt query. One article has the word, and the others share its subject.'
	$(BIN)/python cli.py query "my laptop is overheeting" -k 3 --index $(VENV)/demo

# After a change to a kernel, this compiles only what has changed.
kernels: $(VENV)/.test
	$(BIN)/python setup.py --quiet build_ext

# Between them, these two run every test. tests/conftest.py says which are slow.
test: kernels
	$(PYTEST) -m 'not slow'

test-slow: kernels
	$(PYTEST) -m slow

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A manylinux wheel in dist/, which needs no compiler and runs on any processor of this architecture.
wheel: | $(BIN)/python
	$(BIN)/python -m pip install --quiet auditwheel build patchelf
	rm -rf build/wheel
	$(BIN)/python -m build --outdir build/wheel . >/dev/null
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/auditwheel repair --strip --wheel-dir dist build/wheel/*.whl

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml $(KERNELS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$(subst .,,$(@F))]'
	touch $@
