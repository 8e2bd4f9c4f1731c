PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/pip --quiet --disable-pip-version-check
SOURCES := $(shell find ledger domain projections store -type f -not -path '*/__pycache__/*')

.PHONY: demo test faults bench lint format docs install witness

# The demo needs none of the test tools, which are large and are late to support a new Python.
demo: $(VENV)/.runtime
	@$(LINK)
	@$(BIN)/evalledger demo

test: install
	$(BIN)/pytest -n 2 -q

# The fault campaigns and the gate's simulation at full size; `make test` runs their quick forms.
faults: install
	FAULTS=full $(BIN)/pytest tests/faults tests/gate/test_simulation.py -q -rP

# For example: make bench BENCH="append scale --size 0.1"
bench: install $(VENV)-peers/.dependencies $(VENV)-released/.dependencies
	PYTHONPATH=tests $(BIN)/python -m benchmarks --peers $(VENV)-peers --released $(VENV)-released $(BENCH)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: install
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .

docs: install
	PYTHONPATH=tests $(BIN)/python -m support.reference > docs/cli.md

# Type checkers cannot follow a mapped package, so the install is a tree of links to the sources.
# It is made again whenever the list of files changes, and compiled as pip compiles any install.
LINK = echo $(sort $(SOURCES)) | cmp -s - $(VENV)/.sources && [ -d build ] || { \
	$(PIP) install --no-deps --no-build-isolation -e . --config-settings editable_mode=strict && \
	echo $(sort $(SOURCES)) > $(VENV)/.sources; } && $(BIN)/python -m compileall -q build/__editable__*

install: $(VENV)/.dependencies
	@$(LINK)

$(VENV)/.dependencies: EXTRAS = [dev]
$(VENV)/.dependencies $(VENV)/.runtime: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) install -c constraints.txt setuptools -e '.$(EXTRAS)' --upgrade
	rm -f $(VENV)/.sources
	touch $(sort $(VENV)/.runtime $@)

# The peers stay apart from the product: pymerkle is GPL, and none is a dependency.
$(VENV)-peers/.dependencies: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv $(VENV)-peers
	$(VENV)-peers/bin/pip --quiet --disable-pip-version-check install -r $<
	touch $@

# The first release, from this repository's history, to measure against.
$(VENV)-released/.dependencies:
	$(PYTHON) -m venv $(VENV)-released
	git archive --output $(VENV)-released/source.tar --prefix source/ 44a0dd0
	$(VENV)-released/bin/pip --quiet --disable-pip-version-check install -c constraints.txt $(VENV)-released/source.tar
	touch $@

# An independent witness to test against. It needs Python 3.12, which Debian 12 lacks:
# uv takes one from the PATH or from pyenv, and otherwise downloads one.
witness: .venv-witness/.dependencies

.venv-witness/.dependencies: tests/support/witness-requirements.txt | $(VENV)/.dependencies
	PATH="$$PATH$$(printf ':%s' "$$(pyenv root 2>/dev/null)"/versions/*/bin)" \
		$(BIN)/uv venv --quiet --clear --no-project --python '>=3.12' .venv-witness
	$(PIP) --python .venv-witness/bin/python install -r $<
	touch $@
