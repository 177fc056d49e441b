"""Runs the benchmarks: `make bench`, or `make bench CASES="job solver"`. ROUNDS overrides the number of rounds."""

import os
import socket
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import psutil

import cases_in_memory
import cases_scaling
import cases_spark_ml
from harness import Harness


class Case(NamedTuple):
    function: Callable[[Harness], None]
    round_count: int = 1


CASES = {
    "default": Case(cases_spark_ml.measure_default_project, 3),
    "solver": Case(cases_in_memory.measure_solver, 3),
    "job": Case(cases_spark_ml.measure_job, 3),
    "counts": Case(cases_spark_ml.measure_counts, 3),
    "whole": Case(cases_in_memory.measure_claims_run, 3),
    "apply": Case(cases_spark_ml.measure_pinned_model, 3),
    "scoring": Case(cases_in_memory.measure_scoring, 3),
    "demo": Case(cases_in_memory.measure_demo_run, 3),
    "small": Case(cases_scaling.measure_small_project, 3),
    "baskets": Case(cases_spark_ml.measure_baskets),
    "warehouse": Case(cases_scaling.measure_remote_warehouse),
    "load": Case(cases_in_memory.measure_csv_load),
    "windows": Case(cases_scaling.measure_windows),
    "inputs": Case(cases_scaling.measure_inputs),
    "spine": Case(cases_scaling.measure_spine),
    "values": Case(cases_scaling.measure_values),
    "quality": Case(cases_in_memory.measure_quality),
    "attributes": Case(cases_spark_ml.measure_attributes),
    "shapes": Case(cases_scaling.measure_shapes),
    "scale": Case(cases_scaling.measure_scale),
    "limits": Case(cases_scaling.measure_limits),
}
"""The selected cases always run in this order."""


def main() -> None:
    selected_names = set(sys.argv[1:] or CASES)
    unknown_names = selected_names - CASES.keys()
    if unknown_names:
        sys.exit(f"There is no case {unknown_names.pop()}. The cases are: {' '.join(CASES)}")
    _configure_engine()
    memory_gib = psutil.virtual_memory().total / 2**30
    print(f"{os.cpu_count()} cores, {memory_gib:.0f} GiB, heap {os.environ['TALLYVEC_MEMORY']}")
    print("Columns: median, its ratio to the first row's, peak resident memory and the command's part, each run")
    with tempfile.TemporaryDirectory(prefix="tallyvec-bench-") as directory:
        harness = Harness(Path(directory))
        harness.project.run_command("engine", "start")
        try:
            harness.warm_up()
            for name, case in CASES.items():
                if name in selected_names:
                    harness.round_count = int(os.environ.get("ROUNDS", case.round_count))
                    case.function(harness)
        finally:
            harness.project.run_command("engine", "stop")


def _configure_engine() -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        os.environ["TALLYVEC_PORT"] = str(listener.getsockname()[1])
    # The case `warehouse` needs a file system whose scheme is not `file:`.
    os.environ["JAVA_TOOL_OPTIONS"] = "-Dspark.hadoop.fs.viewfs.mounttable.store.link./root=file:///"
    os.environ.setdefault("TALLYVEC_MEMORY", "4g")


if __name__ == "__main__":
    main()
