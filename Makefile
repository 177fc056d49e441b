BIN := .venv/bin
# uv finds or installs the Python of .python-version. Where uv is not on the PATH, it gets an environment of its own.
UV := $(or $(shell command -v uv),.uv/bin/uv)

# Other releases of Spark, as tests/integration/test_compat.py names them.
OLDEST_SPARK := .venv/spark-3.5.10
SPARKS := $(OLDEST_SPARK) $(addprefix .venv/spark-,3.4.4 4.0.5 4.1.4 4.2.1)

.PHONY: demo test unit lint faults compat bench setup java browser lock

demo: setup
	$(BIN)/tallyvec run

test: lint unit java browser $(OLDEST_SPARK)
	$(BIN)/pytest tests/integration --numprocesses 2 --dist loadfile --no-loadscope-reorder

unit: .venv/installed
	$(BIN)/pytest tests/unit --numprocesses 2

# The tests lint the SQL that the macros produce.
lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/sqlfluff lint models/staging

faults: setup
	$(BIN)/pytest -m faults

compat: setup browser $(SPARKS)
	$(BIN)/pytest -m compat -rs

bench: setup
	$(BIN)/python benchmarks/run.py $(CASES)

setup: java .venv/installed

.venv/installed: requirements.lock pyproject.toml .python-version | $(UV)
	$(UV) venv --quiet --clear .venv
	$(UV) pip sync --quiet --python .venv --compile-bytecode requirements.lock
	$(UV) pip install --quiet --python .venv --no-deps --no-build-isolation --editable .
	touch $@

.venv/spark-%: .venv/installed
	rm -rf $@ $@.part
	$(UV) pip install --quiet --python .venv --no-deps --target $@.part pyspark==$*
	mv $@.part $@

.uv/bin/uv:
	python3 -m venv .uv || { echo "uv is needed. Install it, or the venv module of python3." >&2; exit 1; }
	.uv/bin/pip install --quiet uv

java:
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version 2>&1 | grep -Eq 'version "(1[7-9]|[2-9][0-9])' \
		|| sh scripts/install.sh 'Java 17 or later' 'openjdk-17-jre-headless openjdk-21-jre-headless' java-21-openjdk temurin@17

browser:
	@{ command -v chromium || command -v chromium-browser || command -v google-chrome; } >/dev/null \
		|| sh scripts/install.sh "Chromium, for the report's test," chromium chromium chromium

lock: | $(UV)
	$(UV) pip compile pyproject.toml --all-extras --universal --python-version $$(cat .python-version) --upgrade \
		--no-header --no-annotate --quiet --output-file requirements.lock
