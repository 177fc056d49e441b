"""One engine serves every test. Each test builds its sets in a directory and a schema of its own."""

import os

import pytest
from dbt_common.tests import enable_test_caching

from support.project import SparkProject
from tallyvec.engine.lifecycle import Engine
from tallyvec.project.connection import open_connection
from tallyvec.project.project import Project
from tallyvec.project.scaffold.init import make_project
from tallyvec.project.scaffold.package import add_package

# Otherwise dbt parses every macro again for each project.
enable_test_caching()


# xdist assigns files to workers in this order. A slow file that started last would leave the other workers idle.
SLOWEST_FILES = [
    "test_released.py",
    "test_properties.py",
    "test_dbt_features.py",
    "test_docs.py",
    "test_encodings.py",
    "test_safeguards.py",
    "test_values.py",
    "test_build_cache.py",
    "test_models.py",
    "test_tables.py",
    "test_packaging.py",
    "test_evaluate.py",
    "test_report.py",
    "test_faults.py",
    "test_measures.py",
    "test_publishing.py",
    "test_cells.py",
    "test_compat.py",
    "test_relations.py",
    "test_inputs.py",
]


def pytest_collection_modifyitems(items):
    ranks = {name: rank for rank, name in enumerate(SLOWEST_FILES)}
    items.sort(key=lambda item: ranks.get(item.path.name, len(ranks)))


def create_project(root, state_directory):
    """Create an empty dbt project in `root`, which uses the engine of `state_directory`."""
    (root / ".tallyvec").symlink_to(state_directory)
    make_project(root)
    add_package(root)
    return root


@pytest.fixture(scope="session")
def engine(request, tmp_path_factory, worker_id):
    """A project's directory, and a connection to the engine. The spaces in the paths are deliberate."""
    base = tmp_path_factory.getbasetemp()
    kept_directory = request.config.getoption("--engine-dir")
    state_directory = (kept_directory or (base if worker_id == "master" else base.parent) / "the engine") / ".tallyvec"
    state_directory.mkdir(parents=True, exist_ok=True)
    root = create_project(tmp_path_factory.mktemp("my project"), state_directory)
    with open_connection(Project(root), persistent=bool(kept_directory)) as connection:
        yield root, connection


@pytest.fixture(scope="session")
def make_spark_project(engine, tmp_path_factory):
    """A function that returns a project with a new directory and a new schema."""
    engine_root, connection = engine

    def make_spark_project():
        root = create_project(tmp_path_factory.mktemp("my project"), Engine(engine_root).directory.path)
        return SparkProject(root, connection)

    return make_spark_project


@pytest.fixture
def project(make_spark_project):
    return make_spark_project()


@pytest.fixture(scope="module")
def module_project(make_spark_project):
    return make_spark_project()


@pytest.fixture(autouse=True)
def restore_schema_variable():
    """Undo a test's `declare_sets`, so that the next test finds the schema of its module's project."""
    schema = os.environ.get("TALLYVEC_SCHEMA")
    yield
    if schema:
        os.environ["TALLYVEC_SCHEMA"] = schema


@pytest.fixture(scope="session")
def spark(engine):
    return engine[1].spark


@pytest.fixture
def cluster_environment(project):
    """The environment in which the target `cluster` is the shared engine."""
    running = Engine(project.root).find()
    remote = f"sc://localhost:{running.connect_port}/;token={running.token}"
    return {
        "DBT_TARGET": "cluster",
        "TALLYVEC_AUTH": "LDAP",
        "DBT_ENV_SECRET_TALLYVEC_PASSWORD": "open sesame",
        "TALLYVEC_HOST": "127.0.0.1",
        "TALLYVEC_SCHEMA": project.schema,
        "SPARK_REMOTE": remote,
    }
