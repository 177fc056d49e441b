"""The facts about dbt, PySpark and Hive that `tallyvec.internals` depends on. A test fails when one changes."""

import logging
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.linalg import VectorUDT
from pyspark.sql.types import StructType

from tallyvec import WidePCA
from tallyvec.internals import dbt, hive, pyspark
from tallyvec.model.arrow import to_spark_vectors
from tallyvec.project.project import Project


def test_dbt_gives_its_profile_graph_events_and_connection(project, caplog):
    project.staging = {"first": "select 1 as n", "second": "select * from {{ ref('first') }}"}
    project.declare_sets()
    dbt_project = Project(project.root)
    assert dbt_project.profile.credentials.schema == project.schema
    assert dbt.build_parent_map(dbt_project.manifest)["model.consumer.second"] == ["model.consumer.first"]
    with caplog.at_level(logging.DEBUG, "tallyvec"):
        dbt_project.run_dbt("run")
    assert caplog.messages[-5:-1] == ["dbt: 0 of 2", "Built first", "dbt: 1 of 2", "Built second"]
    thrift = dbt.open_thrift(dbt_project.profile)
    cursor = thrift.cursor()
    cursor.execute(f"select n from {project.schema}.second")
    assert cursor.fetchall() == [(1,)]
    thrift.close()


def test_the_metastore_shows_view_texts_and_directories(project):
    project.spark.sql(f"create view {project.schema}.v as select /* a comment */ 1 as n")
    project.spark.sql(f"create table {project.schema}.flat (a int) using parquet")
    project.spark.sql(f"create table {project.schema}.split (a int, b int) using parquet partitioned by (b)")
    descriptions = hive.describe_relations(project.spark, project.schema, "v", "fl*")
    assert {name: hive.parse_view_text(description) for name, description in descriptions.items()} == {
        "v": "select /* a comment */ 1 as n",
        "flat": "",
    }
    assert "Created Time" in descriptions["flat"]
    assert hive.describe_relations(project.spark, "no_such_schema", "*") == {}
    directory = hive.get_local_directory(project.spark, f"{project.schema}.flat")
    assert directory.endswith(f"/{project.schema}.db/flat")
    assert hive.get_table_location(project.spark, f"{project.schema}.flat") == f"file:{directory}"
    assert not hive.get_local_directory(project.spark, f"{project.schema}.split")


def test_pyspark_reads_our_vectors_and_takes_our_session(spark, tmp_path):
    schema = pyspark.to_parquet_schema(StructType().add("v", VectorUDT()))
    pq.write_table(pa.table({"v": to_spark_vectors(np.array([[1.0, 2.0]]))}).cast(schema), tmp_path / "a.parquet")
    assert list(spark.read.parquet(str(tmp_path)).first().v.toArray()) == [1, 2]
    assert pyspark.to_spark_schema(pa.schema({"t": pa.timestamp("us")})).simpleString() == "struct<t:timestamp_ntz>"
    assert (type(spark).active() is spark, os.environ[pyspark._CONNECT_MODE_VARIABLE]) == (True, "1")
    assert WidePCA(k=2).k.parent.startswith("WidePCA")
