"""Measures a model file on raw rows against the same model in pandas with scikit-learn, and in Polars."""

import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import tallyvec
from in_memory_baseline import NULL_TOKEN, build_count_matrix, collect_with_pandas
from measure import Benchmark, assert_close, compare_benchmarks
from tallyvec.model.model_file import load_model_file
from workloads import COMPONENT_COUNT

EVENTS_PER_REQUEST = 20
REQUEST_COUNT = 10_000
LOAD_SCRIPT = """
import sys, time
start_time = time.perf_counter()
from tallyvec import load_model
import_end_time = time.perf_counter()
load_model(sys.argv[1])
print(import_end_time - start_time, time.perf_counter() - import_end_time)
"""


def measure_model_file(round_count: int, model_file: Path, data_file: Path, columns: list[str]) -> None:
    """Print the time to load `model_file`, to score one entity, and to score `columns` of all events in `data_file`."""
    print(f"\nA model file of {model_file.stat().st_size / 1e6:.0f} MB")
    _measure_load(model_file)
    events = pq.read_table(data_file, columns=["id", *columns, "paid"])
    model = tallyvec.load_model(model_file)
    _measure_latency(model, events)

    pandas_events = events.to_pandas()
    polars_events = pl.DataFrame(events)
    on_pandas = Benchmark("transform, on a pandas frame", lambda: model.transform(pandas_events))
    on_polars = Benchmark("transform, on a Polars frame", lambda: model.transform(polars_events))
    baselines = _build_baselines(model_file, pandas_events, polars_events, columns)
    compare_benchmarks(round_count, f"Scoring {len(events):,} events", on_pandas, on_polars, *baselines)
    scores = np.stack(on_pandas.result.entities.sort_values("id").pca)
    for baseline in baselines:
        # Scores can be near 0, so this compares their absolute error.
        assert_close("scores", 1 + np.abs(scores - baseline.result), 1, 1e-9)


def _measure_load(model_file: Path) -> None:
    command = [sys.executable, "-c", LOAD_SCRIPT, str(model_file)]
    timings = [subprocess.check_output(command, text=True).split() for _ in range(5)]
    import_seconds, load_seconds = np.median(np.array(timings, float), axis=0)
    print(f"  loading takes {load_seconds:.2f} s in a new process, after {import_seconds:.2f} s of imports")


def _measure_latency(model: Any, events: pa.Table) -> None:
    rows = events[: REQUEST_COUNT * EVENTS_PER_REQUEST].to_pylist()
    durations = []
    for start in range(0, len(rows), EVENTS_PER_REQUEST):
        request = [row | {"id": start} for row in rows[start : start + EVENTS_PER_REQUEST]]
        start_time = time.perf_counter()
        model.transform_one(request)
        durations.append(time.perf_counter() - start_time)
    median_ms, p99_ms = np.percentile(durations, [50, 99]) * 1000
    print(
        f"  transform_one of {EVENTS_PER_REQUEST} events takes {median_ms:.2f} ms, "
        f"and {p99_ms:.2f} ms at the 99th percentile"
    )


def _build_baselines(
    model_file: Path, pandas_events: pd.DataFrame, polars_events: pl.DataFrame, columns: list[str]
) -> list[Benchmark]:
    """Return benchmarks that compute the PCA scores with the vocabularies and the components in `model_file`."""
    fitted: Any = load_model_file(model_file).model
    vocabularies = {encoder.column: encoder.levels.to_pylist() for encoder in fitted.encoders}
    vectorizers = [
        (name, CountVectorizer(analyzer=iter, lowercase=False, vocabulary=vocabularies[name], dtype=float), name)
        for name in columns
    ]
    pca = PCA(COMPONENT_COUNT, svd_solver="arpack")
    pipeline = make_pipeline(ColumnTransformer(vectorizers, sparse_threshold=1), pca)
    pipeline.fit(collect_with_pandas(pandas_events[:20_000], columns))
    pca.components_ = fitted.pca.weights.T
    pca.mean_ = fitted.pca.weights @ fitted.pca.projected_mean
    one_hot_encoder = OneHotEncoder(categories=list(vocabularies.values()), handle_unknown="ignore")
    one_hot_encoder.fit(pandas_events[columns][:9].fillna(NULL_TOKEN))

    def score_with_count_vectorizer() -> np.ndarray:
        return pipeline.transform(collect_with_pandas(pandas_events, columns))

    # These two discard the sum of `paid`, but compute it since tallyvec's time includes it.
    def score_with_one_hot_encoder() -> np.ndarray:
        pandas_events.groupby("id")["paid"].sum()
        event_count = len(pandas_events)
        row_indices = pd.factorize(pandas_events["id"], sort=True)[0]
        entity_indicator = sparse.csr_array((np.ones(event_count), (row_indices, np.arange(event_count))))
        return pca.transform(entity_indicator @ one_hot_encoder.transform(pandas_events[columns].fillna(NULL_TOKEN)))

    def score_with_polars() -> np.ndarray:
        polars_events.group_by("id").agg(pl.col("paid").sum())
        level_indices = [
            pl.col(name).fill_null(NULL_TOKEN).cast(pl.Enum(vocabularies[name])).to_physical() for name in columns
        ]
        encoded = polars_events.select(pl.col("id").rank("dense") - 1, *level_indices)
        return build_count_matrix(encoded, columns) @ fitted.pca.weights - fitted.pca.projected_mean

    return [
        Benchmark("pandas, scikit-learn's CountVectorizer and PCA", score_with_count_vectorizer),
        Benchmark("pandas, its OneHotEncoder, a sum and PCA", score_with_one_hot_encoder),
        Benchmark("Polars and SciPy, by hand", score_with_polars),
    ]
