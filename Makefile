PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo install test test-services lint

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

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
