PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: sweep test lint pytest constraints

sweep: .venv/.installed
	$(BIN)/tuner sweep svrg.yaml

test: .venv/.installed-dev
	@$(MAKE) --no-print-directory --jobs 2 lint pytest

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: .venv/.installed-dev
	$(BIN)/pytest -q -n 2 --dist loadgroup

# Pins what is installed now. Upgrade inside .venv first.
constraints:
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "tuner needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

# The tests compare our draws with W&B's `sweeps`, whose bound on NumPy is needlessly old.
.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev,text,optuna-dashboard]'
	$(INSTALL) --no-deps sweeps
	@touch $@ .venv/.installed
