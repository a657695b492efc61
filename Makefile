# Each target sets up what it needs in .venv. Only Python 3.11+ and make are assumed.
PYTHON ?= python3
VENV ?= .venv
RESOLUTION ?= highest
PYTEST := pytest -q --numprocesses 2 --dist loadgroup
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m uv pip install --quiet --compile-bytecode --python $(BIN)/python --resolution $(RESOLUTION)

.PHONY: test test-oldest test-install demo bench format golden

test: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/$(PYTEST)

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

# The tests again, on the lowest version of each dependency that pyproject.toml allows.
# Types are not checked there, as they follow NumPy's current stubs.
test-oldest:
	$(MAKE) .venv-oldest/.test VENV=.venv-oldest RESOLUTION=lowest-direct
	.venv-oldest/bin/$(PYTEST)

test-install: PYTHONS ?= 3.11 3.13
test-install: | $(BIN)/uv
	tests/install/check.sh $(BIN)/uv $(PYTHONS)

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/.test $(VENV)/.bench: EXTRAS := [onnx,report,spark]
$(VENV)/.test $(VENV)/.bench $(VENV)/.demo: $(VENV)/.%: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable ".$(EXTRAS)" --group $*
	touch $@
