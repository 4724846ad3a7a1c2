PYTHON ?= python3
PORT ?= 3000
# One more than two cores need, as many tests wait for a server, a lease or a sensor.
WORKERS ?= 3
BIN := .venv/bin
INSTALLED := .venv/.installed
INSTALLED_DEV := .venv/.installed-dev
INCSYNC_ENGINES ?= .engines
ENGINES := $(abspath $(INCSYNC_ENGINES))
QUICK_TESTS := incsync_assets_tests/in_memory incsync_assets_tests/config
SYSTEM_TESTS := $(addprefix incsync_assets_tests/,deployment scale_out chaos \
	guarantees/test_interleavings.py guarantees/test_interruptions.py \
	guarantees/test_undone_commits.py mirrors/test_five_targets.py \
	mysql/target/test_interruptions.py iceberg/test_s3.py \
	paimon/test_s3.py paimon/test_s3_settings.py paimon/test_commits.py paimon/test_tending.py)
ENGINE_TESTS := incsync_assets_tests/engines
ECOSYSTEM := .ecosystem
ECOSYSTEM_TESTS := incsync_assets_tests/ecosystem
COPY_JARS := org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies

.PHONY: help demo ui sandbox check test test-system test-ecosystem test-engines engines lint install bench peers

help:
	@echo "make demo            run the tutorial through Dagster, on an embedded PostgreSQL"
	@echo "make ui              open the Dagster UI with the sensors on (PORT=$(PORT))"
	@echo "make sandbox         run only the embedded PostgreSQL, for dagster dev and psql"
	@echo "make check           run the linters and the tests that need no server, in about a minute"
	@echo "make test            run the linters, the type checker and the tests"
	@echo "make test-system     run the slowest tests: a browser, Dagster's daemon, Celery, S3, kills and crashes"
	@echo "make test-ecosystem  run the tests with dg and dbt, which it installs into $(ECOSYSTEM)"
	@echo "make test-engines    run the tests with Flink, Spark and Debezium; needs Java 17 and Maven"
	@echo "make engines         only install those, into $(INCSYNC_ENGINES)"
	@echo "make lint            run only the linters and the type checker"
	@echo "make bench           measure against a raw COPY pipe, pg_dump, and the peers if installed"
	@echo "make peers           install dlt and Sling into .peers, for the benchmark"
	@echo "make install         install incsync and the development tools into .venv"

demo: $(INSTALLED)
	@$(BIN)/incsync demo

ui: $(INSTALLED)
	@$(BIN)/incsync ui --port $(PORT)

sandbox: $(INSTALLED)
	@$(BIN)/incsync sandbox

check: lint
	$(BIN)/pytest $(QUICK_TESTS)

test: lint
	$(BIN)/pytest -n $(WORKERS) --dist worksteal $(addprefix --ignore=,$(SYSTEM_TESTS))

test-system: $(INSTALLED_DEV)
	$(BIN)/pytest -n 2 --dist worksteal $(SYSTEM_TESTS)

test-ecosystem: $(ECOSYSTEM)/.installed
	$(ECOSYSTEM)/bin/pytest -n 2 --dist worksteal $(ECOSYSTEM_TESTS)

test-engines: $(INSTALLED_DEV) engines
	INCSYNC_ENGINES='$(ENGINES)' $(BIN)/pytest $(ENGINE_TESTS)

# Goes by a copy of each list and not by its date, so that several clones can share one folder.
engines:
	@set -e; for list in $$(find $(ENGINE_TESTS) -name requirements.txt); do \
		into='$(ENGINES)'/$$(basename $$(dirname $$list)); \
		cmp -s $$list "$$into/requirements.txt" && continue; \
		echo "Installing $$list into $$into" >&2; \
		$(PYTHON) -m venv --clear "$$into"; \
		"$$into/bin/pip" install --quiet --disable-pip-version-check --requirement $$list; \
		cp $$list "$$into"; \
	done
	@set -e; for pom in $$(find $(ENGINE_TESTS) -name pom.xml); do \
		into='$(ENGINES)'/jars/$$(basename $$(dirname $$pom)); \
		cmp -s $$pom "$$into/pom.xml" && continue; \
		echo "Fetching the jars of $$pom into $$into" >&2; \
		rm -rf "$$into"; \
		mvn --batch-mode --quiet --file $$pom $(COPY_JARS) -DoutputDirectory="$$into"; \
		cp $$pom "$$into"; \
	done

lint: $(INSTALLED_DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED_DEV)

bench: $(INSTALLED_DEV)
	$(BIN)/python benchmarks/bench.py $(BENCH)

peers:
	$(PYTHON) -m venv .peers/dlt
	.peers/dlt/bin/pip install --quiet 'dlt[postgres,duckdb,pyiceberg]==1.31.*' connectorx pyarrow pymysql 'sqlalchemy<2.1'
	$(PYTHON) -m venv .peers/sling
	.peers/sling/bin/pip install --quiet 'sling-linux-amd64==1.4.*'

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing incsync into .venv" >&2
	@$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

$(INSTALLED_DEV): pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing incsync and the development tools into .venv" >&2
	@$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@ $(INSTALLED)

# dbt needs an older pathspec than mypy does, so it cannot share .venv. uv saves a minute here.
$(ECOSYSTEM)/.installed: pyproject.toml constraints.txt $(ECOSYSTEM_TESTS)/requirements.txt
	@echo "Installing incsync, dg and dbt into $(ECOSYSTEM)" >&2
	@$(PYTHON) -m venv --clear $(ECOSYSTEM)
	@$(ECOSYSTEM)/bin/pip install --quiet --disable-pip-version-check uv
	@grep -v '^pathspec==' constraints.txt >$(ECOSYSTEM)/constraints.txt
	@$(ECOSYSTEM)/bin/uv pip install --quiet --python $(ECOSYSTEM)/bin/python --editable . \
		--constraint $(ECOSYSTEM)/constraints.txt --requirement $(ECOSYSTEM_TESTS)/requirements.txt
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "incsync needs Python 3.11 or newer. Name one: make PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv .venv
