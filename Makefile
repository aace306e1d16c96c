VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
INSTALLED := .venv/installed-$(VERSION)

.PHONY: quickstart test

quickstart: $(INSTALLED)
	$(BIN)/clt run recipes/quickstart.yaml

test: $(INSTALLED)
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses auto --dist worksteal

$(INSTALLED): pyproject.toml
	@$(PYTHON) --version 2>&1 | grep -qF 'Python $(VERSION).' || { \
		echo 'clt needs Python $(VERSION), and "$(PYTHON)" is missing or is another version.' >&2; \
		echo 'Install it, or name it: make $(MAKECMDGOALS) PYTHON=/path/to/python$(VERSION)' >&2; \
		exit 1; }
	@# An environment that another Python made cannot be upgraded in place.
	$(BIN)/python --version 2>&1 | grep -qF 'Python $(VERSION).' || $(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --editable .
	touch $@
