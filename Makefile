PYTHON ?= python3
WORKERS ?= 3
BIN := .venv/bin
INSTALLED := .venv/.installed
# pip is told not to compile, so that only what is used gets compiled, once.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help install programs demo sandbox compare bench soak test node-test lint format generate record constraints

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/make \1|\2/p' Makefile | awk -F'|' '{printf "%-18s%s\n", $$1, $$2}'

install: $(INSTALLED) ## Build .venv, or bring it up to date

programs: $(INSTALLED) ## Download Kubernetes, Helm, Airflow and Dask now, not when a test first needs them
	$(BIN)/python -m tools.programs

demo: $(INSTALLED) ## Watch Muster run GPU jobs on a local control plane
	@$(BIN)/muster demo

sandbox: $(INSTALLED) ## Start a local control plane to play with
	@$(BIN)/muster sandbox

test: lint ## Lint, then run every test
	$(BIN)/pytest --numprocesses=$(WORKERS) --dist=loadfile --no-loadscope-reorder --durations=10

node-test: $(INSTALLED) ## Run the image and the chart on a real kubelet in qemu. Needs root. Takes ONLY
	$(BIN)/pytest tests/node --verbose -rP --timeout=3600 --durations=0 $(if $(ONLY),-k '$(ONLY)')

compare: $(INSTALLED) ## Measure Muster beside a Kueue that you have built. Takes KUEUE and KUEUE_CRDS
	$(BIN)/python -m benchmarks --kueue '$(KUEUE)' --kueue-crds '$(KUEUE_CRDS)' --json dist/bench/beside-kueue.json

bench: $(INSTALLED) $(if $(KUEUE)$(KUEUE_CRDS),compare) ## Measure speed and cost, and draw the plots. With KUEUE, compare first
	$(BIN)/python -m benchmarks --json dist/bench/operator.json
	$(BIN)/python -m benchmarks.scheduler > dist/bench/core.json
	$(BIN)/python -m benchmarks.plots --operator dist/bench/operator.json --core dist/bench/core.json
	$(BIN)/python -m benchmarks.stalls

soak: $(INSTALLED) ## Run mixed work under faults, and judge it. Takes SEED, DURATION and BREAK
	$(BIN)/python -m soak --seed $(or $(SEED),1) --seconds $(or $(DURATION),180) $(if $(BREAK),--break $(BREAK))

lint: $(INSTALLED) ## Check style, types and layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED) ## Fix what ruff can
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

generate: $(INSTALLED) ## Write crds/, deploy/ and the reference pages
	$(BIN)/python -m tools.crds
	$(BIN)/python -m tools.reference
	$(BIN)/python -m tools.chart

record: $(INSTALLED) ## Add new fields, flags, metrics and formats to what may not break
	$(BIN)/python -m tools.surface

constraints: $(INSTALLED) ## Pin the versions that are in .venv
	$(BIN)/python -m pip freeze --exclude-editable --exclude uv --exclude setuptools > constraints.txt

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Muster and its dependencies into .venv"
	@$(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "Muster needs Python 3.11 or later, and '$(PYTHON)' is missing or older. Try: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; \
		exit 1; }
	$(PYTHON) -m venv .venv
