PYTHON ?= python3
COLAB_PYTHON ?= python3.13
BIN := .venv/bin
INSTALLED := .venv/installed
COLAB := .venv/colab
COLAB_UNIT_TESTS := tests/helpers/test_datasets.py tests/helpers/explorers/test_explorers.py \
	$(addprefix tests/runtime/,test_code_analysis.py test_threads.py test_time_limits.py)
GENERATED := gdlab_helpers/shipped/generated

.PHONY: demo lab test test-long test-colab lint release

# Grade a made-up class, and write its report and feedback.
demo: $(INSTALLED)
	$(BIN)/gdlab demo

# Open your own copy of both assignments in JupyterLab.
lab: $(INSTALLED) | lab/gdlab lab/gdlab-advanced
	cd lab && ../$(BIN)/jupyter lab $(if $(filter 0,$(shell id -u)),--allow-root)

lab/%: | $(INSTALLED)
	$(BIN)/gdlab release --assignment $*
	mkdir -p lab
	cp -R release/$* $@

test: $(INSTALLED)
	$(BIN)/python tests/support/find_browser.py
	$(BIN)/pytest -n auto --dist loadfile -m "not long and not colab"

test-long: $(INSTALLED)
	$(BIN)/pytest -n auto -m long

# What students receive, on Colab's Python and packages: in a kernel, then in unit tests.
test-colab: $(INSTALLED) $(COLAB)/installed
	JUPYTER_PATH=$(abspath $(COLAB))/share/jupyter $(BIN)/pytest -n auto --dist loadgroup tests/colab tests/notebooks/test_notebooks_run.py
	$(COLAB)/bin/python -m pytest -n auto -W ignore::DeprecationWarning $(COLAB_UNIT_TESTS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# Bring the blank notebooks and the generated numbers up to date with the source.
release: $(INSTALLED)
	rm -f $(GENERATED)/keys.json $(GENERATED)/*/keys.json
	$(BIN)/gdlab release
	rm -r $(GENERATED)
	cp -R release/gdlab/$(GENERATED) $(GENERATED)
	cp -R release/gdlab-advanced/$(GENERATED) $(GENERATED)/gdlab-advanced

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

$(COLAB)/installed: tests/colab/requirements.txt
	@$(COLAB_PYTHON) -c 'import sys; sys.exit(sys.version_info[:2] != (3, 13))' || \
		{ echo "Colab has Python 3.13. Set COLAB_PYTHON to the path of one." >&2; exit 1; }
	$(COLAB_PYTHON) -m venv --clear $(COLAB)
	$(COLAB)/bin/pip install --quiet --no-compile --only-binary :all: --requirement $<
	$(COLAB)/bin/python -m ipykernel install --sys-prefix
	touch $@
