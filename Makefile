PYTHON ?= python3
BIN := .venv/bin

.PHONY: quickstart test

quickstart: .venv/installed
	$(BIN)/clt run recipes/quickstart.yaml

test: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses auto

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@
