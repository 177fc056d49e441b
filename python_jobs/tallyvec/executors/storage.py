"""Reads and writes tables through the executors.

If a table's directory is on their own disk, Arrow moves levels and vectors several times faster than Spark does.
Otherwise rows go through Spark's table API, since a governed catalog denies direct access to a table's directory.
"""

from collections.abc import Iterable, Iterator
from functools import partial

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from tallyvec.executors import parquet
from tallyvec.executors.tasks import (
    MAX_MESSAGE_BYTES,
    Batches,
    Task,
    create_single_partition,
    map_partitions,
    run_on_partitions,
    select_numbered_columns,
)
from tallyvec.internals.hive import get_local_directory
from tallyvec.internals.pyspark import to_parquet_schema
from tallyvec.warehouse.sql import quote_identifier
from tallyvec.warehouse.store import StoredTable

IPC_BATCH_ROWS = 10_000


def scan_table(
    rows: DataFrame, table_name: str, columns: Iterable[Column], level_columns: list[str]
) -> tuple[DataFrame, Task]:
    """Return an input for `map_partitions`, and a task that turns it into batches of `columns` and `level_columns`.

    `rows` is the table `table_name`, or a filter of it. `level_columns` names the columns that hold strings, which
    the task reads from the table's files if it can.
    """
    directory = get_local_directory(rows.sparkSession, table_name) if level_columns else None
    if directory:
        row_location = [F.col("_metadata.file_name"), F.col("_metadata.row_index")]
        task = partial(parquet.attach_stored_columns, directory, level_columns)
        return select_numbered_columns(rows, [*columns, *row_location]), task
    levels = [F.col(quote_identifier(name)) for name in level_columns]
    return select_numbered_columns(rows, [*columns, *levels]), iter


def write_rows(frame: DataFrame, task: Task, table: StoredTable) -> None:
    """Fill the empty `table` with the result of `task` for each partition of `frame`."""
    if table.directory:
        schema = to_parquet_schema(table.schema)
        run_on_partitions(frame, partial(parquet.write_partition, task, schema, table.directory))
    else:
        map_partitions(frame, task, table.schema).write.insertInto(table.name)


def write_table(spark: SparkSession, rows: pa.Table, table: StoredTable) -> None:
    """Fill the empty `table` with `rows` from this process."""
    if table.directory:
        write_rows(create_single_partition(spark), lambda _: rows.to_batches(parquet.WRITE_BATCH_ROWS), table)
    else:
        append_rows(spark, rows, table)


def append_rows(spark: SparkSession, rows: pa.Table, table: StoredTable) -> None:
    """Append `rows` from this process to `table`, through Spark's table API.

    The rows are embedded in tasks, since `createDataFrame` needs a client and a server of the same release.
    """
    for chunk in _split_table(rows.cast(to_parquet_schema(table.schema))):
        task = partial(_read_ipc_stream, _to_ipc_stream(chunk))
        create_single_partition(spark).mapInArrow(task, table.schema).write.insertInto(table.name)


def _split_table(rows: pa.Table) -> Iterator[pa.Table]:
    """Halve `rows` recursively, until each part has at most MAX_MESSAGE_BYTES or a single row."""
    if rows.nbytes <= MAX_MESSAGE_BYTES or len(rows) == 1:
        yield rows
    else:
        yield from _split_table(rows.slice(0, len(rows) // 2))
        yield from _split_table(rows.slice(len(rows) // 2))


def _to_ipc_stream(rows: pa.Table) -> pa.Buffer:
    stream = pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, rows.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
        writer.write_table(rows, IPC_BATCH_ROWS)
    return stream.getvalue()


def _read_ipc_stream(stream: pa.Buffer, _: Batches) -> Iterator[pa.RecordBatch]:
    yield from pa.ipc.open_stream(stream)
