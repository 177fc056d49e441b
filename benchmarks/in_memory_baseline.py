"""The recipe without Spark. Each `run_` function returns the explained variances of its PCA.

`data_file` is a Parquet file with the entity `id`, the amount `paid` and the categorical `columns`.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer

from tallyvec.model.arrow import to_spark_vectors
from workloads import COMPONENT_COUNT

NULL_TOKEN = "NULL_VALUE"


def run_arpack_pca(matrix: sparse.csr_array) -> np.ndarray:
    """Fit scikit-learn's PCA to `matrix`, and compute the scores."""
    pca = _create_pca()
    pca.fit_transform(matrix)
    return pca.explained_variance_


def run_pandas(data_file: Path, columns: list[str]) -> np.ndarray:
    """Collect with pandas, and count and reduce with scikit-learn. It writes nothing."""
    collected = collect_with_pandas(pd.read_parquet(data_file, columns=["id", *columns, "paid"]), columns)
    vectorizer = CountVectorizer(analyzer=lambda levels: levels, dtype=float)
    return run_arpack_pca(sparse.hstack([vectorizer.fit_transform(collected[name]) for name in columns], format="csr"))


def run_polars(data_file: Path, columns: list[str]) -> np.ndarray:
    """Count with Polars and SciPy, and reduce with scikit-learn. It writes nothing."""
    return run_arpack_pca(count_with_polars(data_file, columns))


def run_polars_with_tables(data_file: Path, columns: list[str], output_directory: Path) -> np.ndarray:
    """As `run_polars`, and write what tallyvec stores to `output_directory`: arrays, level counts and vectors."""
    output_directory.mkdir(exist_ok=True)
    levels = pl.col(columns).cast(pl.String).fill_null(NULL_TOKEN)
    collected = pl.scan_parquet(data_file).group_by("id").agg(levels.sort(), pl.col("paid").sum(), pl.len())
    collected.sink_parquet(output_directory / "collected.parquet", compression="snappy")

    features = count_with_polars(data_file, columns)
    level_counts = pa.table({"events": features.sum(axis=0), "entities": np.bincount(features.indices)})
    pq.write_table(level_counts, output_directory / "levels.parquet")

    pca = _create_pca()
    vectors = pa.table(
        {"features": to_spark_vectors(features), "pca_features": to_spark_vectors(pca.fit_transform(features))}
    )
    pq.write_table(vectors, output_directory / "vectors.parquet", use_dictionary=False, write_statistics=False)
    return pca.explained_variance_


def collect_with_pandas(events: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Return one row per entity of `events`, with a list of levels for each of `columns`, and the sum of `paid`."""
    filled = events.fillna(dict.fromkeys(columns, NULL_TOKEN))
    return filled.groupby("id").agg({**dict.fromkeys(columns, list), "paid": "sum"})


def count_with_polars(data_file: Path, columns: list[str]) -> sparse.csr_array:
    """Return the matrix of counts, with one row per entity and one column per level."""
    level_indices = [
        pl.col(name).cast(pl.String).fill_null(NULL_TOKEN).cast(pl.Categorical(pl.Categories.random())).to_physical()
        for name in columns
    ]
    events = pl.scan_parquet(data_file).select(pl.col("id").rank("dense") - 1, *level_indices, "paid").collect()
    # The result is unused, but tallyvec's time includes this sum.
    events.group_by("id").agg(pl.col("paid").sum())
    return build_count_matrix(events, columns)


def build_count_matrix(events: pl.DataFrame, columns: list[str]) -> sparse.csr_array:
    """Count `events`, in which `id` is a row index and each of `columns` is a level index."""
    ones = np.ones(len(events))
    row_indices = events["id"].to_numpy().astype(np.int32)
    blocks = [sparse.coo_array((ones, (row_indices, events[name].to_numpy().astype(np.int32)))) for name in columns]
    return sparse.hstack([block.tocsr() for block in blocks], format="csr")


def _create_pca() -> PCA:
    return PCA(COMPONENT_COUNT, svd_solver="arpack", random_state=0)
