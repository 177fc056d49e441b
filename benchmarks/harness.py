"""What the benchmark cases share: a project with a running engine, the Spark ML baseline, and the data files."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
import pyarrow.dataset as ds

from measure import Benchmark, assert_close, compare_benchmarks
from project import BenchmarkProject
from spark_ml_baseline import SparkMlBaseline
from workloads import WARM_UP, Workload


class Harness:
    """Keeps all files in `directory`. A case that has one feature set names it `s`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.project = BenchmarkProject(directory / "project")
        self.round_count = 1

    @cached_property
    def baseline(self) -> SparkMlBaseline:
        """The Spark ML session, which is started and warmed up on first use."""
        baseline = SparkMlBaseline(self.directory)
        print(f"Spark ML's BLAS, LAPACK and ARPACK: {baseline.describe_native_libraries()}")
        baseline.run_count_recipe(self.get_data_file(WARM_UP), WARM_UP.columns, cache=True)
        baseline.run_pca(self.project.get_table_directory("warm__collected"), dict.fromkeys(WARM_UP.columns))
        return baseline

    def warm_up(self) -> None:
        """Run a whole project twice, so that the engine's JVM has compiled its hot code."""
        self.project.declare_sets(self.get_data_file(WARM_UP), {"warm": WARM_UP.default_config}, all_tables=True)
        for _ in range(2):
            self.project.run_command("run", "--full-refresh")

    def get_data_file(self, workload: Workload) -> Path:
        """Return the Parquet file of `workload`, which is generated on first use."""
        path = self.directory / f"w{abs(hash(workload))}.parquet"
        if not path.exists():
            workload.write_parquet(path)
        return path

    def declare_sets(self, workload: Workload, **sets: dict[str, Any]) -> None:
        """Declare `sets` on `workload`, with only the job's tables. Each defaults to all columns and a sum."""
        defaults = {"categorical": workload.columns, "sum": ["paid"], "stats": []}
        configs = {name: defaults | config for name, config in sets.items()}
        self.project.declare_sets(self.get_data_file(workload), configs)

    def time_command(self, *arguments: str, name: str = "", setup: Callable[[], object] | None = None) -> Benchmark:
        """Return a benchmark of the tallyvec command `arguments`. The default `setup` clears the build cache."""
        return Benchmark(
            name or f"tallyvec {arguments[0]}",
            partial(self.project.run_command, *arguments),
            self.project.get_jvm_pid,
            setup or self.project.clear_build_cache,
        )

    def time_baseline(self, name: str, method: Callable[..., Any], *arguments: Any, **options: Any) -> Benchmark:
        """Return a benchmark that calls `method` of `baseline` with `arguments` and `options`."""
        return Benchmark(name, partial(method, *arguments, **options), self.baseline.get_jvm_pid)

    def compare(self, title: str, *benchmarks: Benchmark) -> None:
        compare_benchmarks(self.round_count, title, *benchmarks)

    def assert_counts_match_baseline(self, tolerance: float = 0) -> None:
        """Compare the `features` of the set `s` with those that the baseline wrote last."""
        actual = compute_feature_sums(self.project.get_table_directory("s__vectors"))
        assert_close("counts", actual, compute_feature_sums(self.baseline.vectors_directory), tolerance)


def compute_feature_sums(table_directory: Path) -> np.ndarray:
    """Return the sum and the sum of squares of the column `features`, which no order of rows or levels changes."""
    sums = np.zeros(2)
    for batch in ds.dataset(table_directory).to_batches(columns={"values": pc.field("features", "values")}):
        values = batch["values"].flatten().to_numpy()
        sums += [values.sum(), values @ values]
    return sums


def sum_column(parquet_path: Path, column: str) -> float:
    return float(pc.sum(ds.dataset(parquet_path).to_table([column])[column]).as_py())


def skip_setup() -> None:
    """The `setup` of a command that may use the build cache."""
