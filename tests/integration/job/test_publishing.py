"""A failed or concurrent run leaves the last good result."""

import os
from contextlib import closing
from unittest import mock

import pytest

from tallyvec.errors import TallyvecError
from tallyvec.job.publish import Publisher
from tallyvec.warehouse import lock, store, views
from tallyvec.warehouse.lock import Lock

SET = {"categorical": ["c"], "pca": False}
COLUMNS = "id int, c string, paid int"
ROWS = [(1, "a", 1), (2, "b", 2)]


@pytest.fixture(scope="module")
def project(module_project):
    """No test changes `rows`, and each test declares sets with names of its own."""
    module_project.create_table("rows", ROWS, COLUMNS)
    return module_project


def list_stored_prefixes(project):
    """Return the unversioned name of each directory in the store, and assert that each belongs to a table."""
    store_directory = project.root / f".tallyvec/warehouse/{project.schema}__tallyvec.db"
    directory_names = sorted(path.name for path in store_directory.iterdir())
    assert set(directory_names) <= {row[1] for row in project.run_sql(f"show tables in {project.schema}__tallyvec")}
    return [name.rpartition("__")[0] for name in directory_names]


def test_failed_runs_leave_the_published_tables_and_the_next_run_cleans_up(make_spark_project):
    """Each step needs the tables that the steps before it leave."""
    project = make_spark_project()
    project.create_table("rows", ROWS, COLUMNS)
    project.run(s=SET)
    assert_a_failed_query_leaves_the_last_good_table(project)
    assert_a_job_that_fails_before_the_switch_publishes_nothing(project)
    assert_an_open_connection_sees_the_next_run_which_deletes_abandoned_data(project)
    assert_the_job_refuses_a_partial_build(project)


def assert_a_failed_query_leaves_the_last_good_table(project):
    project.spark.sql(
        f"create view {project.schema}.broken as select id, if(id = 2, raise_error('boom'), c) c "
        f"from {project.schema}.rows"
    )
    project.declare_sets(s=SET | {"from": "broken"})
    with pytest.raises(TallyvecError, match="boom") as error:
        project.run_dbt("run")
    assert "org.apache" not in str(error.value)
    assert project.run_sql("select count(*) from s__collected") == [(2,)]


def assert_a_job_that_fails_before_the_switch_publishes_nothing(project):
    with mock.patch.object(Publisher, "switch", side_effect=ZeroDivisionError), pytest.raises(ZeroDivisionError):
        project.run_job()
    assert project.run_sql("select model_version from s__features union select model_version from s__embeddings") == [
        (1,)
    ]


def assert_an_open_connection_sees_the_next_run_which_deletes_abandoned_data(project):
    with closing(project.connection.open_thrift()) as thrift:
        cursor = thrift.cursor()

        def count_rows():
            tables = ("s__collected", "s__levels", "s__embeddings", "s__features")
            cursor.execute("select " + ", ".join(f"(select count(*) from {project.schema}.{name})" for name in tables))
            return cursor.fetchone()

        assert count_rows() == (2, 2, 2, 2)
        (project.root / f".tallyvec/warehouse/{project.schema}__tallyvec.db/s__levels__{'1' * 20}").mkdir()
        project.create_table("rows", [("x", "a", 1), ("y", "b", 2), ("z", "c", 3)], "id string, c string, paid int")
        assert project.run(s=SET | {"sum": ["paid"]}).model["version"] == 2
        assert count_rows() == (3, 3, 3, 3)
    assert [(row.id, row.sum_paid) for row in project.read_rows("s__vectors", "id")] == [("x", 1), ("y", 2), ("z", 3)]
    assert list_stored_prefixes(project) == [
        *["s__collected"] * 2,
        *["s__levels"] * 2,
        "s__model_1",
        "s__model_2",
        *["s__vectors"] * 2,
    ]


def assert_the_job_refuses_a_partial_build(project):
    project.declare_sets(s=SET)
    project.run_dbt("run", "--select", "s__collected")
    with pytest.raises(TallyvecError, match="`s__levels` was not made from the current `s__collected`"):
        project.run_job()
    project.run_dbt("run", "--select", "s__levels")
    with pytest.raises(TallyvecError, match="come from different settings"):
        project.run_job()


def test_a_table_that_tallyvec_did_not_create_is_never_replaced(project):
    for name in ("t__audit", "t__vectors"):
        project.create_table(name, "select 'mine' as owner")
    project.declare_sets(["collected", "levels", "settings", "audit"], t=SET)
    for step in (lambda: project.run_dbt("run"), lambda: project.run_job("t")):
        with pytest.raises(TallyvecError, match="exists, and tallyvec did not make it"):
            step()
    assert project.run_sql("select * from t__audit union all select * from t__vectors") == [("mine",)] * 2


def test_another_targets_view_is_never_taken_over(project):
    views.switch_view(
        project.spark, f"{project.schema}.w__features", {"reads": "prod__tallyvec.w__published"}, exists=False
    )
    with pytest.raises(TallyvecError, match="w__features` shows the results of another set or target"):
        project.run(w=SET)
    assert project.run_sql("select * from w__features") == [(1,)]


