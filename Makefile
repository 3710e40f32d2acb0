PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# For `make test-peers`.
TRINO := $(CURDIR)/.cache/trino-434

# For `make bench`.
SCALE ?= 1
LAKE := .cache/tpcds-$(SCALE)

.PHONY: demo test test-peers lint format docs golden fuzz bench constraints clean

demo: $(VENV)/installed-tpcds demo-lake/loaded
	$(BIN)/python examples/tour.py demo-lake

# To leave out the slow tests: make test ARGS='-m "not slow"'
test: $(VENV)/installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal --ignore tests/peers $(ARGS)

# Against a real Trino, which the tests start on loopback. Installing it takes micromamba.
test-peers: $(VENV)/installed-dev $(TRINO)/installed
	NUNATAK_TRINO=$(TRINO) $(BIN)/pytest tests/peers $(ARGS)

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
	$(BIN)/python -m pip install --quiet --disable-pip-version-check \
		--constraint constraints.txt --editable '.[$*]'
	@touch $@

$(TRINO)/installed:
	@command -v micromamba > /dev/null \
		|| { echo "Installing Trino needs micromamba on the PATH."; exit 1; }
	rm -rf $(TRINO)
	micromamba create --yes --quiet --prefix $(TRINO) --channel conda-forge trino-server=434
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
