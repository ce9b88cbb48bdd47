PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# The decision path, the promises that need no long-lived process, and the project's own structure.
QUICK := $(addprefix tests/,core fs policy fleet gate journal check analysis testing tools/files \
	runtime/agent test_structure.py test_links.py) $(wildcard tests/promises/test_[1-47-9]_*.py)

.PHONY: demo test quick lint bench

demo: .venv/.run
	$(BIN)/remit run examples/subnet-audit "Which files use 10.20.0.0/16?"

test: .venv/.dev
	$(BIN)/python -m pytest -n auto --dist loadgroup

quick: .venv/.dev
	$(BIN)/python -m pytest -n auto --dist loadgroup $(QUICK)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/python bench/features.py
	$(BIN)/python bench/overhead.py $(CHILDREN)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Remit needs Python 3.11 or later; try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	@touch $@ .venv/.run
