ENV ?= $(HOME)/.cache/stbridge/env
DOCS_DIRECTORY ?= site
PEERS = $(abspath $(ENV))-peers
ENV_VARIABLES = PATH="$(abspath $(ENV))/bin:$$PATH" PYTHONPATH="$(CURDIR)/python" \
	R_LIBS="$(CURDIR)/.library" RETICULATE_PYTHON="$(abspath $(ENV))/bin/python"

.PHONY: demo env r-package test test-quick test-python test-r coverage lint lint-js man docs check bench

# Needs only Python, of any version. PYTHON=/path/to/python selects the interpreter.
demo:
	venv=$$(PYTHON="$(PYTHON)" tools/create-venv) && \
		$$venv/bin/python -m pip install --quiet --disable-pip-version-check . && \
		$$venv/bin/stbridge demo -o demo

# Needs only Python, like `demo`. PYTEST_ARGS adds options, as in PYTEST_ARGS=--cov.
test-quick:
	venv=$$(PYTHON="$(PYTHON)" tools/create-venv) && tools/install-test-dependencies $$venv && \
		PYTHONPATH="$(CURDIR)/python" $$venv/bin/python -m pytest \
		-m "not slow and not r and not torch and not dask and not pydeseq2" $(PYTEST_ARGS)

# The other targets need micromamba, mamba or conda.
env:
	@tools/build-environment "$(abspath $(ENV))"

# Only an installed R package has the Python sources inside it.
r-package: env
	@mkdir -p .library
	$(ENV_VARIABLES) R CMD INSTALL --no-docs --library=.library .

test: test-python test-r

test-python: r-package
	$(ENV_VARIABLES) pytest $(PYTEST_ARGS)

test-r: r-package
	cd tests && $(ENV_VARIABLES) Rscript testthat.R

coverage: r-package
	$(ENV_VARIABLES) pytest --cov --cov-report=term --cov-report=html $(PYTEST_ARGS)

docs: env
	$(ENV_VARIABLES) sphinx-build -W --keep-going -q -b html docs "$(DOCS_DIRECTORY)"

man: env
	$(ENV_VARIABLES) Rscript -e 'roxygen2::roxygenise()'

# The built packages: R CMD check, BiocCheck, and installs away from the checkout.
check: env
	directory=$$(mktemp -d) && trap 'rm -rf "$$directory"' EXIT && export $(ENV_VARIABLES) && \
		tools/check-r-package "$$directory" && tools/check-installs "$$directory"

# Needs Node.js 26.
lint-js:
	npm install --no-package-lock --no-audit --no-fund --loglevel=error
	npm run --silent lint

lint: r-package lint-js
	$(ENV_VARIABLES) ruff check
	$(ENV_VARIABLES) ruff format --check
	$(ENV_VARIABLES) mypy
	$(ENV_VARIABLES) Rscript -e 'lints <- lintr::lint_dir(); print(lints); quit(status = length(lints) > 0)'

# Peer packages run in a separate environment. BENCH selects tables, as in BENCH=speed.
bench: env $(PEERS)/ready
	$(ENV_VARIABLES) STBRIDGE_PEERS="$(PEERS)" python -m benchmarks $(BENCH)

$(PEERS)/ready: benchmarks/peers.yml
	CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
		"$$(command -v micromamba || command -v mamba || command -v conda)" \
		env create --prefix "$(PEERS)" --file $<
	touch "$@"
