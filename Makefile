PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: install demo test test-slow lint bench test-gpu test-container test-slurm test-install test-versions

install: $(READY)

$(READY): requirements-dev.lock pyproject.toml
	$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else "Python 3.11 or newer is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --require-hashes --no-deps -r requirements-dev.lock
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

demo: $(READY)
	$(BIN)/repro run spec/smoke.yaml --device cpu
	@$(BIN)/repro verify spec/smoke.yaml > /dev/null  # only for its exit status

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder -m "not gpu and not slow"

test-slow: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2 -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(READY)
	$(BIN)/python -m benchmarks.speed

test-gpu: $(READY)
	scripts/test-gpu.sh

test-container:
	scripts/test-container.sh

test-slurm: $(READY)
	scripts/test-slurm.sh

test-install: $(READY)
	scripts/test-install.sh

test-versions:
	scripts/test-versions.sh lowest
	scripts/test-versions.sh newest
