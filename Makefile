# Each target sets up what it needs in .venv, so a fresh machine needs only Python 3.11+ and make.
PYTHON ?= python3
BIN := .venv/bin
PIP ?= $(BIN)/python -m pip

# Containers often set this. Each of the tests' processes would then compile PyTorch and the rest again.
unexport PYTHONDONTWRITEBYTECODE

# Every core has a worker, so a library's idle threads must not spin.
PYTEST := OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --dist loadfile

.PHONY: demo quick test browsers lint docs benchmarks

demo: .venv/core.installed
	$(BIN)/plainnet demo

# The contracts, the saved files and the solvers: what a small edit is most likely to break.
quick: .venv/dev.installed
	$(PYTEST) tests/contracts tests/storage tests/encoders tests/training \
		tests/api/test_python_jobs.py tests/data/test_cells.py tests/evaluation/test_metrics.py \
		--ignore tests/training/test_portfolio.py --ignore tests/training/test_screening.py

test: .venv/dev.installed
	$(PYTEST) --no-loadscope-reorder

# The pages in Firefox, and behind nginx. Later Playwrights send commands that Firefox ESR does not know.
browsers: .venv/dev.installed
	$(BIN)/python -m pip install --quiet --upgrade --target .venv/for-firefox playwright==1.62.0
	CI=true TEST_BROWSER=firefox-esr PYTHONPATH=.venv/for-firefox $(BIN)/pytest tests/report \
		tests/serve/test_page_in_browser.py tests/serve/behind_nginx.py

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual as a site, in site/. A broken link or anchor fails the build.
docs: .venv/dev.installed
	$(BIN)/mkdocs build --strict

# All of them, or some: make benchmarks ONLY="california startup"
benchmarks: .venv/benchmarks.installed
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# Most modules of the large packages are never imported, so none is compiled beforehand.
.venv/%.installed: pyproject.toml | $(BIN)/python
	$(PIP) install --quiet --no-compile --editable ".[$*]"
	touch $@
