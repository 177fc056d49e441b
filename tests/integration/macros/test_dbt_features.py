"""What a dbt user expects of any model: state, contracts, docs, grants, other catalogs and other methods."""

import json
import shutil

import pytest
import yaml

from support.processes import run_command
from tallyvec.errors import TallyvecError
from tallyvec.job.publish import OUTPUT_TABLES
from tallyvec.project.project import Project
from tallyvec.project.sets import JOB_INPUTS
from tallyvec.warehouse import views

SET = {"categorical": ["c"], "label": "y", "pca": False}
ROWS = [(1, "a", 0, 1.5), (2, "b", 1, None), (2, "a", 1, None)], "id int, c string, y int, paid double"
# Stock Spark has no GRANT. Here a grant is a view whose name says who may read what.
GRANTS = """
{% macro entry(relation, who) %}{{ target.schema }}_acl.{{ who }}___{{ relation.identifier }}{% endmacro %}
{% macro spark__get_grant_sql(relation, privilege, grantees) %}
  create view if not exists {{ entry(relation, grantees[0]) }} as select 1
{% endmacro %}
{% macro spark__get_revoke_sql(relation, privilege, grantees) %}
  drop view if exists {{ entry(relation, grantees[0]) }}
{% endmacro %}
{% macro spark__get_show_grant_sql(relation) %}
  select '' as Principal, 'OWN' as ActionType, 'TABLE' as ObjectType
  {% for row in run_query('show views in ' ~ target.schema ~ '_acl') if row[1].endswith('___' ~ relation.identifier) %}
  union all select '{{ row[1].partition('___')[0] }}', 'select', 'TABLE'
  {% endfor %}
{% endmacro %}
"""


def configure_models(project, **models):
    definition = yaml.safe_load((path := project.root / "dbt_project.yml").read_text())
    path.write_text(yaml.safe_dump(definition | {"models": {"consumer": models}}))


def test_state_modified_selects_the_tables_whose_settings_changed(project, tmp_path):
    def modified(**sets):
        project.declare_sets([*JOB_INPUTS, "audit"], **sets)
        selection = ["--select", "state:modified", "--state", str(tmp_path), "--output", "name"]
        return set(project.run_dbt("ls", *selection))

    project.declare_sets([*JOB_INPUTS, "audit"], s=SET, t=SET)
    Project(project.root).manifest.write(str(tmp_path / "manifest.json"))
    assert modified(s=SET, t=SET) == set()
    assert modified(s=SET | {"sum": ["paid"]}, t=SET) == {"s__collected", "s__levels", "s__settings", "s__audit"}
    assert modified(s=SET, t=SET | {"pca": {"components": 1}}) == {"t__settings"}


def test_a_contract_is_enforced_and_the_last_good_table_stays(project):
    def build(**columns):
        contract = {"name": "s__collected", "config": {"contract": {"enforced": True}}}
        contract["columns"] = [{"name": name} | about for name, about in columns.items()]
        (project.root / "models/contract.yml").write_text(yaml.safe_dump({"models": [contract]}))
        project.run_dbt("run")

    project.create_table("rows", *ROWS)
    project.declare_sets(["collected"], s={"categorical": ["c"], "sum": ["paid"]})
    types = {"id": "int", "collected_c": "array<string>", "sum_paid": "double", "events": "bigint"}
    columns = {name: {"data_type": kind} for name, kind in types.items()}
    build(**columns | {"id": {"data_type": "int", "constraints": [{"type": "not_null"}]}})
    project.spark.sql(f"insert into {project.schema}.rows values (3, 'c', 0, 1)")
    for change, message in [
        ({"events": {"data_type": "string"}}, "data type mismatch"),
        ({"sum_paid": {"data_type": "double", "constraints": [{"type": "not_null"}]}}, "`sum_paid` is not null"),
        ({"id": {"data_type": "int", "constraints": [{"type": "check", "expression": "id < 3"}]}}, "says id < 3"),
    ]:
        with pytest.raises(TallyvecError, match=message):
            build(**columns | change)
    assert project.run_sql("select count(*) from s__collected") == [(2,)]


