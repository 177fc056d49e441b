"""The environment and the fixtures that both tiers of tests share."""

import gc
import os
from pathlib import Path

import pytest
from hypothesis import Phase, settings

from support.processes import find_free_port
from tallyvec.config.macros import call_macro
from tallyvec.engine.lifecycle import Engine

# Shrinking a failure would take minutes here.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, phases=[Phase.explicit, Phase.generate]
)
settings.load_profile("seeded")
# dbt, Spark and pandas create millions of objects, which the collector would otherwise rescan continually.
gc.set_threshold(200_000)


def pytest_addoption(parser):
    description = "keep the engine in this directory running after the tests, and reuse it if it is running"
    parser.addoption("--engine-dir", type=Path, help=description)


def pytest_configure(config):
    """The test processes inherit this environment, and with it the one engine."""
    if not hasattr(config, "workerinput"):
        for name in [name for name in os.environ if name.startswith(("TALLYVEC_", "DBT_", "SPARK_"))]:
            del os.environ[name]
        engine_directory = config.getoption("--engine-dir")
        running = engine_directory and Engine(engine_directory).find()
        os.environ.update(TALLYVEC_PORT=str(running.thrift_port if running else find_free_port()), TALLYVEC_MEMORY="3g")
        options = [
            # On inputs this small, the optimising compiler never earns back its time.
            "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m",
            # A file system that is not `file:`, and a second catalog.
            "-Dspark.hadoop.fs.viewfs.mounttable.store.link./root=file:///",
            "-Dspark.sql.catalog.other=org.apache.spark.sql.execution.datasources.v2.jdbc.JDBCTableCatalog",
            "-Dspark.sql.catalog.other.url=jdbc:derby:memory:other;create=true",
        ]
        os.environ["JAVA_TOOL_OPTIONS"] = " ".join(options)


@pytest.fixture(scope="session")
def macros():
    """Call a macro under bare Jinja2, with `sets` as the project's feature sets."""
    return lambda name, *arguments, sets=None: call_macro(
        name, *arguments, variables={"tallyvec_feature_sets": sets or {}}
    )
