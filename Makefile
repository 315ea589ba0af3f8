PYTHON ?= python3
BIN := .venv/bin
# `make train ARGS="7-7 --seed 1"` trains something else.
ARGS ?= 4-4

.PHONY: train test lint records records-gpu

train: .venv/installed
	$(BIN)/allpairs train $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites the tables that come from records/.
records: .venv/installed
	$(BIN)/python -m allpairs.reporting.publish .

# The GPU tests, then the missing records. Without a .venv it takes the machine's own Python and packages.
MINUTES ?= 8
ARCHIVE ?= records-gpu.tar.gz
records-gpu:
	PYTHONPATH="$(CURDIR)/src" $(or $(wildcard $(BIN)/python),$(PYTHON)) records/gpu.py --minutes $(MINUTES) \
		--archive "$(ARCHIVE)" $(if $(DATA_DIR),--data-dir "$(DATA_DIR)") $(GPU_ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# The pinned versions are for Python 3.11; elsewhere pip chooses within the ranges in requirements/.
PINS = $(shell $(BIN)/python -c "import sys; print('-c constraints.txt' * (sys.version_info < (3, 12)))")

.venv/installed: pyproject.toml constraints.txt $(wildcard requirements/*.txt) | $(BIN)/pip
	$(BIN)/pip install $(PINS) -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt $(wildcard requirements/*.txt) | $(BIN)/pip
	$(BIN)/pip install $(PINS) -e ".[dev]"
	touch $@ .venv/installed
