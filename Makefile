PYTHON ?= python3
BIN := .venv/bin
# Many tests wait for a control plane, so this is more than a small machine has cores.
WORKERS ?= 3

.PHONY: demo test e2e lint bench load manifests pin

demo: .venv/runtime
	@$(BIN)/extender demo

test: .venv/dev
	$(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile $(ARGS)

# The image and the chart under a real kubelet. See docs/deploy.md for what it needs.
e2e: .venv/dev
	$(BIN)/pytest --exitfirst --verbose --capture=no tests/e2e/story.py $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev
	$(BIN)/python -m tests.bench.throughput $(ARGS)

load: .venv/dev
	$(BIN)/python -m tests.load.run $(ARGS)

# Rewrites the chart's rights and scheduler configurations from the code, and the kustomize files
# from the chart.
manifests: .venv/dev
	$(BIN)/python -m manifests.generate

# Rewrites the pinned versions from pyproject.toml. Pass ARGS=--upgrade for the newest.
pin: .venv/runtime
	$(BIN)/pip install --quiet uv
	$(PIN) --output-file requirements.txt
	$(PIN) --output-file requirements-dev.txt --extra dev --constraint requirements.txt

PIN = $(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 \
	--no-annotate --custom-compile-command "make pin" $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/runtime: pyproject.toml requirements.txt | $(BIN)/python
	$(BIN)/pip install --quiet --requirement requirements.txt --editable .
	@touch $@

.venv/dev: .venv/runtime requirements-dev.txt
	$(BIN)/pip install --quiet --requirement requirements-dev.txt
	@touch $@
