"""The cases that show how tallyvec's time depends on the options, and on the size and the shape of the data."""

import os
from functools import partial
from typing import Any
from unittest.mock import patch

import pandas as pd

from cases_in_memory import measure_solver
from cases_spark_ml import measure_counts
from harness import Harness, compute_feature_sums, skip_setup, sum_column
from measure import Benchmark, assert_close
from project import get_source_reference
from workloads import CLAIMS, SMALL, Workload


def measure_small_project(harness: Harness) -> None:
    """Measure the fixed costs, on 1,000 rows."""
    project = harness.project
    data_file = harness.get_data_file(SMALL)
    for all_tables, model_count in [(False, 3), (True, 11)]:
        project.declare_sets(data_file, {"s": SMALL.default_config}, all_tables)
        for index in range(model_count):
            (project.root / f"models/empty_{index}.sql").write_text(
                "{{ config(materialized='table', tags='empty') }} select 1 as n limit 0"
            )
        build_empty_models = partial(project.run_command, "build", "--select", "tag:empty", program="dbt")
        harness.compare(
            f"1,000 rows, {model_count} models",
            Benchmark("dbt build of as many empty models", build_empty_models, project.get_jvm_pid),
            harness.time_command("run"),
        )
    harness.compare(
        "1,000 rows, 11 models",
        harness.time_command("run", name="with changed rows", setup=data_file.touch),
        harness.time_command("run", name="with nothing changed", setup=skip_setup),
    )
    harness.compare(
        "Each command on 1,000 rows",
        harness.time_command("--help"),
        harness.time_command("sql", "select 1"),
        harness.time_command("vectorize", "s"),
        harness.time_command("models", "s"),
        harness.time_command("report", "s"),
        harness.time_command("export", "s", "out"),
    )
    _measure_cold_starts(harness)
    project.run_command("engine", "start")
    harness.warm_up()


def measure_remote_warehouse(harness: Harness) -> None:
    """Measure the job on tables that have no `file:` path, as on a cluster, so Spark reads and writes each row."""
    project = harness.project
    remote_store = harness.directory / "remote_store"
    project.run_command("sql", f"create schema remote__tallyvec location 'viewfs://store/root{remote_store}'")

    def build_tables(schema: str) -> None:
        os.environ["TALLYVEC_SCHEMA"] = schema
        harness.declare_sets(CLAIMS, s={})
        project.run_command("run", program="dbt")

    harness.compare(
        "The job on the claims",
        harness.time_command("vectorize", "s", name="on the local disk", setup=partial(build_tables, "disk")),
        harness.time_command(
            "vectorize", "s", name="through another file system", setup=partial(build_tables, "remote")
        ),
    )
    del os.environ["TALLYVEC_SCHEMA"]
    local_vectors = max(project.warehouse.glob("disk__tallyvec.db/s__vectors__*"))
    remote_vectors = max(remote_store.glob("s__vectors__*"))
    assert_close("counts", compute_feature_sums(remote_vectors), compute_feature_sums(local_vectors), 0)


def measure_windows(harness: Harness) -> None:
    time_options: dict[str, Any] = {"time": "day", "as_of": "2026-01-01"}
    harness.declare_sets(
        CLAIMS, one=time_options | {"windows": ["all"]}, three=time_options | {"windows": ["30d", "365d", "all"]}
    )
    harness.compare("Windows", *(harness.time_command("run", name, name=name) for name in ("one", "three")))


def measure_inputs(harness: Harness) -> None:
    project = harness.project
    visits = Workload(2_000_000, CLAIMS.entity_count, (2000, 100, 10))
    people = Workload(CLAIMS.entity_count, 0, (50, 5, 2))
    claims_file, visits_file, people_file = map(harness.get_data_file, [CLAIMS, visits, people])
    inputs: dict[str, dict[str, Any]] = {
        "claims": {"from": get_source_reference(claims_file), "categorical": CLAIMS.columns, "sum": ["paid"]},
        "visits": {"from": get_source_reference(visits_file), "categorical": visits.columns},
        "people": {"from": get_source_reference(people_file), "attributes": people.columns, "numeric": ["paid"]},
    }
    combined: dict[str, Any] = {"from": None, "inputs": inputs}
    sets = inputs | {"combined": combined, "members": combined | {"population": "people"}}
    project.declare_sets(claims_file, sets, all_tables=True, other_files=[visits_file, people_file])
    harness.compare(
        "Three inputs, with all of their tables",
        harness.time_command("run", "combined", name="one set"),
        harness.time_command("run", "members", name="one set with a population"),
        harness.time_command("run", *inputs, name="three sets"),
    )
    expected = sum(project.query_numbers(f"select sum(events) from {name}__levels")[0] for name in inputs)
    assert_close("events", project.query_numbers("select sum(events) from combined__levels"), expected, 0)


