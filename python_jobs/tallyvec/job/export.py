"""Reads a set's published vectors as a DataFrame, as a matrix, or as files."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from scipy import sparse

from tallyvec.errors import TallyvecError
from tallyvec.executors import directories
from tallyvec.internals.pyspark import collect_as_arrow
from tallyvec.job.catalog import read_publication
from tallyvec.job.metadata import PublicationMetadata
from tallyvec.job.model_store import read_model
from tallyvec.job.npz_writer import write_csr_npz
from tallyvec.job.positions import read_named_positions
from tallyvec.model import model_file
from tallyvec.model.arrow import from_spark_vectors
from tallyvec.model.matrix import Matrix, build_feature_names, build_matrix
from tallyvec.model.model import HIDDEN_COLUMNS, SCORES_COLUMN, UNREDUCED_COLUMN
from tallyvec.spark_ml.pipeline import NoPipelineError, build_spark_ml_stages
from tallyvec.spark_ml.stages import build_pipeline_files
from tallyvec.warehouse.sql import quote_identifier

BATCH_BYTES = 256_000_000
_FEATURES_FILE = "features.npz"
_ENTITIES_FILE = "entities.parquet"
_POSITIONS_FILE = "positions.parquet"
_DATA_FILES = (_FEATURES_FILE, _ENTITIES_FILE, _POSITIONS_FILE)
_MODEL_FILE = "model.tvec"
_PIPELINE_DIRECTORY = "pipeline"


class _Batch(NamedTuple):
    """Some rows of the vectors: their `features`, and in `entities` their other columns."""

    entities: pa.Table
    features: sparse.csr_array


def read_vectors(spark: SparkSession, schema: str, name: str) -> DataFrame:
    """Return the current rows of `<name>__vectors` in `schema`. They stay readable while the next run replaces them."""
    publication = read_publication(spark, schema, name)
    vectors = spark.table(publication["data"]).drop(*HIDDEN_COLUMNS)
    return vectors.withColumn("model_version", F.lit(publication["model"]["version"]))


def read_matrix(spark: SparkSession, schema: str, name: str) -> Matrix:
    """Return the vectors of the set `name` in `schema` in this process's memory, in the form for scikit-learn."""
    publication = read_publication(spark, schema, name)
    positions = _fetch_positions(spark, publication)
    batches = list(_fetch_batches(spark, publication, len(positions)))
    features = sparse.vstack([batch.features for batch in batches])
    entities = pa.concat_tables([batch.entities for batch in batches])
    return build_matrix(features, positions["name"].to_pylist(), entities, publication["has_label"])


def export_vectors(spark: SparkSession, schema: str, name: str, output_directory: Path) -> str:
    """Write the vectors and the model of the set `name` in `schema` to `output_directory`, and return a summary.

    The directory appears complete or not at all. It replaces only an empty directory or an earlier export.
    """
    output_directory = output_directory.resolve()
    publication = read_publication(spark, schema, name)
    _check_replaceable(output_directory)
    output_directory.parent.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory(prefix=f".{output_directory.name}-", dir=output_directory.parent) as temporary:
        new_directory = Path(temporary, "new")
        new_directory.mkdir()
        stored_model = read_model(spark, publication["model"])
        model_file.save_model_file(stored_model, new_directory / _MODEL_FILE)
        try:
            stages = build_spark_ml_stages(stored_model, spark.version)
        except NoPipelineError as reason:
            pipeline_note = f".\nThere is no {_PIPELINE_DIRECTORY}/, since {reason}."
        else:
            directories.write_local_files(str(new_directory / _PIPELINE_DIRECTORY), build_pipeline_files(stages))
            pipeline_note = f", {_PIPELINE_DIRECTORY}/"

        positions = _fetch_positions(spark, publication)
        pq.write_table(positions, new_directory / _POSITIONS_FILE)
        feature_count = len(positions)
        blocks = _write_entities(_fetch_batches(spark, publication, feature_count), new_directory / _ENTITIES_FILE)
        row_count = write_csr_npz(new_directory / _FEATURES_FILE, blocks, feature_count)

        if output_directory.exists():
            output_directory.rename(Path(temporary, "old"))
        new_directory.rename(output_directory)
    file_names = ", ".join([*_DATA_FILES, _MODEL_FILE])
    return f"Wrote {row_count:,} x {feature_count:,} to {output_directory}: {file_names}{pipeline_note}"


