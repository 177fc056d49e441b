"""Levels and tables that Spark ML's own stages do not accept unchanged."""

import numpy as np
from pyspark.ml import PipelineModel

from support.project import to_dense
from tallyvec import MultiCountVectorizer
from tallyvec.job.catalog import read_publication
from tallyvec.job.model_store import get_pipeline_uri

LONG_LEVEL = "x" * 70_000
EDGE_CASE_LEVELS = ["", "=", "plain", LONG_LEVEL, LONG_LEVEL + "y", "😀" * 11_000]


def test_empty_and_very_long_levels(project):
    rows = [(n, *[EDGE_CASE_LEVELS[n % 6] if n < 12 else LONG_LEVEL + "unseen"] * 4) for n in range(13)]
    project.create_table("rows", rows, "id int, counted string, padded string, hot string, indexed string")
    config = {"categorical": {"counted": {}, "padded": {"other": True}}, "fit_where": "id < 12", "pca": False}
    project.run(s=config | {"attributes": {"hot": "onehot", "indexed": "index"}})
    assert {level for column, level in project.read_positions() if column == "hot"} == {*EDGE_CASE_LEVELS, "NULL_VALUE"}
    project.assert_pipeline_gives_table()

    collected = project.spark.table(f"{project.schema}.s__collected").where("id < 12")
    counted = (
        MultiCountVectorizer(inputCols=["collected_counted"], outputCols=["v"]).fit(collected).transform(collected)
    )
    assert counted.columns == [*collected.columns, "v"]
    np.testing.assert_array_equal(
        to_dense(row.v for row in counted.orderBy("id").collect()), project.read_vectors()[:12, :6]
    )


def test_a_target_encoding_of_200_000_levels_and_a_large_vocabulary_with_an_other_position(project):
    """Written into SQL, the table alone would exceed the 20 MB that Spark reads of one text in a stage's file."""
    note = "if(id between 200000 and 200600, repeat(string(id), 200), 'none')"
    columns = f"id, string(id % 200000) as zip, {note} as note, sin(id) / 1000 as y"
    project.create_table("rows", f"select {columns} from range(210000)")
    counted = {"note": {"other": True, "max_levels": 500}}
    config = {"categorical": counted, "attributes": {"zip": "target"}, "label": "y", "pca": False}
    project.run(s=config | {"fit_where": "id < 205000"})

    sample = "id < 50 or id between 200000 and 200600 or id > 209950"
    pipeline = PipelineModel.load(
        get_pipeline_uri(project.spark, read_publication(project.spark, project.schema, "s")["model"])
    )
    assert "StopWordsRemover" in [type(stage).__name__ for stage in pipeline.stages]
    pipeline_features, table_features = (
        to_dense(row.features for row in frame.select("id", "features").orderBy("id").collect())
        for frame in (
            pipeline.transform(project.spark.table(f"{project.schema}.s__collected").where(sample)),
            project.spark.table(f"{project.schema}.s__vectors").where(sample),
        )
    )
    assert table_features[:, 500].sum() > 100
    assert len(np.unique(table_features[:, 501])) > 400
    np.testing.assert_array_equal(pipeline_features, table_features)
