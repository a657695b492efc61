# Each target sets up what it needs in .venv. Only Python 3.11+ and make are assumed.
PYTHON ?= python3
VENV ?= .venv
OLDEST ?= .venv-oldest
PYTEST := pytest -q --numprocesses 2 --dist loadgroup
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m uv pip install --quiet --compile-bytecode --python $(BIN)/python
INSTALL_OLDEST := $(BIN)/uv pip install --quiet --python $(OLDEST)/bin/python --resolution lowest-direct

.PHONY: test test-oldest test-spark test-install docs demo bench format golden outputs pictures

test: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/$(PYTEST)

# Into site/. A warning, such as a broken link, fails the build: see mkdocs.yml.
docs: $(VENV)/.docs
	$(BIN)/mkdocs build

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
	$(OLDEST)/bin/$(PYTEST) $(TESTS)
	PYTHONPATH=$(abspath $(OLDEST)/engines) $(OLDEST)/bin/$(PYTEST) $(ENGINE_TESTS)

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

$(OLDEST)/.test: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(OLDEST)
	$(INSTALL_OLDEST) --editable ".[onnx,report]" --group test
	$(INSTALL_OLDEST) --editable ".[onnx,report]" --upgrade --compile-bytecode # what test tools held up
	$(INSTALL_OLDEST) --target $(OLDEST)/engines --no-deps --group engines
	touch $@
