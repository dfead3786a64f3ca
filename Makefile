PYTHON ?= python3
# Slow downloads are kept here, outside the clone.
export AGENT_EVAL_DEV_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/agent-eval-dev

BIN := .venv/bin
TOOLS := $(AGENT_EVAL_DEV_CACHE)/tools
SDKS := $(AGENT_EVAL_DEV_CACHE)/sdks
MODEL := $(AGENT_EVAL_DEV_CACHE)/model
ACTIONLINT := $(or $(shell command -v actionlint),$(AGENT_EVAL_DEV_CACHE)/actionlint/bin/actionlint)
export ACT ?= $(or $(shell command -v act),$(AGENT_EVAL_DEV_CACHE)/act/bin/act)
ACTIONS := action.yml runner/action.yml
WORKFLOWS := $(wildcard .github/workflows/*.yml examples/workflows/*.yml)
# The tests make many small files, which is quicker in memory. They need 2 GB, programs that run, and access times.
MEMORY = $(shell findmnt -nbo AVAIL,OPTIONS /dev/shm 2>/dev/null | awk '$$1 > 2e9 && !/noexec|noatime/ {print "/dev/shm"; exit}')
PYTEST = $(if $(MEMORY),TMPDIR=$(MEMORY)) $(BIN)/pytest -n auto --dist worksteal -o tmp_path_retention_policy=failed
INSTALL := -m pip install --quiet --disable-pip-version-check

.PHONY: help demo test test-slow lint lint-workflows test-openapi test-install test-browser test-agents test-sdks test-frameworks test-runner test-image test-model test-promptfoo bench schemas reference picture pins

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "%-16s%s\n", $$1, $$2}' Makefile

demo: .venv/.product ## Watch the gate judge five pull requests; needs no key
	@$(BIN)/agent-eval demo

test: .venv/.dev ## Run the quick tests
	$(PYTEST)

test-slow: .venv/.dev ## Run the tests that take seconds each: inputs at the limits, simulations and timeouts
	$(PYTEST) -m slow

lint: .venv/.dev ## Check style, types and layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

lint-workflows: $(TOOLS)/.ready $(ACTIONLINT) ## Check the actions and the workflows; needs actionlint or micromamba
	$(ACTIONLINT) $(WORKFLOWS)
	$(TOOLS)/bin/zizmor --offline --strict-collection --quiet $(ACTIONS) $(WORKFLOWS)
	$(TOOLS)/bin/check-jsonschema --builtin-schema vendor.github-actions $(ACTIONS)

test-openapi: .venv/.dev ## Check our requests against GitHub's OpenAPI description and the model SDKs' types; needs npm
	$(BIN)/python tests/support/fetch_openapi.py
	$(BIN)/pytest -m openapi

test-install: .venv/.dev ## Install from a wheel and from git, and run the demo
	$(BIN)/pytest -m install tests/install -n auto

test-browser: .venv/.dev ## Open the HTML report in a browser; needs Chromium
	$(BIN)/pytest -m browser

test-agents: .venv/.dev ## Run the vendors' agent programs against a scripted model; needs Node.js 20 and npm
	$(BIN)/pytest -m agents -n auto

test-sdks: .venv/.dev $(SDKS)/.ready $(SDKS)/node/.ready ## Run the providers' SDKs through the gateway; needs Node.js 20 and npm
	$(BIN)/pytest -m sdks tests/sdks -n auto

test-frameworks: .venv/.dev ## Take the manual's recipes to a red run; installs the newest frameworks with pip
	$(BIN)/pytest -m frameworks tests/authoring/test_recipes.py

# act would otherwise reach for the real GitHub, so it gets a network with nothing but loopback.
test-runner: .venv/.dev $(ACT) ## Run the composite action with act; needs unshare, ip, and act or micromamba
	$(BIN)/python -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: \
		--requirement requirements.txt --dest $(AGENT_EVAL_DEV_CACHE)/wheels
	unshare --net --map-root-user sh -c 'ip link set lo up && $(BIN)/pytest -m install tests/composite -n auto'

test-promptfoo: .venv/.dev ## Check that imported cases get promptfoo's own verdicts; needs npm
	$(BIN)/pytest -m promptfoo tests/importing

test-image: .venv/.dev ## Build the image, run the action in it, and try a release; needs buildah, skopeo, docker-registry, and Docker or root and mmdebstrap
	$(BIN)/pytest -m image tests/image --capture=no

test-model: .venv/.dev $(MODEL)/.ready $(if $(LARGE),$(MODEL)-3b/model.gguf) ## Run the gate on a small real model; LARGE=1 takes a 3B one, and needs cmake and a C++ compiler
	$(BIN)/pytest -m real_model tests/real_model -k '$(if $(LARGE),,not )test_3b' --capture=no

bench: .venv/.dev ## Measure the statistics and the speed, beside promptfoo and pydantic-evals; needs npm
	$(BIN)/python -m benchmarks

schemas: .venv/.dev ## Rewrite the JSON Schemas for editors
	for kind in config cases; do $(BIN)/agent-eval schema $$kind >schemas/$$kind.json; done

reference: schemas ## Rewrite those, and the generated parts of docs/reference
	$(BIN)/python docs/generate_reference.py

picture: .venv/.dev $(MODEL)/.ready ## Redraw docs/comment.png from a run on that model; needs Chromium
	@mkdir -p .cache
	$(BIN)/pytest -m real_model tests/real_model -k change_b --basetemp .cache/picture
	$(BIN)/python docs/render_comment.py .cache/picture/comment.md docs/comment.png

pins: $(TOOLS)/.ready ## Move the image's requirements.txt to the newest versions
	$(TOOLS)/bin/uv pip compile pyproject.toml --quiet --upgrade --python-version 3.11 --python-platform linux \
		--no-annotate --custom-compile-command "make pins" --output-file requirements.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python $(INSTALL) --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python $(INSTALL) --editable '.[dev]'
	@touch $@ .venv/.product

$(TOOLS)/.ready: .ci/tools.txt
$(MODEL)/.ready: tests/real_model/requirements.txt
$(SDKS)/.ready: tests/sdks/requirements.txt
$(TOOLS)/.ready $(MODEL)/.ready $(SDKS)/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(INSTALL) --requirement $^
	@touch $@

$(SDKS)/node/.ready:
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix $(@D) openai@6.49.0
	@touch $@

$(MODEL)-3b/model.gguf: | $(MODEL)/.ready
	tests/real_model/build_3b.sh $(MODEL)/bin/python $(@D)

$(ACTIONLINT):
	micromamba create --quiet --yes --prefix $(AGENT_EVAL_DEV_CACHE)/actionlint --channel conda-forge actionlint

$(ACT):
	micromamba create --quiet --yes --prefix $(AGENT_EVAL_DEV_CACHE)/act --channel conda-forge act=0.2.87
