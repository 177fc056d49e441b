"""Quoted names, a schema with its own location, and a file source with its own schema, from `run` to `drop`."""

import pytest
import yaml

from tallyvec.errors import TallyvecError
from tallyvec.internals.hive import get_schema_location
from tallyvec.project.drop import drop_feature_set
from tallyvec.project.project import Project
from tallyvec.project.run import run_feature_sets
from tallyvec.warehouse import store


def declare_quoted_project(project, csv_text):
    project.add_file_source("rows", {"a.csv": csv_text})
    project.declare_sets(s={"categorical": ["c"], "sum": ["paid"], "pca": False})
    with (project.root / "dbt_project.yml").open("a") as file:
        file.write("quoting: {schema: true, identifier: true}\n")
    sources_path = project.root / "models/sources.yml"
    definition = yaml.safe_load(sources_path.read_text())
    definition["sources"][0] |= {"schema": f"{project.schema}_raw", "quoting": {"schema": True, "identifier": True}}
    definition["sources"][0]["tables"][0]["identifier"] = "landed"
    sources_path.write_text(yaml.safe_dump(definition))


def run_project(project):
    (result,) = run_feature_sets(Project(project.root), project.connection, [])
    return result


def test_a_quoted_project_survives_a_failure_skips_and_is_dropped(project, tmp_path):
    spark = project.spark
    store_schema = f"{project.schema}__tallyvec"
    spark.sql(f"drop schema {project.schema}")
    spark.sql(f"create schema {project.schema} location 'viewfs://store/root{tmp_path}/my 100% lake'")
    store_directory = tmp_path / "my 100% lake__tallyvec"

    declare_quoted_project(project, "id,c,paid\n1,a,1\n2,b,2\n")
    run_project(project)
    assert get_schema_location(spark, store_schema) == f"viewfs://store/root{store_directory}"
    assert "the vectors and all 3 dbt tables" in run_project(project).summary()

    declare_quoted_project(project, "id,c,paid\n1,a,1\n2,b,many\n")
    with pytest.raises(TallyvecError, match="many"):
        run_project(project)
    assert project.run_sql("select sum(sum_paid) from s__collected") == [(3,)]

    # Orphan tables, as killed runs leave them.
    for table in ("collected", "vectors", "model_2"):
        store.create_table(spark, f"{store_schema}.s__{table}", spark.range(1).schema)
    store.create_table(spark, f"{project.schema}_raw__tallyvec.landed", spark.range(1).schema)
    declare_quoted_project(project, "id,c,paid\n1,a,1\n2,b,2\n3,c,4\n")
    run_project(project)
    assert project.run_sql("select sum(sum_paid) from s__vectors") == [(7,)]
    assert sorted(path.name.rpartition("__")[0] for path in store_directory.iterdir()) == [
        *["s__collected"] * 2,
        *["s__levels"] * 2,
        "s__model_1",
        "s__model_2",
        *["s__vectors"] * 2,
    ]
    assert len(store.list_tables(spark, f"{project.schema}_raw__tallyvec.")) == 2

    project.file_sources.clear()
    project.declare_sets()
    drop_feature_set(Project(project.root), spark, "s")
    for suffix in ("", "__tallyvec", "_raw", "_raw__tallyvec"):
        assert store.list_tables(spark, f"{project.schema}{suffix}.") == []
    assert list(store_directory.iterdir()) == []


def test_plain_dbt_creates_the_store_beside_the_schema(project, tmp_path):
    project.spark.sql(f"drop schema {project.schema}")
    project.spark.sql(f"create schema {project.schema} location '{tmp_path}/é a+b 100%.db'")
    project.create_table("rows", "select 1 as id, 'a' as c")
    project.build(["collected"], s={"categorical": ["c"]})
    assert list(tmp_path.glob("é a+b 100%__tallyvec.db/s__collected__*/*.parquet"))
