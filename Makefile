PYTHON ?= python3
VENV ?= .venv

.PHONY: demo test lint

demo: $(VENV)/.demo
	@mkdir -p build
	@$(VENV)/bin/ckt demo --html "$(CURDIR)/build/demo.html" 2>&1

# The tests start hundreds of processes, and without cached bytecode each would compile afresh.
test: $(VENV)/.dev
	PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 $(VENV)/bin/python -m pytest -n auto --maxprocesses 8 --dist worksteal $(PYTEST_ARGS)

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --editable ".[analysis]"
	@touch $@

$(VENV)/.dev: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --editable ".[dev]"
	@touch $@
