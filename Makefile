# Each target makes the environment that it needs under .envs/. Only Python 3.11+ is assumed.
PYTHON ?= python3
# CI passes `-c constraints.txt`.
PIP_FLAGS ?=
DEV := .envs/dev/bin
PYTEST := $(DEV)/python -m pytest -q

export PIP_DISABLE_PIP_VERSION_CHECK = 1
export HF_HUB_DISABLE_TELEMETRY = 1
export DO_NOT_TRACK = 1
# Container images often set this, and then each process that a test starts compiles every library again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo web-assistant test lint test-slow test-months test-browser test-ray test-postgres test-oldest test-newest test-install conformance \
	bench bench-teams bench-search bench-host timing small-model constraints

demo: .envs/demo/ready
	.envs/demo/bin/onbeat compare recipes/demo.toml --workers 2 --brief

web-assistant: .envs/web/ready
	.envs/web/bin/python recipes/web_assistant/app.py

test: .envs/dev/ready
	$(PYTEST) -n auto

lint: .envs/dev/ready
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/basedpyright --pythonpath $(DEV)/python

test-slow: .envs/dev/ready
	$(PYTEST) -n auto -m "slow and not exhaustive" --dist worksteal

# Too long for CI.
test-exhaustive: .envs/dev/ready
	$(PYTEST) -n auto -m exhaustive

# 1,000 hosted conversations of 90 days each. Too long for CI.
test-months: .envs/dev/ready
	cd tests && ../$(DEV)/python -m months

# Needs `chromium` on PATH.
test-browser: .envs/dev/ready
	$(PYTEST) -m browser

# Needs Linux, with `unshare` and `ip`.
test-ray: .envs/dev/ready
	$(PYTEST) -m ray

# Needs PostgreSQL's programs. The tests start a server of their own.
test-postgres: .envs/dev/ready
	$(PYTEST) -m postgres

# The lowest versions that pyproject.toml allows, on Python 3.11; and the highest, on NEWEST_PYTHON.
NEWEST_PYTHON ?= python3.14
test-oldest: .envs/dev/ready
	$(call test_versions,oldest,python3.11,lowest-direct)

test-newest: .envs/dev/ready
	$(call test_versions,newest,$(NEWEST_PYTHON),highest)

define test_versions
	$(DEV)/uv venv -q --clear --no-python-downloads --python $(2) .envs/$(1)
	$(DEV)/uv pip install -q --python .envs/$(1)/bin/python --resolution $(3) -e ".[test]"
	.envs/$(1)/bin/python -m pytest -q -n auto
endef

# Installs the wheel and a git URL of HEAD outside the checkout, and runs onbeat from each.
test-install: .envs/dev/ready
	bash .ci/install-check "$(CURDIR)/$(DEV)" $(PIP_FLAGS)

conformance: .envs/dev/ready .envs/are/ready
	$(DEV)/python conformance/tools.py --are-python .envs/are/bin/python
	$(DEV)/python conformance/verdicts.py --are-python .envs/are/bin/python

bench: .envs/dev/ready
	$(DEV)/python benchmarks/run.py $(PARTS)

bench-host: .envs/dev/ready
	$(DEV)/python benchmarks/host_scale.py
	$(DEV)/python benchmarks/host_scale.py --postgres

timing: .envs/dev/ready
	$(DEV)/python benchmarks/timing.py $(PARTS)

bench-teams: .envs/dev/ready
	$(DEV)/python benchmarks/teams.py

bench-search: .envs/dev/ready
	$(DEV)/python benchmarks/search.py

small-model: .envs/dev/ready
	$(DEV)/python benchmarks/small_model.py

constraints: .envs/dev/ready
	$(DEV)/uv pip compile -q pyproject.toml --all-extras --python-version 3.11 --no-header --no-annotate \
		--upgrade -o constraints.txt

.envs/demo/ready: pyproject.toml
	$(call environment,demo,-e . $(PIP_FLAGS))

.envs/web/ready: pyproject.toml
	$(call environment,web,-e ".[web]" $(PIP_FLAGS))

.envs/dev/ready: pyproject.toml
	$(call environment,dev,-e ".[dev]" $(PIP_FLAGS))

# ARE's exact pins conflict with ours.
.envs/are/ready:
	$(call environment,are,meta-agents-research-environments==1.2.0)

# uv, because it installs in seconds what takes pip minutes.
define environment
	$(PYTHON) -m venv .envs/$(1)
	.envs/$(1)/bin/python -m pip install -q uv
	.envs/$(1)/bin/uv pip install -q --python .envs/$(1)/bin/python $(2)
	touch $@
endef