def _check_replaceable(output_directory: Path) -> None:
    """Raise `TallyvecError` unless `output_directory` is missing, empty or an earlier export."""
    file_names = {path.name for path in output_directory.iterdir()} if output_directory.is_dir() else set()
    is_export = file_names - {_MODEL_FILE, _PIPELINE_DIRECTORY} == set(_DATA_FILES)
    if output_directory.is_file() or (file_names and not is_export):
        raise TallyvecError(
            f"{output_directory} holds something other than an export. Choose a new or empty directory."
        )


def _fetch_positions(spark: SparkSession, publication: PublicationMetadata) -> pa.Table:
    """Return the rows of `__features` in order, with a unique `name` for each position."""
    positions = collect_as_arrow(read_named_positions(spark, publication).drop("weights")).sort_by("position")
    names = pa.array(build_feature_names(positions))
    versions = pa.array(np.full(len(positions), publication["model"]["version"], np.int32))
    return positions.append_column("name", names).append_column("model_version", versions)


def _build_dense_features(vectors: DataFrame) -> Column:
    if UNREDUCED_COLUMN in vectors.columns:
        return F.concat(SCORES_COLUMN, UNREDUCED_COLUMN)
    # The vectors were stored in format 1.
    if "pca_features" in vectors.columns:
        return vector_to_array(F.col("pca_features"))
    return F.lit(None).cast("array<double>")


def _fetch_batches(spark: SparkSession, publication: PublicationMetadata, feature_count: int) -> Iterator[_Batch]:
    """Yield the vectors of `publication`. A batch is one stored file, or about `BATCH_BYTES` of a larger one."""
    vectors = spark.table(publication["data"])
    plain_columns = [
        F.col(quote_identifier(field.name))
        for field in vectors.schema
        if field.dataType != VectorUDT() and field.name not in HIDDEN_COLUMNS
    ]
    dense_features = _build_dense_features(vectors)
    features = F.unwrap_udt("features")
    columns = [
        *plain_columns,
        F.col(SCORES_COLUMN).alias("pca"),
        dense_features.alias("dense_features"),
        features.alias("features"),
    ]

    # A sparse entry takes 12 bytes and a dense one 8. The other columns are estimated at 100.
    dense_value_count = F.size(SCORES_COLUMN) + F.greatest(F.size(dense_features), F.lit(0))
    row_bytes = F.size(features["values"]) * 12 + dense_value_count * 8 + 100
    file_name_column = F.col("_metadata.file_name")
    file_sizes = vectors.groupBy(file_name_column).agg(F.count("*"), F.sum(row_bytes)).collect()
    for file_name, row_count, file_bytes in sorted(file_sizes):
        rows_per_batch = max(int(row_count * BATCH_BYTES / file_bytes), 1)
        for start in range(0, row_count, rows_per_batch):
            is_in_range = F.col("_metadata.row_index").between(start, start + rows_per_batch - 1)
            rows = collect_as_arrow(vectors.where((file_name_column == file_name) & is_in_range).select(*columns))
            block = from_spark_vectors(rows["features"].combine_chunks(), feature_count)
            yield _Batch(rows.drop_columns("features"), block)


def _write_entities(batches: Iterable[_Batch], path: Path) -> Iterator[sparse.csr_array]:
    """Append the `entities` of each of `batches` to the Parquet file `path`, and yield its `features`."""
    with ExitStack() as cleanup:
        writer = None
        for batch in batches:
            if writer is None:
                writer = cleanup.enter_context(pq.ParquetWriter(path, batch.entities.schema))
            writer.write_table(batch.entities)
            yield batch.features
