PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo docs install test test-services lint

demo: install
	$(BIN)/fer sweep msptl

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

test: install
	$(BIN)/python -m pytest

# Needs root, and Debian's chromium, iproute2 and postgresql.
test-services: install
	$(BIN)/python -m pytest -m services

# Writes the page that is derived from the code.
docs: install
	$(BIN)/python docs/settings.py > docs/settings.md

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
