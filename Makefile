PYTHON ?= python3
# Pinned here and not in pyproject.toml, so that users can keep the build that suits their GPU.
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: quickstart test test-quick test-slow lint docs

quickstart: .venv/installed
	$(BIN)/semlake run quickstart

# The linters use one core, and the tests often wait, so they run side by side.
test: .venv/installed-dev
	$(MAKE) --no-print-directory -j 2 lint test-quick

# Where PYTHONDONTWRITEBYTECODE is set, each process that a test starts would compile the source again.
test-quick: .venv/installed-dev
	$(BIN)/python -m compileall -q analysis extract flows lake src
	$(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder

test-slow: .venv/installed-dev
	$(BIN)/pytest -q -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/sqlfluff lint dbt/models dbt/tests

docs: .venv/installed-dev
	$(BIN)/python docs/generate.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)" -e .
	touch $@

.venv/installed-dev: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)" -e ".[dev]"
	touch $@ .venv/installed
