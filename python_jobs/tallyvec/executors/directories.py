"""Writes files that belong to no table, such as those of a Spark ML pipeline, through the executors."""

import os
import shutil
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql.types import StructType

from tallyvec.executors import parquet
from tallyvec.executors.tasks import create_single_partition, map_partitions, run_on_executor
from tallyvec.internals.hive import get_local_path
from tallyvec.internals.pyspark import to_parquet_schema

DirectoryContents = dict[str, tuple[pa.Table, StructType] | str]
"""The content of each subdirectory: a table with its Spark schema, or one line of text."""


def write_local_files(directory: str, contents: DirectoryContents) -> None:
    """Write `contents` into `directory` from this process."""
    parquet.write_files(directory, _cast_tables(contents))


def write_files(spark: SparkSession, uri: str, contents: DirectoryContents) -> None:
    """Write `contents` into the directory `uri`, which the executors of `spark` can reach."""
    files = _cast_tables(contents)
    local_path = get_local_path(uri)
    if local_path:
        run_on_executor(spark, partial(parquet.write_files, local_path, files))
        return

    def write_through_spark(name: str) -> None:
        content = contents[name]
        partition = create_single_partition(spark)
        if isinstance(content, str):
            line = pa.record_batch({"line": [content]})
            map_partitions(partition, lambda _: [line], "line string").write.text(f"{uri}/{name}")
        else:
            _, schema = content
            table: pa.Table = files[name]
            batches = table.to_batches()
            map_partitions(partition, lambda _: batches, schema).write.parquet(f"{uri}/{name}")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_through_spark, contents))


@contextmanager
def create_scratch_directory(spark: SparkSession) -> Iterator[str]:
    """Yield the URI of a new directory that the executors of `spark` can reach, and delete its files afterwards.

    On a remote file system the empty directory remains, since Spark has no call that deletes one.
    """
    # PySpark uses this variable for the same purpose.
    base_uri = os.environ.get("SPARKML_TEMP_DFS_PATH") or spark.conf.get("spark.sql.warehouse.dir")
    uri = f"{base_uri}/_tallyvec_scratch/{uuid.uuid4().hex}"
    local_path = get_local_path(uri)
    try:
        yield uri
    finally:
        if local_path:
            run_on_executor(spark, partial(shutil.rmtree, local_path, ignore_errors=True))
        else:
            spark.sql("select '' where false").write.mode("overwrite").text(uri)


def _cast_tables(contents: DirectoryContents) -> dict[str, pa.Table | str]:
    """Return `contents` with each table cast to its Spark schema."""
    files: dict[str, pa.Table | str] = {}
    for name, content in contents.items():
        if isinstance(content, str):
            files[name] = content
        else:
            table, schema = content
            files[name] = table.cast(to_parquet_schema(schema))
    return files
