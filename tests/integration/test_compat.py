"""Other releases of Spark, Python and the libraries give what the embedded engine gives."""

import json
import os
import re
import subprocess
import tomllib
from contextlib import closing

import numpy as np
import pandas as pd
import pyspark
import pytest
import yaml
from pyhive import hive

from support.cluster import HOST, Cluster, get_spark_directory
from support.events import make_random_events
from support.interpreters import install_package
from support.paths import REPO
from support.processes import find_free_port, run_command
from support.releases import MODEL_IDS, read_expected_vectors, unpack_fixture
from tallyvec.engine.jvm import find_java
from tallyvec.job.publish import OUTPUT_TABLES
from tallyvec.project.project import Project
from tallyvec.project.scaffold.init import make_project
from tallyvec.project.sets import JOB_INPUTS

compat = pytest.mark.compat
OLDEST = "3.5.10"
TOO_OLD = "3.4.4"
WITH_CONNECT = ["4.0.5", "4.1.4", "4.2.1"]
# Python tasks on Spark 3.5 need a Python before 3.14.
OLDEST_PYTHON = "3.11"
PLAIN = {
    "categorical": {"item": {"weighting": "share", "min_df": 2, "other": True}, "shop": {"weighting": "tfidf"}},
    "attributes": {"region": "target"},
    "sum": ["price"],
    "numeric": {"sum_price": {"log": True}},
    "label": "outcome",
    "time": "day",
    "windows": ["90d", "all"],
    "null_token": "fehlt ∅",
    "pca": {"components": 3, "driver_memory_mb": 0},
}
PER_LEVEL = {"spent": {"columns": ["item", "shop"], "value": "paid", "half_life": "60d"}, "tags": {"split": ","}}
NAMES = {"from": {"source": "raw", "table": "rows"}, "level": "item", "name": "shop"}
SETS = {
    "plain": PLAIN,
    "several": {
        "inputs": {
            "buys": {"time": "at", "known_at": "day", "categorical": PER_LEVEL, "mean": ["paid"], "recency": True},
            "people": {
                "from": "people",
                "attributes": ["plan"],
                "days_since": ["born"],
                "static": True,
                "keep": ["joined"],
                "label": "income",
            },
        },
        "population": "people",
        "as_of": "2025-10-01",
        "numeric": ["days_since_last_buys", "days_since_people_born"],
        "pca": {"components": 2},
        "scale": True,
    },
    "spined": {
        "categorical": {"item": {"weighting": "log", "names": NAMES}},
        "attributes": {"shop": {"rule": "last"}},
        "count_distinct": ["shop"],
        "time": "day",
        "spine": {"from": "spine", "label": "y"},
        "fit_where": "id % 4 > 0",
        "select": {"top": 12, "by": "label"},
        "pca": {"components": 2},
    },
}


def make_source_rows():
    rows = make_random_events(3, events=600, entities=40)
    at = pd.Timestamp("2025-01-01", tz="UTC") + pd.to_timedelta(np.arange(600) * 13, "h")
    rows = rows.assign(
        at=at.as_unit("us"), day=at.strftime("%d.%m.%Y"), region=(rows.id % 3).astype(str), tags=rows.shop + ",é"
    )
    rows["price"] = rows.paid.map("${:,.2f}".format, "ignore")
    ids = np.arange(5, 45)
    people = pd.DataFrame({"id": ids, "plan": ids % 2, "born": "1980-05-17", "income": ids**1.5})
    people["joined"] = at[:40].as_unit("us")
    spine = pd.DataFrame({"id": np.repeat(ids, 2), "cutoff": ["2025-05-01", "2025-09-01"] * 40, "y": np.arange(80) % 3})
    return {"rows": rows, "people": people, "spine": spine}


class ReferenceProject:
    """A project, and every row of its tables as the embedded engine makes them."""

    def __init__(self, project, sets, tables="all", runs_job=True):
        self.project = project
        self.sets = sets
        self.tables = tables
        for name, rows in make_source_rows().items():
            project.add_file_source(name, {"part.parquet": rows.to_parquet(index=False)})
        if runs_job:
            project.run(tables, **sets)
            suffixes = {name: [*Project(project.root).get_table_names(name), *OUTPUT_TABLES] for name in sets}
        else:
            project.build(tables, **sets)
            suffixes = dict.fromkeys(sets, tables)
        tables = [f"{name}__{suffix}" for name in sets for suffix in suffixes[name]]
        # The others name the location of their data, hold vectors, or tell a first run from a second.
        self.query = " union all ".join(
            f"select to_json(struct('{table}' as source, *)) from {project.schema}.{table}"
            for table in tables
            if not table.endswith(("__settings", "__vectors", "__drift"))
        )
        self.expected = [row[0] for row in project.run_sql(self.query)]

    def assert_same_rows(self, rows):
        actual_rows = sorted(map(self._split_floats, rows))
        expected_rows = sorted(map(self._split_floats, self.expected))
        assert [text for text, _ in actual_rows] == [text for text, _ in expected_rows]
        for (text, numbers), (_, expected) in zip(actual_rows, expected_rows, strict=True):
            assert numbers == pytest.approx(expected, abs=1e-6), text

    @staticmethod
    def _split_floats(row):
        numbers = []
        shape = json.loads(row, parse_float=lambda text: numbers.append(float(text)))
        return json.dumps(shape), numbers

    def declare_sets(self):
        self.project.declare_sets(self.tables, **self.sets)


