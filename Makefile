# Each target sets up what it needs in .venv. Only Python 3.11+ and make are assumed.
PYTHON ?= python3
VENV ?= .venv
OLDEST ?= .venv-oldest
NEWEST ?= .venv-newest
NEWEST_PYTHON ?= 3.15
WORKERS ?= 2
PYTEST := pytest -q --numprocesses $(WORKERS) --dist loadgroup
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m uv pip install --quiet --compile-bytecode --python $(BIN)/python
INSTALL_OLDEST := $(BIN)/uv pip install --quiet --python $(OLDEST)/bin/python --resolution lowest-direct
INSTALL_NEWEST := $(BIN)/uv pip install --quiet --python $(NEWEST)/env/bin/python

.PHONY: check lint test test-oldest test-newest test-spark test-combinations test-install
.PHONY: docs demo bench format golden outputs pictures

# For every change: about two minutes on two cores. Only the tests on Spark have an xdist_group.
check: lint
	$(BIN)/$(PYTEST) -m "not xdist_group" tests/core tests/test_architecture.py \
		tests/shipping/test_released_files.py

test: lint
	$(BIN)/$(PYTEST)

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Into site/, by mkdocs.yml. A warning, such as a broken link, fails the build.
docs: $(VENV)/.docs
	$(BIN)/python docs/gather.py
	PATH="$(abspath $(BIN)):$$PATH" zensical build --strict --clean

# Writes what the manual's examples print into its pages. `make test` compares the two.
outputs: $(VENV)/.test
	$(BIN)/python tests/manual.py

pictures: $(VENV)/.test
	$(BIN)/python docs/pictures.py

demo: $(VENV)/.demo
	$(BIN)/python examples/flights.py

bench: $(VENV)/.bench
	$(BIN)/python benchmarks/speed.py

format: $(VENV)/.test
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# Only until the current file format is released: see tests/golden.py.
golden: $(VENV)/.test
	$(BIN)/python tests/golden.py

# The tests again, on the lowest version of each dependency that pyproject.toml allows, and then
# with the lowest that engines and SQL accept. Types are not checked, as they follow current stubs.
test-oldest: TESTS ?= tests/cli tests/core tests/search tests/shipping tests/validation
test-oldest: ENGINE_TESTS ?= tests/cli tests/engines tests/export
test-oldest: $(OLDEST)/.test
	$(OLDEST)/bin/$(PYTEST) $(TESTS) --skip-refused-versions
	PYTHONPATH=$(abspath $(OLDEST)/engines) $(OLDEST)/bin/$(PYTEST) $(ENGINE_TESTS)

# The core and the exports on the newest Python of conda-forge, which needs micromamba, with the
# newest dependencies. The onnx extra holds scikit-learn back, so only the exports get it.
test-newest: TESTS ?= tests/core tests/shipping
test-newest: EXPORT_TESTS ?= tests/export
test-newest: RUN = MEANFOLD_TEST_ONNXRUNTIME=$(abspath $(BIN))/python \
	PYTHONPATH=$(abspath tests/install/relay) $(NEWEST)/env/bin/$(PYTEST) \
	-W error::DeprecationWarning -W error::PendingDeprecationWarning -W error::FutureWarning
test-newest: $(VENV)/.test $(NEWEST)/$(NEWEST_PYTHON)/bin/python
	$(BIN)/uv venv --quiet --clear --python $(NEWEST)/$(NEWEST_PYTHON)/bin/python $(NEWEST)/env
	$(INSTALL_NEWEST) --upgrade --editable ".[report]" onnx --group test
	$(RUN) $(TESTS)
	$(INSTALL_NEWEST) --editable ".[onnx]"
	$(RUN) $(EXPORT_TESTS) -W "ignore:numpy.isfortran is deprecated" # scikit-learn 1.9 calls it.

# Each is a requirement of pyspark and a kind of session, which tests/spark_session.py starts.
# `make test` has the newest with a local session.
test-spark: SPARKS ?= ==3.5.0/local ==4.0.0/local /cluster [connect]/connect
test-spark: | $(BIN)/uv
	set -ef; for spark in $(SPARKS); do \
		echo "pyspark$$spark"; \
		MEANFOLD_TEST_SPARK=$${spark#*/} $(BIN)/uv run --quiet --isolated --no-project \
			--python $(BIN)/python --with-editable . --with "pyspark$${spark%/*}" \
			--with "pandas<3,polars,pytest,pytest-xdist,setuptools" \
			pytest -q tests/engines/test_spark_deployments.py; \
	done

# Every case of the generated tests, for each seed, with Spark and MEANFOLD_TEST_POSTGRES too.
test-combinations: SEEDS ?= 1 2 3
test-combinations: $(VENV)/.test
	set -e; for seed in $(SEEDS); do \
		echo "MEANFOLD_TEST_SEED=$$seed"; \
		MEANFOLD_TEST_SEED=$$seed MEANFOLD_TEST_THOROUGH=1 $(BIN)/$(PYTEST) tests/combinations; \
	done

test-install: PYTHONS ?= 3.11 3.13
test-install: | $(BIN)/uv
	tests/install/check.sh $(BIN)/uv $(PYTHONS)

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/.test $(VENV)/.bench: EXTRAS := [onnx,report,spark]
$(VENV)/.test $(VENV)/.bench $(VENV)/.demo $(VENV)/.docs: $(VENV)/.%: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable ".$(EXTRAS)" --group $*
	touch $@

$(NEWEST)/%/bin/python:
	micromamba create --quiet --yes --prefix $(abspath $(NEWEST)/$*) \
		--override-channels --channel conda-forge python=$*

$(OLDEST)/.test: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(OLDEST)
	$(INSTALL_OLDEST) --editable ".[onnx,report]" --group test
	$(INSTALL_OLDEST) --editable ".[onnx,report]" --upgrade --compile-bytecode # what test tools held up
	$(INSTALL_OLDEST) --target $(OLDEST)/engines --no-deps --group engines
	touch $@