def test_a_second_run_is_refused_and_an_expired_lock_is_taken_over(project, monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 0.5)
    with (
        Lock(project.spark, project.schema, "s"),
        pytest.raises(TallyvecError, match=f"in progress .process {os.getpid()}"),
    ):
        project.run_job()

    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 60)
    monkeypatch.setattr(lock, "LEASE_SECONDS", 1)
    with Lock(project.spark, project.schema, "s") as stalled, Lock(project.spark, project.schema, "s") as successor:
        successor.verify()
        with pytest.raises(TallyvecError, match="took over"):
            stalled.verify()
    assert views.list_view_metadata(project.spark, f"{project.schema}__tallyvec", "s__lock") == {}


def test_an_entity_past_the_limit_is_refused_before_it_is_collected(project):
    project.create_table("skewed", [(7, "a", 1)] * 6 + [(None, "a", 1)] * 9 + [(8, "a", 1)], COLUMNS)
    project.declare_sets(["collected"], u=SET | {"from": "skewed"})
    with pytest.raises(
        TallyvecError, match=r"entity id = 7 has 6 events, and the limit for this set is 5\..*`null_values`"
    ):
        project.run_dbt("run", variables="{tallyvec_max_entity_values: 5}")
    project.run_dbt("run", variables="{tallyvec_max_entity_values: 6}")

    project.spark.sql(f"create view {project.schema}.huge as select 7 as id, 'a' as c from range(13000000)")
    project.declare_sets(["collected"], u=SET | {"from": "huge"})
    with pytest.raises(TallyvecError, match=f"limit for this set is {3 * 1024 * 4200:,}.*TALLYVEC_MEMORY"):
        project.run_dbt("run")


def test_a_build_keeps_the_table_that_another_published_meanwhile(project):
    """The hooks simulate the other run, which switches the view after this one has read it. Then this one fails."""
    project.build(["collected"], v=SET)
    other_table = f"{project.schema}__tallyvec.v__collected__{'9' * 20}"
    hooks = [
        f"create table {other_table} using parquet as select 'theirs' as c",
        f"alter view {project.schema}.v__collected as "
        + views.build_view_query({"data": other_table}, f"* from {other_table}"),
    ]
    project.spark.sql(
        f"create view {project.schema}.fails as select id, string(raise_error('boom')) as c from range(2)"
    )
    project.declare_sets(["collected"], v=SET | {"from": "fails"})
    model = project.root / "models/v__collected.sql"
    model.write_text(f"{{{{ config(pre_hook={hooks!r}) }}}}" + model.read_text())
    with pytest.raises(TallyvecError, match="boom"):
        project.run_dbt("run")
    assert project.run_sql("select c from v__collected") == [("theirs",)]


def test_a_build_keeps_a_concurrent_builds_table_and_yields_to_a_later_build(project):
    def list_versions():
        return store.list_tables(project.spark, f"{prefix}__")

    prefix = f"{project.schema}__tallyvec.x__collected"
    columns = project.spark.range(1).schema
    project.create_table("x_rows", [(1, "a", 1)], COLUMNS)
    project.build(["collected"], x=SET | {"from": "x_rows"})
    (replaced,) = list_versions()
    in_progress = store.create_table(project.spark, prefix, columns).name
    project.run_dbt("run")
    assert list_versions()[:2] == [replaced, in_progress]

    # The hooks simulate a later build, which publishes while this one runs.
    versions = list_versions()
    later = f"{prefix}__{'9' * 20}"
    hooks = [
        f"create table {later} using parquet as select 'later' as c",
        f"alter view {project.schema}.x__collected as " + views.build_view_query({"data": later}, f"* from {later}"),
    ]
    model = project.root / "models/x__collected.sql"
    model.write_text(f"{{{{ config(pre_hook={hooks!r}) }}}}" + model.read_text())
    with pytest.raises(TallyvecError, match="another build of `x__collected` started after this one"):
        project.run_dbt("run")
    assert project.run_sql("select c from x__collected") == [("later",)]
    assert list_versions() == [*versions, later]


def test_nothing_is_deleted_where_the_listing_omits_views(project):
    project.create_table("y_rows", [(1, "a", 1)], COLUMNS)
    project.build(["collected"], y=SET | {"from": "y_rows"})
    published = views.read_view_metadata(project.spark, f"{project.schema}.y__collected")["data"]
    # Such a catalog is simulated by a macro that takes precedence over dbt's `run_query`.
    (project.root / "macros").mkdir()
    (project.root / "macros/run_query.sql").write_text(
        "{% macro run_query(sql) %}{{ return(dbt.run_query(sql | replace(\"'y__collected'\", \"'none'\"))) }}"
        "{% endmacro %}"
    )
    with pytest.raises(TallyvecError, match="already exists"):
        project.run_dbt("run")
    assert project.spark.catalog.tableExists(published)
    assert project.run_sql("select count(*) > 0 from y__collected") == [(True,)]
