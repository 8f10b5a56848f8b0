PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
# DVC starts each stage with the `python` that it finds on PATH.
IN_VENV := PATH="$(BIN):$$PATH"

.PHONY: repro test test-slow test-device lint benchmark lock

repro: .venv/installed
	@test -e .git || "$(BIN)/dvc" config --local core.no_scm true
	@"$(BIN)/robustpath" check
	$(IN_VENV) dvc repro

test: .venv/installed
	$(IN_VENV) OMP_NUM_THREADS=1 python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-slow: .venv/installed
	$(IN_VENV) python -m pytest -m slow

test-device: .venv/installed
	$(IN_VENV) python -m pytest -m device

lint: .venv/installed
	$(IN_VENV) ruff check .
	$(IN_VENV) ruff format --check .
	$(IN_VENV) mypy
	$(IN_VENV) lint-imports

benchmark: .venv/installed
	$(IN_VENV) python -m benchmarks.features

.venv/installed: requirements/lock.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "robustpath needs Python 3.11 or later; run make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --quiet --no-deps -r requirements/lock.txt
	"$(BIN)/python" -m pip install --quiet --no-deps --no-build-isolation -e .
	touch $@

# Needs uv.
lock:
	uv pip compile --quiet pyproject.toml --all-extras --universal --python-version 3.11 --no-header --no-annotate \
		--override requirements/overrides.txt --constraint requirements/constraints.txt -o requirements/lock.txt
