"""The cases that compare tallyvec with libraries that run on one machine."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.dataset as ds

import in_memory_baseline
import quality
import scoring
from harness import Harness
from measure import Benchmark, assert_close
from tallyvec.model import pca
from tallyvec.model.block_matrix import LocalBlockMatrix
from workloads import CLAIMS, COMPONENT_COUNT, Workload, write_repeated_csv

BLOCK_ROW_COUNT = 10_000
CSV_BYTES = 5_000_000_000


def measure_solver(harness: Harness, workload: Workload = CLAIMS, title: str = "The solver alone") -> None:
    """Measure the fit and the scores of PCA on the count matrix of `workload`."""
    matrix = in_memory_baseline.count_with_polars(harness.get_data_file(workload), workload.columns)

    def fit_and_score() -> np.ndarray:
        blocks = (matrix[start : start + BLOCK_ROW_COUNT] for start in range(0, matrix.shape[0], BLOCK_ROW_COUNT))
        components = pca.fit_pca(LocalBlockMatrix(blocks), COMPONENT_COUNT)
        components.compute_scores(matrix)
        return components.variances

    solver = Benchmark("tallyvec", fit_and_score)
    arpack = Benchmark("scikit-learn, ARPACK", partial(in_memory_baseline.run_arpack_pca, matrix))
    harness.compare(title, solver, arpack)
    assert_close("variances", solver.result, arpack.result, 1e-4)


def measure_claims_run(harness: Harness) -> None:
    harness.declare_sets(CLAIMS, s={})
    _compare_run(harness, "Raw events to PCA vectors", harness.get_data_file(CLAIMS), CLAIMS.columns)


def measure_demo_run(harness: Harness) -> None:
    columns = ["product_id", "store_id", "manufacturer_id", "department", "product_category", "product_type"]
    events = quality.read_purchases().rename(columns={"household_id": "id", "sales_value": "paid"})
    data_file = harness.directory / "demo.parquet"
    events[["id", "paid", *columns]].astype(dict.fromkeys(columns, "string")).to_parquet(data_file)
    harness.project.declare_sets(data_file, {"s": {"categorical": columns, "sum": ["paid"], "stats": []}})
    _compare_run(harness, "The demo's events to PCA vectors", data_file, columns)


def measure_scoring(harness: Harness) -> None:
    harness.declare_sets(CLAIMS, s={})
    harness.project.run_command("run")
    model_file = harness.directory / "claims.tvec"
    harness.project.run_command("models", "s", "--save", str(model_file))
    scoring.measure_model_file(harness.round_count, model_file, harness.get_data_file(CLAIMS), CLAIMS.columns)


def measure_quality(harness: Harness) -> None:
    purchases = quality.read_purchases()
    data_file = harness.directory / "purchases.parquet"
    purchases.to_parquet(data_file)
    harness.project.declare_sets(data_file, {"s": quality.read_documented_config()})
    featuretools = Benchmark("Featuretools", partial(quality.run_featuretools, purchases))
    harness.compare("The demo's purchases to features", harness.time_command("run"), featuretools)
    harness.project.run_command("export", "s", "out")
    entities = pd.read_parquet(harness.project.root / "out/entities.parquet")
    features = pd.DataFrame(np.stack(entities.dense_features), entities.household_id)
    print(f"AUC from {features.shape[1]} and from {featuretools.result.shape[1]} numbers")
    print(quality.compare_auc(features, featuretools.result, quality.build_labels(purchases)).round(3).to_string())


def measure_csv_load(harness: Harness) -> None:
    csv_file = harness.directory / "claims.csv"
    duckdb_output = harness.directory / "claims_copy.parquet"
    repeat_count = write_repeated_csv(harness.get_data_file(CLAIMS), csv_file, CSV_BYTES)
    sets = {"s": {"categorical": CLAIMS.columns}}
    harness.project.declare_sets(csv_file, sets, file_options={"decimal_columns": ["paid"]})
    query = f"copy (from '{csv_file}') to '{duckdb_output}'"
    duckdb_command = [sys.executable, "-c", f"import duckdb; duckdb.sql({query!r})"]
    harness.compare(
        f"Loading a CSV file of {csv_file.stat().st_size / 1e9:.1f} GB",
        Benchmark("DuckDB's copy to Parquet", partial(subprocess.run, duckdb_command, check=True, capture_output=True)),
        harness.time_command("load", setup=csv_file.touch),
    )
    outputs = [harness.project.get_table_directory("claims_rows"), duckdb_output]
    assert_close("rows", [ds.dataset(path).count_rows() for path in outputs], repeat_count * CLAIMS.event_count, 0)
    csv_file.unlink()
    duckdb_output.unlink()


def _compare_run(harness: Harness, title: str, data_file: Path, columns: list[str]) -> None:
    """Compare a run of the set `s` with each in-memory baseline on `columns` of `data_file`."""
    baselines = [
        Benchmark("pandas, scikit-learn", partial(in_memory_baseline.run_pandas, data_file, columns)),
        Benchmark("Polars, SciPy, scikit-learn", partial(in_memory_baseline.run_polars, data_file, columns)),
        Benchmark(
            "the same, writing the tables",
            partial(in_memory_baseline.run_polars_with_tables, data_file, columns, harness.directory / "polars"),
        ),
    ]
    harness.compare(title, harness.time_command("run"), *baselines)
    variances = harness.project.read_component_column("explained_variance")
    for baseline in baselines:
        assert_close("variances", variances, baseline.result, 1e-4)