@pytest.fixture(scope="module")
def case(module_project):
    return ReferenceProject(module_project, SETS)


@pytest.fixture(scope="module")
def cluster_interpreter(tmp_path_factory):
    """The Python of an older cluster, with the libraries of tallyvec but not tallyvec itself."""
    programs = install_package(OLDEST_PYTHON, tmp_path_factory.mktemp("python"), "pandas<3", extras="[evaluate]")
    run_command(programs / "pip", "uninstall", "--yes", "tallyvec")
    return programs / "python"


def run_statements(env, *statements):
    with closing(hive.connect(HOST, int(env["TALLYVEC_PORT"]))) as thrift:
        cursor = thrift.cursor()
        for statement in statements:
            cursor.execute(statement)
        return [row[0] for row in cursor.fetchall()] if statement.startswith("select") else []


def register_sources(env, project):
    statements = [
        f"create table {project.schema}.{name} using parquet location '{(project.root / keys['path']).as_uri()}'"
        for name, keys in project.file_sources.items()
    ]
    run_statements(env, f"create schema {project.schema}", *(statement.replace("%20", " ") for statement in statements))


def run_spark_submit(cluster, *arguments):
    with cluster.start_process("spark-submit", *arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as job:
        return job.communicate(timeout=900)[0], job.returncode


def assert_spark_submit_agrees(cluster, case):
    (cluster.directory / "every_row.sql").write_text(case.query)
    output, status = run_spark_submit(cluster, REPO / "tests/support/notebook.py", case.project.schema, *case.sets)
    assert status == 0, output[-4000:]
    assert "version 1 of plain" in output
    case.assert_same_rows((cluster.directory / "every_row.txt").read_text().splitlines())
    stored = [
        path.relative_to(cluster.directory) for path in cluster.directory.glob("files/warehouse/*__tallyvec.db/*/*")
    ]
    assert len(stored) >= 8
    assert [path for path in stored if not re.match(r"\.?(part-\d{5}-.*|_SUCCESS.*)", path.name)] == []


def assert_dbt_builds(case, env):
    register_sources(env, case.project)
    assert "WARN=0 ERROR=0 SKIP=0" in run_command("dbt", "build", cwd=case.project.root, **env).stdout


def test_the_oldest_spark(project, tmp_path):
    """Only the dbt tables, since the job needs an older Python there."""
    case = ReferenceProject(project, {"plain": PLAIN}, JOB_INPUTS, runs_job=False)
    with Cluster(tmp_path, OLDEST, "local[2]").start_servers() as env:
        assert_dbt_builds(case, env)
        case.assert_same_rows(run_statements(env, case.query))


@compat
def test_the_oldest_spark_with_spark_submit(case, cluster_interpreter, tmp_path):
    case.declare_sets()
    cluster = Cluster(tmp_path, OLDEST, "local[2]", cluster_interpreter)
    with cluster.start_servers() as env:
        assert_dbt_builds(case, env)
    java_version = subprocess.run([find_java(), "-version"], capture_output=True, text=True).stderr
    if "build 17" not in java_version:
        pytest.skip("dbt works. Python tasks on Spark 3.5 need Java 17.")
    assert_spark_submit_agrees(cluster, case)


@compat
@pytest.mark.parametrize("release", [*WITH_CONNECT, pyspark.__version__])
def test_a_server_with_spark_connect(case, tmp_path, release):
    """The client is the newest pyspark, as on a laptop."""
    case.declare_sets()
    cluster = Cluster(tmp_path, release, "local[2]")
    with cluster.start_servers() as env:
        case.project.run_cli("run", **env)
        case.assert_same_rows(run_statements(env, case.query))
        for arguments in (["export", "plain", tmp_path / "out"], ["report", "spined"], ["evaluate", "plain"]):
            case.project.run_cli(*arguments, **env)
    assert_spark_submit_agrees(cluster, case)


def assert_the_quick_start_works(directory, program="tallyvec", **env):
    """With an engine of its own."""
    rows = make_random_events(1)
    rows.to_csv(directory / "rows.csv", index=False)
    env |= {"TALLYVEC_PORT": str(find_free_port()), "TALLYVEC_IDLE_MINUTES": "2"}

    def run(*arguments):
        return run_command(program, *arguments, cwd=directory, **env).stdout

    run("init", ".", "--name", "s", "--data", "rows.csv", "--entity", "id", "--categorical", "item", "--sum", "paid")
    try:
        assert "version 1 of s, new" in run("run")
        run("export", "s", "out")
    finally:
        run("engine", "stop")
    exported = pd.read_parquet(directory / "out/entities.parquet")
    assert (len(exported), exported.sum_paid.sum()) == (60, pytest.approx(rows.paid.sum()))


@compat
@pytest.mark.parametrize("release", WITH_CONNECT)
def test_the_embedded_engine_with_another_pyspark(tmp_path, release):
    assert_the_quick_start_works(tmp_path, PYTHONPATH=str(get_spark_directory(release)))


@compat
def test_the_session_method_runs_everything_on_the_oldest_spark(tmp_path):
    make_project(tmp_path)
    target = {"type": "spark", "method": "session", "host": "none", "schema": "own"}
    (tmp_path / "profiles.yml").write_text(yaml.safe_dump({"tallyvec": {"target": "in", "outputs": {"in": target}}}))
    programs = install_package(OLDEST_PYTHON, tmp_path / ".venv", "pandas<3")
    assert_the_quick_start_works(
        tmp_path, programs / "tallyvec", PYTHONPATH=str(get_spark_directory(OLDEST)), SPARK_LOCAL_IP=HOST
    )


@compat
def test_a_spark_that_is_too_old_is_told_so(case, cluster_interpreter, tmp_path):
    case.declare_sets()
    cluster = Cluster(tmp_path, TOO_OLD, "local[1]", cluster_interpreter)
    sentence = f"needs Spark 3.5 or later, and this is {TOO_OLD}."
    with cluster.start_servers() as env:
        register_sources(env, case.project)
        assert (
            sentence
            in run_command("dbt", "run", "-s", "plain__collected", cwd=case.project.root, check=False, **env).stdout
        )
    output, _ = run_spark_submit(cluster, REPO / "python_jobs/vectorize.py", "a", "b")
    assert f"error: tallyvec {sentence}" in output
    assert "Traceback" not in output


@compat
@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13", "3.14"])
def test_another_python(tmp_path, version):
    programs = install_package(version, tmp_path / "venv")
    (tmp_path / "job").mkdir()
    assert_the_quick_start_works(tmp_path / "job", programs / "tallyvec")


SCORE_WITHOUT_DBT = """
import importlib.util, numpy, pandas, tallyvec
assert not importlib.util.find_spec("dbt")
model = tallyvec.load_model("training.tvec")
scored = model.transform(pandas.read_csv("project/events.csv"))
numpy.save("features.npy", scored.features.toarray()[numpy.argsort(scored.entities.id.astype(float))])
print(model.id)
"""


@compat
def test_python_3_15_has_the_python_api_and_says_how_to_get_dbt(tmp_path):
    programs = install_package("3.15", tmp_path / "venv")
    release_directory = unpack_fixture("68a1b33", tmp_path / "release")
    scored = run_command(programs / "python", "-c", SCORE_WITHOUT_DBT, cwd=release_directory)
    assert scored.stdout.strip() == MODEL_IDS["68a1b33"]["training"]
    expected = read_expected_vectors(release_directory, "training")["features"]
    np.testing.assert_allclose(np.load(release_directory / "features.npy"), expected, atol=1e-9)

    options = {"cwd": release_directory / "project", "check": False, "TALLYVEC_PORT": str(find_free_port())}
    failed = run_command(programs / "tallyvec", "run", **options)
    message = failed.stderr.splitlines()[-1]
    assert failed.returncode
    assert "Traceback" not in failed.stderr
    assert re.fullmatch(r"error: This command needs dbt, .* Python 3\.14 .*\.", message)
    assert ". " not in message


@compat
def test_the_lower_bounds(tmp_path):
    """The tests that depend most on the libraries, with the oldest release of each that pyproject.toml allows."""
    package = tomllib.loads((REPO / "pyproject.toml").read_text())["project"]
    declared = package["dependencies"] + package["optional-dependencies"]["evaluate"]
    matches = [re.fullmatch(r"([\w.-]+)>=([\d.]+)(?:,.*)?", requirement) for requirement in declared]
    oldest = ["==".join(match.groups()) for match in matches if match and not match[1].startswith("dbt")]
    assert "pyarrow==18" in oldest
    # Some of those releases have no wheel for Python 3.13 or later.
    programs = install_package(OLDEST_PYTHON, tmp_path / "venv", extras="[dev,evaluate]")
    run_command(programs / "pip", "install", "--quiet", "--no-deps", "--target", tmp_path / "oldest", *oldest)
    paths = ["tests/unit/files", "tests/unit/model", "tests/integration/report"]
    paths += ["tests/integration/model/test_model_file.py", "tests/integration/aggregation/test_scoring.py"]
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST", "SPARK"))}
    env["PYTHONPATH"] = os.pathsep.join([str(tmp_path / "oldest"), str(REPO / "python_jobs")])
    command = [programs / "python", "-m", "pytest", "-q", "-n", "2", "--dist", "loadfile", *paths]
    # That test writes its input with PyArrow, whose older releases give a time of day a zone.
    command += ["-k", "not parquet_types"]
    subprocess.run(command, cwd=REPO, env=env, check=True)
