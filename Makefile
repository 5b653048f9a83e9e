PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test test-slow lint format reference results check-wheel bench bench-runs bench-gpu

demo: .venv/.installed
	$(BIN)/mlsctl demo

test: .venv/.installed-dev
	$(BIN)/pytest -n auto --dist loadfile

# Checks against real fairseq, LaTeX and a pretrained BERT. Each skips if its tool is missing.
test-slow: .venv/.installed-dev
	$(BIN)/pytest -n auto --dist loadfile -m slow

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

reference: .venv/.installed
	$(BIN)/python scripts/write_reference.py docs/reference.md

# ARGS names workspaces whose runs are added to the records first.
results: .venv/.installed
	$(BIN)/python scripts/write_results.py $(ARGS)

check-wheel: .venv/.installed-dev
	bash scripts/check_wheel.sh $(BIN)/python

# These take options too, such as ARGS='small decoding --from DIR'. ARGS=--help lists them.
bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

bench-runs: .venv/.installed-dev
	$(BIN)/python benchmarks/many_runs.py $(ARGS)

bench-gpu: .venv/.installed
	$(BIN)/python -m benchmarks.gpu $(ARGS)

# Kills commands at random moments, and checks what the same commands then make.
.PHONY: faults
faults: .venv/.installed
	$(BIN)/python -m benchmarks.faults

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[dev]'
	touch .venv/.installed $@
