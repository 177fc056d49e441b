"""Opens what released commits stored. `support.make_release_fixtures` makes the archives.

The archive of a commit holds:

    project/         the dbt project, with its CSV files and pins
    catalog.json     the schema of each table, and the query of each view, in dependency order
    tables/          each table's files
    SET.parquet      the set's vectors, as `read_vector_frame` returns them
    SET.tvec         the set's model file

The archive `relocation` holds a whole project of 66c6d04, with its metastore.
"""

import json
import re
import shutil

import numpy as np
import pandas as pd

from support.paths import REPO

FIXTURES = REPO / "tests/fixtures"
RELEASE_SCHEMA = "release_schema"
# The id of model 1 of each fitted set, as 68a1b33 printed it.
MODEL_IDS = {
    "66c6d04": {"training": "4e4bd51d230dc34ec45e"},
    "68a1b33": {"training": "51221973690fe2dba1fe", "timed": "f0140f891c017c11648d", "spined": "bef966af7280afbd03bb"},
}
AS_OF = "2026-06-01"
VECTOR_COLUMNS = ("features", "pca_features")
ENCODERS = {
    "categorical": {
        "item": {"min_df": 5, "other": True, "weighting": "tfidf"},
        "shop": {"weighting": "share", "max_levels": 2},
        "tag": {"binary": True},
    },
    "attributes": {"hot": "onehot", "ranked": "index", "bits": "binary", "common": "frequency", "mean": "target"},
    "numeric": {"age": {"missing_flag": True}, "sum_paid": {}},
    "sum": ["paid"],
    "select": {"top": 50},
    "scale": True,
    "pca": {"components": 3},
}


def unpack_fixture(name, directory):
    """Unpack the archive `name` into `directory`, and return that directory."""
    shutil.unpack_archive(FIXTURES / f"{name}.tar.xz", directory, filter="tar")
    return directory


def restore_warehouse(spark, directory, schema, warehouse_directory):
    """Register the tables and views of the archive unpacked in `directory`, with `schema` as the target's schema."""
    # The unit tests use this module too, and need no PySpark.
    from pyspark.sql.types import StructType

    catalog_text = (directory / "catalog.json").read_text().replace(RELEASE_SCHEMA, schema)
    # 66c6d04 recorded the path of a model's files in its view.
    catalog_text = re.sub(r"file:[^\"]*/\.tallyvec/warehouse", f"file:{warehouse_directory}", catalog_text)
    catalog = json.loads(catalog_text)
    for database in {name.partition(".")[0] for name in [*catalog["tables"], *catalog["views"]]}:
        spark.sql(f"create schema if not exists {database}")
    for name, columns in catalog["tables"].items():
        database, table = name.split(".")
        spark.catalog.createTable(name, source="parquet", schema=StructType.fromJson(columns))
        files = directory / "tables" / name.replace(schema, RELEASE_SCHEMA)
        shutil.copytree(files, warehouse_directory / f"{database}.db" / table, dirs_exist_ok=True)
        spark.catalog.refreshTable(name)
    for name, query in catalog["views"].items():
        spark.sql(f"create view {name} as {query}")


def get_row_order(entities):
    """Return the indices that sort the frame `entities` by its numeric id, and then by its cutoff if it has one."""
    cutoffs = entities["cutoff"].astype(str) if "cutoff" in entities else np.zeros(len(entities))
    return np.lexsort([np.asarray(cutoffs, str), entities["id"].astype(float)])


def read_vector_frame(spark, schema, name):
    """Return the id and the `VECTOR_COLUMNS` of the set `name` as a frame, in the order of `get_row_order`."""
    rows = pd.DataFrame([row.asDict() for row in spark.table(f"{schema}.{name}__vectors").collect()])
    rows = rows.iloc[get_row_order(rows)]
    vectors = {column: [vector.toArray() for vector in rows[column]] for column in VECTOR_COLUMNS}
    return pd.DataFrame({"id": rows["id"].astype(float).to_numpy()} | vectors)


def read_expected_vectors(directory, name):
    """Return, by column, the matrices that the release stored for the set `name`."""
    frame = pd.read_parquet(directory / f"{'training' if name == 'scoring' else name}.parquet")
    return {column: np.stack(frame[column]) for column in VECTOR_COLUMNS}


def assert_same_matrix(matrix, expected):
    """Compare a result of `read_matrix` or `transform` with one of `read_expected_vectors`."""
    order = get_row_order(matrix.entities)
    np.testing.assert_allclose(matrix.features.toarray()[order], expected["features"], atol=1e-9)
    np.testing.assert_allclose(np.stack(matrix.entities.dense_features)[order], expected["pca_features"], atol=1e-9)


def score_release_rows(model, directory, name):
    """Return what `model` makes of the CSV files from which the release built the set `name`."""

    def read_rows(table, **options):
        return pd.read_csv(directory / "project" / f"{table}.csv", **options)

    if name == "training":
        return model.transform(read_rows("events"))
    frames = {table: read_rows(table, dtype=str) for table in ("visits", "members")}
    if name == "timed":
        return model.transform(frames, as_of=AS_OF)
    return model.transform(frames, spine=read_rows("spine"))
