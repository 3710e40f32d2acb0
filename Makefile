PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Packages are installed uncompiled, and the tests start hundreds of processes that import them.
unexport PYTHONDONTWRITEBYTECODE

# For `make test-peers`.
SERVERS ?= $(CURDIR)/.cache/servers

# For `make bench`.
SCALE ?= 1
LAKE := .cache/tpcds-$(SCALE)

.PHONY: demo test test-peers servers lint format docs golden fuzz bench constraints clean

demo: $(VENV)/installed-tpcds demo-lake/loaded
	$(BIN)/python examples/tour.py demo-lake

# To leave out the slow tests: make test ARGS='-m "not slow"'
test: $(VENV)/installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal --ignore tests/peers $(ARGS)

# Against real servers, which the tests start on loopback. Installing them takes micromamba.
test-peers: $(VENV)/installed-dev servers
	NUNATAK_SERVERS=$(SERVERS) $(BIN)/pytest --numprocesses 2 --dist loadgroup tests/peers $(ARGS)

servers: $(addprefix $(SERVERS)/,conda/installed azurite/installed python/installed)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/installed-dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

docs: $(VENV)/installed-dev
	$(BIN)/python -m nunatak_sql.functions.manual > docs/functions.md

# Fill in the plans and rows of tests/golden/*.golden, to be reviewed with `git diff`.
golden: $(VENV)/installed-dev
	$(BIN)/pytest tests/golden --update-golden

# Check generated queries against DuckDB. For others: make fuzz ARGS='--start 50000 --count 1000'
fuzz: $(VENV)/installed-dev
	PYTHONPATH=tests $(BIN)/python -m fuzz $(ARGS)

bench: $(VENV)/installed-tpcds $(LAKE)/loaded
	$(BIN)/nunatak-tpcds run $(LAKE) --repeat 3 --output $(LAKE).json $(ARGS)
	$(BIN)/nunatak-tpcds report $(LAKE).json --chart $(LAKE).svg > /dev/null

# Pin the newest versions that pyproject.toml allows. Use the oldest Python that we support.
constraints:
	$(PYTHON) -m venv --clear .cache/constraints
	.cache/constraints/bin/pip install --quiet --editable '.[dev]'
	.cache/constraints/bin/pip list --format freeze --exclude nunatak --exclude pip \
		--exclude setuptools > constraints.txt

clean:
	rm -rf .venv .cache demo-lake dist

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo "Nunatak needs Python 3.11 or later: name one with PYTHON=..."; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile \
		--constraint constraints.txt --editable '.[$*]'
	@touch $@

$(SERVERS)/conda/installed:
	@command -v micromamba > /dev/null \
		|| { echo "Installing the servers needs micromamba on the PATH."; exit 1; }
	rm -rf $(@D)
	micromamba create --yes --quiet --prefix $(@D) --channel conda-forge \
		trino-server=434 seaweedfs=4.18 postgresql=17 nodejs=22
	@touch $@

$(SERVERS)/azurite/installed: $(SERVERS)/conda/installed
	PATH="$(SERVERS)/conda/bin:$$PATH" npm install --silent --no-audit --no-fund \
		--no-package-lock --prefix $(@D) azurite@3.35.0
	@touch $@

# PySpark is here for its jars, which hold the Hive Metastore.
$(SERVERS)/python/installed:
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --no-compile \
		'moto[server]==5.2.7' gcp-storage-emulator==2026.7.19 pyspark==4.3.0
	@touch $@

demo-lake/loaded: | $(VENV)/installed-tpcds
	rm -rf demo-lake
	$(BIN)/nunatak-tpcds load demo-lake --scale 0.1
	@touch $@

$(LAKE)/loaded: | $(VENV)/installed-tpcds
	rm -rf $(LAKE)
	$(BIN)/nunatak-tpcds load $(LAKE) --scale $(SCALE)
	@touch $@

.PRECIOUS: $(VENV)/installed-%