def measure_spine(harness: Harness) -> None:
    cutoffs = pd.date_range("2025-01-01", periods=4, freq="QS").date
    sets = {}
    spine_files = []
    for name, id_step in {"everyone": 1, "sample": 100}.items():
        spine = pd.MultiIndex.from_product([range(0, CLAIMS.entity_count, id_step), cutoffs], names=["id", "cutoff"])
        spine_file = harness.directory / f"{name}.parquet"
        spine.to_frame().to_parquet(spine_file, index=False)
        spine_files.append(spine_file)
        sets[name] = {"categorical": CLAIMS.columns, "time": "day", "spine": {"from": get_source_reference(spine_file)}}
    harness.project.declare_sets(harness.get_data_file(CLAIMS), sets, other_files=spine_files)
    harness.compare(
        "A spine with four cutoffs",
        harness.time_command("run", "everyone", name="for every entity"),
        harness.time_command("run", "sample", name="for 1% of them"),
    )


def measure_values(harness: Harness) -> None:
    """Measure the cost of a `value` per level, and of `names` with numeric features and a numeric label."""
    data_file = harness.get_data_file(CLAIMS)
    names_file = harness.get_data_file(SMALL)
    names_source = get_source_reference(names_file)
    named_options = {
        "categorical": {
            name: {"names": {"from": names_source, "level": name, "name": "day"}} for name in CLAIMS.columns
        },
        "time": "day",
        "recency": True,
        "mean": ["paid"],
        "numeric": ["days_since_last", "mean_paid"],
        "label_type": "numeric",
    }
    sets = {
        "counted": CLAIMS.default_config,
        "valued": CLAIMS.default_config | {"categorical": {name: {"value": "paid"} for name in CLAIMS.columns}},
        "named": CLAIMS.default_config | named_options,
    }
    harness.project.declare_sets(data_file, sets, all_tables=True, other_files=[names_file])
    benchmarks = [harness.time_command("run", name, name=name) for name in sets]
    harness.compare("Five columns, with all of their tables", *benchmarks)
    actual = compute_feature_sums(harness.project.get_table_directory("valued__vectors"))[0]
    assert_close("sums", actual, sum_column(data_file, "paid") * len(CLAIMS.columns), 1e-9)


def measure_shapes(harness: Harness) -> None:
    narrow_columns = Workload(1_000_000, 50_000, (20,) * 40)
    measure_counts(harness, narrow_columns, "40 narrow columns, to count vectors")
    small_entities = Workload(6_000_000, 2_000_000, CLAIMS.level_counts)
    measure_counts(harness, small_entities, "2 million entities with 3 events each, to count vectors")
    flat_spectrum = Workload(1_000_000, 50_000, (5000,) * 3, group_count=1, zipf_exponent=0)
    measure_solver(harness, flat_spectrum, "The solver on a flat spectrum")


def measure_scale(harness: Harness) -> None:
    tenfold = Workload(10 * CLAIMS.event_count, 10 * CLAIMS.entity_count, CLAIMS.level_counts)
    harness.compare(
        "Scale",
        _time_full_run(harness, "the claims", CLAIMS),
        _time_full_run(harness, "the same with blocks on the executors", CLAIMS, pca={"driver_memory_mb": 0}),
        _time_full_run(harness, "ten times the events and entities", tenfold),
    )


def measure_limits(harness: Harness) -> None:
    """Measure a very wide set and a very skewed one. It must be the last case, since it changes the engine's heap."""
    project = harness.project
    wide = Workload(CLAIMS.event_count, CLAIMS.entity_count, (1_040_000, 50, 8), group_count=20, zipf_exponent=0.3)
    harness.compare("Width", _time_full_run(harness, "a million positions", wide))
    print(f"  it had {project.query_numbers('select count(*) from s__features')[0]:,.0f} positions")

    os.environ["TALLYVEC_MEMORY"] = "6g"
    project.run_command("engine", "stop")
    project.run_command("engine", "start")
    skewed = Workload(8_000_000, 1_000_000, CLAIMS.level_counts, hot_key_event_count=5_000_000)
    harness.compare("Skew, in a 6 GB heap", _time_full_run(harness, "one entity of 5 million events", skewed))


def _measure_cold_starts(harness: Harness) -> None:
    run_project = partial(harness.project.run_command, "run")

    def stop_engine_and_touch_data() -> None:
        harness.project.run_command("engine", "stop")
        harness.get_data_file(SMALL).touch()

    def measure_run(mode: str) -> None:
        benchmark = Benchmark("tallyvec run", run_project, setup=stop_engine_and_touch_data)
        harness.compare(f"1,000 rows, from a stopped engine, {mode}", benchmark)

    measure_run("in a script")
    with patch.dict(os.environ, TALLYVEC_IDLE_MINUTES="15"):
        # The first run in a changed environment parses the project, so it is not timed.
        stop_engine_and_touch_data()
        run_project()
        measure_run("as in a terminal")


def _time_full_run(harness: Harness, name: str, workload: Workload, **config: Any) -> Benchmark:
    def declare_set() -> None:
        harness.declare_sets(workload, s=config)
        harness.project.clear_build_cache()

    return harness.time_command("run", name=name, setup=declare_set)