def test_docs_reach_every_model_and_no_view_has_text_beyond_ascii(project):
    project.create_table("rows", *ROWS)
    project.declare_sets("all", s=SET | {"null_token": "空 😀", "null_values": ["né"]})
    configure_models(project, **{"+persist_docs": {"relation": True, "columns": True}})
    project.run_dbt("run")
    path = project.root / "models/_s__models.yml"
    path.write_text(path.read_text().replace("The entity key.", "Who's it?"))
    project.run_dbt("run", "--select", "s__entity_levels")
    project.run_job()

    for model in yaml.safe_load(path.read_text())["models"]:
        described = {
            name: (kind, comment) for name, kind, comment in project.run_sql(f"describe extended {model['name']}")
        }
        assert described["Comment"][0] == model["description"]
        for column in model["columns"]:
            is_rebuilt = model["name"] == "s__entity_levels" or column["name"] != "id"
            assert described[column["name"]][1] == (column["description"] if is_rebuilt else "The entity key.")
        assert described["View Text"][0].isascii()
    assert project.run_sql(f"show table extended in {project.schema}__tallyvec like 's__published'")[0][3].isascii()
    assert json.loads(project.run_sql("select settings from s__settings")[0][0])["null_token"] == "空 😀"


def test_grants_open_exactly_what_each_reader_needs(project):
    def read_tables_by_grantee():
        present = {
            row[1]
            for schema in ("", "__tallyvec")
            for row in project.run_sql(f"show tables in {project.schema}{schema}")
        }
        tables_by_grantee = {}
        for row in project.run_sql(f"show views in {project.schema}_acl"):
            grantee, _, name = row[1].partition("___")
            tables_by_grantee.setdefault(grantee, set()).update({name} & present)
        return tables_by_grantee

    def run(*engineers):
        analysts = {"+grants": {"select": ["analyst"]}}
        configure_models(
            project, s__collected={"+grants": {"select": list(engineers)}}, s__levels=analysts, s__audit=analysts
        )
        project.run_dbt("run")
        return project.run_job()

    def data(view):
        return views.read_view_metadata(project.spark, view)["data"].partition(".")[2]

    project.create_table("rows", *ROWS)
    project.spark.sql(f"create schema {project.schema}_acl")
    project.declare_sets([*JOB_INPUTS, "audit"], s=SET)
    (project.root / "macros").mkdir()
    (project.root / "macros/grants.sql").write_text(GRANTS)
    result = run("one", "two")

    stored_tables = {data(f"{project.schema}.s__{table}") for table in ("levels", "audit")}
    assert read_tables_by_grantee()["analyst"] == {"s__levels", "s__audit", *stored_tables}
    assert not any(
        "_by_label" in project.spark.table(f"{project.schema}__tallyvec.{table}").columns for table in stored_tables
    )
    behind = data(f"{project.schema}.s__collected"), data(f"{project.schema}__tallyvec.s__published")
    public = [f"s__{table}" for table in ("collected", "published", *OUTPUT_TABLES)]
    assert (
        read_tables_by_grantee()["one"]
        == read_tables_by_grantee()["two"]
        == {*public, *behind, result.model["data"].partition(".")[2]}
    )
    project.spark.sql(f"insert into {project.schema}.rows values (3, 'c', 0, 1)")
    assert run("one", "two").model["version"] == 2
    run("one", "new")
    assert not read_tables_by_grantee().get("two")
    assert {name for name in read_tables_by_grantee()["new"] if "collected__" in name} == {
        data(f"{project.schema}.s__collected")
    }
    assert {*public, data(f"{project.schema}__tallyvec.s__published")} < read_tables_by_grantee()["one"]


