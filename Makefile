PYTHON ?= python3
MODEL ?= local:HuggingFaceTB/SmolLM2-1.7B-Instruct
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint requirements.lock

.PHONY: example learning test quick clients docs lint lock

example: .venv/example.stamp
	mkdir -p out
	$(BIN)/surefit run examples/weather/rows.jsonl --schema examples/weather/contract.py:Weather \
		--examples examples/weather/examples.jsonl --expected expected --model $(MODEL) --out out/weather.jsonl

learning: .venv/example.stamp
	$(BIN)/python examples/learning/run.py out/learning

# Many tests start the command, which would compile the source each time where Python is told to write no bytecode.
test: .venv/dev.stamp
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile --hypothesis-profile ci

quick: .venv/dev.stamp
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile --hypothesis-profile ci -m 'not slow'

# Real agent frameworks through the gateway. They are heavy, so they have an environment of their own, and need npm.
clients: .venv-clients/stamp
	.venv-clients/bin/pytest -q tests/clients/test_gateway.py tests/clients/test_reply.py

docs: .venv/dev.stamp
	$(BIN)/python docs/tools/generate.py
	$(BIN)/mkdocs build

lint: .venv/dev.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# torch is pinned by its plain version, so that each machine may take its own build and that build's libraries.
lock: .venv/dev.stamp
	$(BIN)/uv pip compile pyproject.toml --all-extras --group dev --python-version 3.11 --no-header --no-annotate \
		--quiet | grep -vE '^(nvidia-|cuda-|triton=)' | sed 's/+cpu$$//' > requirements.new
	mv requirements.new requirements.lock

.venv/pip.stamp:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'pip>=25.1'
	touch $@

.venv/example.stamp: .venv/pip.stamp pyproject.toml requirements.lock
	$(INSTALL) --editable '.[local,calibration]'
	touch $@

.venv/dev.stamp: .venv/pip.stamp pyproject.toml requirements.lock
	$(INSTALL) --editable '.[calibration,documents,local,ocr,prices,ray,tables,ui]' --group dev
	touch $@

.venv-clients/stamp: pyproject.toml tests/clients/requirements.txt tests/clients/package.json
	$(PYTHON) -m venv .venv-clients
	.venv-clients/bin/pip install --quiet --editable . --requirement tests/clients/requirements.txt
	npm install --prefix tests/clients --no-package-lock --no-audit --no-fund --ignore-scripts
	touch $@
