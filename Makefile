# Each target makes the virtual environment that it needs, from the versions in constraints.txt.
# VENV may name an environment of your own. It keeps what it has, and gets what it lacks.
PYTHON ?= python3
# A .venv that make did not make is your own, so make puts its environment in a subfolder.
ifneq ($(wildcard .venv/bin/python),)
ifeq ($(wildcard .venv/.made-by-make),)
VENV ?= .venv/pinned
endif
endif
VENV ?= .venv
LOWEST_VENV ?= .venv/lowest
BIN := $(VENV)/bin

# A run starts many interpreters, and each would compile opcert again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: conformance test test-quick test-slow lint docs pins lowest old-python other-tritons
.DELETE_ON_ERROR:

conformance: $(VENV)/.installed
	$(BIN)/pytest -n auto -q

test: lint test-quick

test-quick: $(VENV)/.installed-dev
	$(BIN)/pytest tests -n auto --dist worksteal -q -m "not slow"

# It skips a test that lacks a tool, such as a browser. .ci/run installs them all.
test-slow: $(VENV)/.installed-dev
	$(BIN)/pytest tests -n auto --dist worksteal -q -m slow

lint: $(VENV)/.installed-dev .typing/opcert
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=.typing $(BIN)/lint-imports

docs: $(VENV)/.installed
	$(BIN)/python docs/generate.py

# Whether the pins can be installed from PyPI, whose torch requires more than a CPU build does.
# It reads only the packages' metadata.
pins: $(VENV)/.installed-dev
	for python in 3.11 3.12 3.13 3.14; do for processor in x86_64 aarch64; do \
	    $(BIN)/uv pip compile pyproject.toml --all-extras --constraint constraints.txt --quiet \
	        --no-config --only-binary :all: --python $(BIN)/python --python-version $$python \
	        --python-platform $$processor-manylinux_2_28 >/dev/null || exit 1; \
	done; done

# Runs opcert with each dependency at its lower bound. It downloads gigabytes, so CI leaves it out.
lowest:
	PYTHON=$(PYTHON) tools/lowest.sh $(LOWEST_VENV)

# The oldest Python and NumPy that the Python runner serves. Without this, those tests are skipped.
old-python: .old-python/.installed

.old-python/.installed:
	micromamba create --quiet --yes --prefix $(CURDIR)/.old-python --channel conda-forge python=3.9 pip
	.old-python/bin/python -m pip install --quiet numpy==1.23.5 ml_dtypes==0.5.4
	touch $@

# The Tritons of other releases of PyTorch. Without these, their tests are skipped.
other-tritons: $(foreach version,3.6.0 3.8.0 3.9.0,.other-tritons/$(version)/.installed)

.other-tritons/%/.installed: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target $(@D) triton==$*
	touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
	    { echo "opcert needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)
	touch $(VENV)/.made-by-make

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python tools/install.py
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/python tools/install.py dev inductor jax onnxruntime triton
	touch $@

# The top-level folders install as opcert.*; this link lets mypy and editors see them that way.
.typing/opcert:
	mkdir -p .typing
	ln -sfn .. $@
