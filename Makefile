PYTHON ?= python3
BIN := .venv/bin

.PHONY: map test data docs lint installs oldest

map: .venv/installed
	$(BIN)/make-sensmap data/bkg.fits.gz --exposure data/exp.fits.gz --mask data/mask.fits.gz \
		--detml 6 --percentile 10 --completeness 90 --plot bkg_sensmap.png --overwrite

test: .venv/installed
	$(BIN)/python -m pytest -n auto --dist loadfile

data: .venv/installed
	$(BIN)/python -m scripts.fetch_data

docs: .venv/installed
	$(BIN)/sphinx-build --fail-on-warning --fresh-env --quiet docs build/docs

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

installs: .venv/installed
	$(BIN)/python -m scripts.checks.install --thorough

oldest: .venv/installed
	$(BIN)/python -m scripts.checks.install --oldest

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
