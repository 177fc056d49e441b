"""Runs a task, a function from Arrow batches to Arrow batches, once for each partition of a DataFrame."""

import pickle
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark import SparkFiles
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql.types import StructType

from tallyvec.internals.pyspark import dump_by_value
from tallyvec.warehouse.store import get_state_directory

Batches = Iterable[pa.RecordBatch]
Task = Callable[[Batches], Batches]
MAX_INLINE_BYTES = 1_000_000
"""Under Spark Connect, a larger pickled task is sent as a file and not in the plan."""
MAX_MESSAGE_BYTES = 32_000_000
"""The most data that is sent in one message. Spark Connect rejects a message of over 128 MB."""
PICKLED_ROW_SCHEMA = "key long, pickled binary"
"""The schema of rows that each hold a Python object, which Spark caches and shuffles as bytes."""
_NO_ROWS_SCHEMA = "none int"


def map_partitions(frame: DataFrame, task: Task, schema: StructType | str) -> DataFrame:
    """Return `frame.mapInArrow(task, schema)`, for a `task` of any size."""
    task, _ = _prepare_task(frame.sparkSession, task)
    return _map_in_arrow(frame, task, schema)


@contextmanager
def map_partitions_once(frame: DataFrame, task: Task, schema: StructType | str) -> Iterator[DataFrame]:
    """Yield `map_partitions(frame, task, schema)`, which must be consumed within the context.

    The task's file is then deleted, so that the files of repeated passes do not accumulate.
    """
    task, task_path = _prepare_task(frame.sparkSession, task)
    yield _map_in_arrow(frame, task, schema)
    if task_path:
        task_path.unlink()


def run_on_partitions(frame: DataFrame, action: Callable[[Batches], object]) -> None:
    """Call `action` with the batches of each partition of `frame`, on the executors."""

    def task(batches: Batches) -> Batches:
        action(batches)
        yield from ()

    with map_partitions_once(frame, task, _NO_ROWS_SCHEMA) as result:
        result.collect()


def run_on_executor(spark: SparkSession, action: Callable[[], object]) -> None:
    """Call `action` on one executor of `spark`."""
    run_on_partitions(create_single_partition(spark), lambda _: action())


def _map_in_arrow(frame: DataFrame, task: Task, schema: StructType | str) -> DataFrame:
    return frame.mapInArrow(lambda batches: iter(task(batches)), schema)


def _prepare_task(spark: SparkSession, task: Task) -> tuple[Task, Path | None]:
    """Return an equivalent of `task` that fits in a plan, and the local file that it reads, if there is one.

    Spark Connect has no broadcast variables and limits the size of a plan, so a large task is sent as a file.
    """
    if isinstance(spark, SparkSession):
        # A Connect session is no instance of this class. A classic session broadcasts a large task by itself.
        return task, None
    path = Path(_get_task_directory(spark).name, f"{uuid.uuid4().hex}.task")
    with path.open("wb") as file:
        dump_by_value(task, file)
    if path.stat().st_size <= MAX_INLINE_BYTES:
        path.unlink()
        return task, None
    if get_state_directory(spark):
        # The embedded engine shares this process's disk.
        return partial(_run_task_file, str(path)), path
    spark.addArtifact(str(path), file=True)
    path.unlink()
    return partial(_run_task_file, path.name), None


def _run_task_file(name: str, batches: Batches) -> Batches:
    """Run the pickled task in the file `name`, which is an artifact of the session or an absolute path."""
    with Path(SparkFiles.get(name)).open("rb") as file:
        task: Task = pickle.load(file)
    return task(batches)


@cache
def _get_task_directory(spark: SparkSession) -> tempfile.TemporaryDirectory[str]:
    """Return the directory for the task files of `spark`. The embedded engine can read it, and clears it on start."""
    state_directory = get_state_directory(spark)
    return tempfile.TemporaryDirectory(prefix="tallyvec-", dir=state_directory / "tmp" if state_directory else None)


def create_single_partition(spark: SparkSession) -> DataFrame:
    """Return a DataFrame of `spark` with one partition, as the input of a task that must run once."""
    return spark.range(1, numPartitions=1)


def select_numbered_columns(frame: DataFrame, columns: Iterable[Column]) -> DataFrame:
    """Select `columns` of `frame` as c0, c1 and so on, since `mapInArrow` cannot address a name with a dot."""
    return frame.select(*(column.alias(f"c{index}") for index, column in enumerate(columns)))


def pickle_to_batch(key: int, value: object) -> pa.RecordBatch:
    """Return one row of PICKLED_ROW_SCHEMA that holds `key` and `value`."""
    return pa.record_batch({"key": [key], "pickled": [pickle.dumps(value, protocol=5)]})


def unpickle_batches(batches: Batches) -> Iterator[tuple[int, Any]]:
    """Yield the key and the value of each row of `batches`, which have PICKLED_ROW_SCHEMA."""
    for batch in batches:
        for key, value in zip(batch["key"], batch["pickled"], strict=True):
            yield key.as_py(), pickle.loads(value.as_buffer())


def start_python_workers(spark: SparkSession) -> None:
    """Start the Python workers of the executors of `spark`, so that the first real task does not wait for them."""
    run_on_partitions(spark.range(1), lambda _: None)
