"""The cases that compare tallyvec with Spark ML."""

from itertools import cycle

import numpy as np

from harness import Harness, skip_setup, sum_column
from measure import assert_close
from workloads import CLAIMS, Workload

MAX_LEVELS_BY_WIDTH: dict[int, list[int | None]] = {
    2000: [1000, 600, 340, None, None],
    4000: [2000, 1200, 740, None, None],
    31_000: [None] * 5,
}
"""The `max_levels` of each column of the claims that gives about this many positions."""


def measure_default_project(harness: Harness) -> None:
    """Measure what `tallyvec init` sets up: 11 dbt models, their tests, and the job."""
    project = harness.project
    data_file = harness.get_data_file(CLAIMS)
    project.declare_sets(data_file, {"s": CLAIMS.default_config}, all_tables=True)
    baseline = harness.baseline
    harness.compare(
        "The default project on the claims",
        harness.time_command("run"),
        harness.time_baseline("Spark ML: the tables and an SVD", baseline.run_all_tables, data_file, CLAIMS.columns),
        harness.time_command("run", name="tallyvec run, with nothing changed", setup=skip_setup),
    )
    harness.assert_counts_match_baseline()
    for table, column in [("levels", "entities"), ("level_labels", "lift"), ("numeric_stats", "median")]:
        actual = project.query_numbers(f"select sum({column}) from s__{table}")
        assert_close(f"sums of {column}", actual, sum_column(baseline.tables_directory / table, column), 1e-9)

    weightings = cycle(["log", "count"])

    def switch_weighting() -> None:
        weighting = next(weightings)
        categorical = {name: {"weighting": weighting} for name in CLAIMS.columns}
        project.declare_sets(data_file, {"s": CLAIMS.default_config | {"categorical": categorical}}, all_tables=True)

    harness.compare(
        "Other commands on that project",
        harness.time_command("run", name="tallyvec run, with another weighting", setup=switch_weighting),
        harness.time_command("report", "s", setup=skip_setup),
        harness.time_command("export", "s", "out", setup=skip_setup),
        harness.time_command("evaluate", "s", setup=skip_setup),
    )
    print(f"  the report is {(project.root / 's.html').stat().st_size / 1e6:.1f} MB")


def measure_job(harness: Harness) -> None:
    """Measure the job alone at three widths. At the last one, Spark ML's PCA runs out of memory, so it uses an SVD."""
    project = harness.project
    for index, (width, limits) in enumerate(MAX_LEVELS_BY_WIDTH.items()):
        max_levels = dict(zip(CLAIMS.columns, limits, strict=True))
        categorical = {name: {"max_levels": limit} for name, limit in max_levels.items()}
        harness.declare_sets(CLAIMS, s={"categorical": categorical})
        selection = ["--select", "s__settings"] if index else []
        project.run_command("run", *selection, program="dbt")
        collected = project.get_table_directory("s__collected")
        uses_pca = any(limits)
        if uses_pca:
            baseline = harness.time_baseline("Spark ML's PCA", harness.baseline.run_pca, collected, max_levels)
        else:
            baseline = harness.time_baseline("Spark ML, computeSVD", harness.baseline.run_svd, collected, max_levels)
        harness.compare(f"The job at {width:,} positions", harness.time_command("vectorize", "s"), baseline)
        # Where levels tie at `max_levels`, Spark ML keeps different ones.
        harness.assert_counts_match_baseline(1e-4)
        if uses_pca:
            _assert_variance_ratios_match(harness, baseline.result)
        else:
            centred = project.read_component_column("explained_variance") * (CLAIMS.entity_count - 1)
            _assert_spectra_interlace(centred, baseline.result)


def measure_baskets(harness: Harness) -> None:
    """Measure the job on fewer entities than the claims have, with more events each and flatter level frequencies."""
    workload = Workload(4_000_000, 80_000, (2400, 1000, 480, 100, 14, 3), group_count=25, zipf_exponent=0.7)
    harness.declare_sets(workload, s={})
    harness.project.run_command("run", program="dbt")
    collected = harness.project.get_table_directory("s__collected")
    max_levels = dict.fromkeys(workload.columns)
    baseline = harness.time_baseline("Spark ML's PCA", harness.baseline.run_pca, collected, max_levels)
    harness.compare("The job at 4,000 positions, on baskets", harness.time_command("vectorize", "s"), baseline)
    harness.assert_counts_match_baseline()
    _assert_variance_ratios_match(harness, baseline.result)


def measure_counts(harness: Harness, workload: Workload = CLAIMS, title: str = "Raw events to count vectors") -> None:
    """Measure a run without PCA on `workload`, against the same recipe written by hand."""
    harness.declare_sets(workload, s={"pca": False})
    variants = {
        "the hand recipe with a cache": {"cache": True},
        "the same, storing its arrays too": {"cache": True, "write_arrays": True},
    }
    if workload is CLAIMS:
        variants["the hand recipe"] = {"cache": False}
    data_file = harness.get_data_file(workload)
    baselines = [
        harness.time_baseline(name, harness.baseline.run_count_recipe, data_file, workload.columns, **options)
        for name, options in variants.items()
    ]
    harness.compare(title, harness.time_command("run"), *baselines)
    harness.assert_counts_match_baseline()


def measure_attributes(harness: Harness) -> None:
    workload = Workload(1_000_000, 0, (10,) * 100)
    data_file = harness.get_data_file(workload)
    harness.project.declare_sets(data_file, {"s": {"attributes": workload.columns, "pca": False}})
    name = "StringIndexer, OneHotEncoder, VectorAssembler"
    baseline = harness.time_baseline(name, harness.baseline.run_one_hot, data_file, workload.columns)
    harness.compare("100 attributes on a million rows", harness.time_command("run"), baseline)
    harness.assert_counts_match_baseline()


def measure_pinned_model(harness: Harness) -> None:
    project = harness.project
    harness.declare_sets(CLAIMS, s={})
    project.run_command("run")
    version = int(project.query_numbers("select max(model_version) from s__features")[0])
    harness.declare_sets(CLAIMS, s={"model": version})
    project.run_command("run", "--select", "s__settings", program="dbt")
    collected = project.get_table_directory("s__collected")
    model = project.get_table_directory(f"s__model_{version}")
    baseline = harness.time_baseline("its Spark ML pipeline", harness.baseline.apply_pipeline, collected, model)
    harness.compare("A saved model", harness.time_command("vectorize", "s"), baseline)
    harness.assert_counts_match_baseline()


def _assert_variance_ratios_match(harness: Harness, expected: np.ndarray) -> None:
    actual = harness.project.read_component_column("explained_variance_ratio")
    assert_close("shares of variance", actual, expected, 1e-3)


def _assert_spectra_interlace(centred: np.ndarray, uncentred: np.ndarray) -> None:
    """Centring is a rank-one update, so each centred eigenvalue lies between two consecutive uncentred ones."""
    assert np.all(centred <= uncentred * (1 + 1e-6))
    assert np.all(centred[:-1] >= uncentred[1:] * (1 - 1e-6))
    print("  the centred spectrum interlaces the uncentred one")
