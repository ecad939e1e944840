PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
VOCABULARY := .cache/tiktoken
export TIKTOKEN_CACHE_DIR := $(CURDIR)/$(VOCABULARY)
# The example bot must run in this checkout's environment, whichever one is active.
export VIRTUAL_ENV := $(CURDIR)/.venv

.PHONY: demo test lint lock

demo: .venv/.demo $(VOCABULARY)/.done
	$(BIN)/orchestrator run; test $$? -eq 3
	$(BIN)/orchestrator run --flow cancel
	$(BIN)/orchestrator run --smoke

test: .venv/.dev $(VOCABULARY)/.done .cache/node/.done
	$(BIN)/python -m pytest -q -n auto $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs uv.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group dev pyproject.toml -o requirements.lock

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml requirements.lock | $(BIN)/python
	$(PIP) --constraint requirements.lock --editable . openai
	touch $@

.venv/.dev: .venv/.demo
	$(PIP) --no-deps --requirement requirements.lock
	touch $@

$(VOCABULARY)/.done: scripts/fetch_vocabulary.py | $(BIN)/python
	$(BIN)/python scripts/fetch_vocabulary.py $(VOCABULARY)
	touch $@

# For the tests of a bot written in Node. Without npm they are skipped.
.cache/node/.done: tests/bots/node/package.json
	mkdir -p $(@D) && cp $< $(@D)
	if command -v npm >/dev/null; then \
		cd $(@D) && npm install --silent --no-package-lock --no-audit --no-fund && touch .done; \
	fi
