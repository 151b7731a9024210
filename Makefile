# Each target does its own set-up: it needs only Python 3.11 or later, make and git.
PYTHON ?= python3
BIN := .venv/bin
VENV := .venv/.installed

.PHONY: chaos drills help demo up down test lint test-unit test-integration test-e2e format dist pins

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  make %-17s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

demo: $(VENV) ## Replay the incident on a new cluster, and remove the cluster
	@$(BIN)/python -m dev.demo

up: $(VENV) ## Leave a cluster up, with the operator, Redis and an example
	@$(BIN)/python -m dev.cluster up

down: $(VENV) ## Remove that cluster
	@$(BIN)/python -m dev.cluster down

test: lint test-unit test-integration test-e2e ## Run the linter, the type checker and all the tests

lint: $(VENV) ## Check style, types, import layers and workflows
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy --package dev --package chaos --package bench --exclude 'chaos/workers|bench/drills/workers|bench/worker/contenders'
	$(BIN)/lint-imports
	"$$($(BIN)/python -m dev.tools actionlint)"

test-unit: $(VENV) ## Test the pure decisions
	$(BIN)/pytest tests/unit

test-integration: $(VENV) ## Test against a real Redis and a real API server
	$(BIN)/pytest tests/integration -rsfE

test-e2e: $(VENV) ## Test the chart-installed operator with real pods
	$(BIN)/pytest tests/e2e -rsfE --numprocesses 4 --maxschedchunk 1

chaos: $(VENV) ## Prove under faults that nothing is lost; CHAOS="short", "soak", "--seed 2" or "--sabotage stealing"
	@$(BIN)/python -m chaos $(CHAOS)

drills: $(VENV) ## Measure outages, broken pods, throttling and poison; DRILLS="outage --scale 0.1"
	@$(BIN)/python -m bench.drills $(DRILLS)

format: $(VENV) ## Format the code
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

dist: $(VENV) ## Build the wheel and the chart into dist/
	$(BIN)/python -m hatchling build --target wheel
	"$$($(BIN)/python -m dev.tools helm)" package charts/streamherd --destination dist

PIN := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate

pins: ## Rewrite requirements/ from pyproject.toml; PIN_FLAGS=--upgrade takes newer releases
	$(PIN) $(PIN_FLAGS) pyproject.toml --extra operator --group dev -o requirements/dev.txt
	$(PIN) $(PIN_FLAGS) -c requirements/dev.txt pyproject.toml --extra operator -o requirements/operator.txt
	$(PIN) $(PIN_FLAGS) -c requirements/dev.txt pyproject.toml --group examples -o requirements/examples.txt
	$(PIN) $(PIN_FLAGS) -c requirements/dev.txt --group build -o requirements/build.txt

$(VENV): requirements/dev.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12")'
	@echo "Installing the pinned requirements into .venv"
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check --requirement requirements/dev.txt
	@$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --no-build-isolation --editable .
	@touch $@