def test_a_reader_of_a_pinned_set_gets_nothing_of_the_set_that_was_fitted(project):
    project.create_table("rows", *ROWS)
    project.spark.sql(f"create schema {project.schema}_acl")
    project.declare_sets(s=SET, t=SET | {"model": {"set": "s", "version": 1}})
    (project.root / "macros").mkdir()
    (project.root / "macros/grants.sql").write_text(GRANTS)
    configure_models(project, t__collected={"+grants": {"select": ["one"]}})
    project.run_dbt("run")
    project.run_job("s"), project.run_job("t")
    assert all(row[1].startswith("one___t__") for row in project.run_sql(f"show views in {project.schema}_acl"))
    assert (
        "s__model"
        not in project.run_sql(f"show create table {project.schema}__tallyvec.t__published")[0][0].partition("*/")[2]
    )
    assert project.read_positions("t") == [("c", "a"), ("c", "b")]


def test_a_reader_writes_nothing_and_always_finds_rows_when_the_columns_change(project, monkeypatch):
    def described():
        return project.run_sql(f"show table extended in {project.schema} like 's__vectors|s__embeddings'")

    project.create_table("rows", *ROWS)
    project.run(s=SET | {"sum": ["paid"], "pca": {"components": 1}})
    project.create_table("rows", [("7", "a", 0), ("x", "b", 1), ("y", "b", 1)], "id string, c string, y int")
    project.build(s={"categorical": ["c"], "keep": ["y"], "pca": False})

    # The run ends just after it has published, before any public view has its new columns.
    switch = views.switch_view
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            views, "switch_view", lambda *words, **more: 1 / 0 if "reads" in words[2] else switch(*words, **more)
        )
        project.run_job()
    assert [
        (row.id, row.sum_paid, row.pca_features, row.model_version) for row in project.read_rows("s__vectors", "id")
    ] == [(id, None, None, 2) for id in (None, None, 7)]

    project.run_job()
    before = described()
    assert project.run_sql("select id, y from s__embeddings order by id") == [("7", 0), ("x", 1), ("y", 1)]
    assert project.spark.table(f"{project.schema}.s__vectors").columns[:2] == ["id", "y"]
    assert described() == before


def test_a_table_of_iceberg_is_dropped_with_its_files(project):
    """A Parquet table stands in for it, with the property by which Hive's metastore tells them."""
    project.create_table("rows", *ROWS)
    project.declare_sets(["collected"], s=SET)
    store = f"{project.schema}__tallyvec"
    project.run_dbt("run")
    tables = {f"{store}.s__collected__{digit * 20}": kind for digit, kind in (("0", "ICEBERG"), ("1", "other"))}
    for table, kind in tables.items():
        project.spark.sql(f"create table {table} (a int) using parquet tblproperties (TABLE_TYPE = '{kind}')")
    project.run_dbt("run")
    log = (project.root / "logs/dbt.log").read_text()
    assert [f"drop table if exists {table} purge" in log for table in tables] == [True, False]
    assert not any(map(project.spark.catalog.tableExists, tables))


def test_a_source_in_another_catalog(project):
    project.spark.sql(f"create namespace other.{project.schema}")
    project.spark.sql(f"create table {(table := f'other.{project.schema}.claims')} ({ROWS[1]})")
    project.spark.createDataFrame(*ROWS).write.insertInto(table)
    project.declare_sets()
    project.run_cli("init", ".", "--name", "s", "--table", table, "--entity", "id", "--categorical", "c")
    project.run_dbt("build", "--select", "+s__settings")
    assert project.run_sql("select level, events from s__levels order by level") == [("a", 2), ("b", 1)]
    project.spark.sql(f"drop table {table}")
    with pytest.raises(TallyvecError, match=f"the table `{table}` does not exist"):
        project.run_dbt("run", "--select", "s__collected")


def test_sql_with_the_session_method(project, tmp_path):
    target = {"type": "spark", "method": "session", "host": "none", "schema": "own"}
    (tmp_path / "profiles.yml").write_text(yaml.safe_dump({"tallyvec": {"target": "in", "outputs": {"in": target}}}))
    project.declare_sets()
    shutil.copy(project.root / "dbt_project.yml", tmp_path)
    query = "select current_schema() as place, array(1, 2) as list"
    printed = run_command("tallyvec", "sql", query, "--format", "json", cwd=tmp_path, SPARK_LOCAL_IP="127.0.0.1").stdout
    assert json.loads(printed) == [{"place": "own", "list": [1, 2]}]
