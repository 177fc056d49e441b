"""The commands that need an engine."""

import csv
import io
import json
from datetime import date


def test_sql_formats(project):
    project.declare_sets()
    query = "select '=1+1' `@a`, '-2+3' b, -1.5d c, '-7' d, null e, array(1, 2) f, 1.50 g"
    assert list(csv.reader(io.StringIO(project.run_cli("sql", query, "--format", "csv").stdout))) == [
        ["'@a", "b", "c", "d", "e", "f", "g"],
        ["'=1+1", "'-2+3", "-1.5", "-7", "", "[1,2]", "1.50"],
    ]
    row = {"@a": "=1+1", "b": "-2+3", "c": -1.5, "d": "-7", "e": None, "f": [1, 2], "g": 1.5}
    assert json.loads(project.run_cli("sql", query, "--format", "json").stdout) == [row]
    assert project.run_cli("sql", "select current_schema() s").stdout.split()[::2] == ["s", project.schema]
    failed = project.run_cli("sql", "select * from nothing", check=False)
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "`nothing` cannot be found" in failed.stderr
    assert "org.apache" not in failed.stderr


def test_the_survey_of_a_table_counts_null_values(project):
    project.create_table("rows", [(1, "a"), (2, "it's"), (3, None), (4, "b")], "id int, c string")
    project.declare_sets()
    stdout = project.run_cli(
        "init", ".", "--name", "s", "--table", f"{project.schema}.rows", "--null-values", "it's"
    ).stdout
    assert stdout.splitlines()[3].split() == ["c", "text", "50.0%", "2", "a"]


def test_vectorize_refuses_a_configuration_that_changed_since_the_build(project, caplog):
    project.create_table("rows", "select id % 3 as id, id as c, date '2026-01-01' as day from range(1200)")
    config = {"categorical": ["c"], "pca": False, "time": "day", "as_of": date(2026, 2, 1)}
    project.build(s=config)
    with caplog.at_level("INFO", "tallyvec"):
        project.run_job()
    assert "levels of `c` belong to one entity each" in caplog.text
    project.declare_sets(s=config | {"model": 1})
    assert "than the project has now: model." in project.run_cli("vectorize", "s", check=False).stderr
    project.run_dbt("run", "--select", "s__settings")
    assert "version 1 of s, pinned" in project.run_cli("vectorize", "s").stdout


def test_run_reports_missing_model_files_and_init_writes_them(project):
    project.declare_sets(["collected"], s={"categorical": ["c"]})
    assert "s__levels.sql: {{ tallyvec.levels('s') }}" in project.run_cli("run", check=False).stderr
    project.run_cli("init", ".", "--name", "s")
    assert {"s__levels.sql", "s__settings.sql"} < {path.name for path in (project.root / "models/s").iterdir()}
