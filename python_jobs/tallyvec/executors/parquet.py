"""Reads and writes a table's Parquet files with Arrow, on executors that have its directory on their own disk."""

import uuid
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import TaskContext

from tallyvec.executors.tasks import Batches, Task

BATCH_VALUES = 4_000_000
"""The approximate number of values in a batch that is read."""
WRITE_BATCH_ROWS = 50_000


def attach_stored_columns(directory: str, names: list[str], batches: Batches) -> Batches:
    """Replace the last two columns of `batches` by the columns `names` of the files in `directory`.

    Those two columns are the name of a row's file and its index in that file. The order of the rows can change.
    """
    for file_name, rows in _group_by_file(batches):
        row_indices = rows.columns[-1].to_numpy()
        for batch_start, stored in _read_batches(Path(directory, file_name), names, row_indices):
            start, end = np.searchsorted(row_indices, [batch_start, batch_start + len(stored)])
            if start == end:
                continue
            if end - start < len(stored):
                stored = stored.take(row_indices[start:end] - batch_start)
            columns = [column[start:end].combine_chunks() for column in rows.columns[:-1]]
            columns += [stored[name] for name in names]
            yield pa.record_batch(columns, [str(index) for index in range(len(columns))])


def _group_by_file(batches: Batches) -> Iterator[tuple[str, pa.Table]]:
    """Yield each file name in `batches` with its rows, which lose that column and are sorted by their row index."""
    batches_by_file: dict[str, list[pa.RecordBatch]] = {}
    for batch in batches:
        file_names = batch.columns[-2].dictionary_encode()
        other_columns = batch.remove_column(batch.num_columns - 2)
        for code, file_name in enumerate(file_names.dictionary.to_pylist()):
            is_in_file = file_names.indices.to_numpy() == code
            batches_by_file.setdefault(file_name, []).append(other_columns.filter(is_in_file))
    for file_name, file_batches in batches_by_file.items():
        rows = pa.Table.from_batches(file_batches)
        yield file_name, rows.sort_by(rows.column_names[-1])


def _read_batches(path: Path, names: list[str], row_indices: np.ndarray) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Read the columns `names` of the row groups of `path` that hold any of `row_indices`.

    Yields each batch after the index of its first row.
    """
    metadata = pq.read_metadata(path)
    start = 0
    # With dictionary-encoded columns, an encoder looks up each distinct string once.
    with pq.ParquetFile(path, metadata=metadata, read_dictionary=range(metadata.num_columns)) as file:
        for group_index in range(metadata.num_row_groups):
            group = metadata.row_group(group_index)
            group_end = start + group.num_rows
            if np.any((start <= row_indices) & (row_indices < group_end)):
                value_count = sum(group.column(index).num_values for index in range(group.num_columns))
                batch_size = max(group.num_rows * BATCH_VALUES // value_count, 1)
                for batch in file.iter_batches(batch_size, [group_index], names, use_threads=False):
                    yield start, batch
                    start += len(batch)
            start = group_end


def write_partition(task: Task, schema: pa.Schema, directory: str, batches: Batches) -> None:
    """Write `task(batches)` with `schema` as the current partition's file in `directory`. A retry replaces the file."""
    context = TaskContext.get()
    assert context is not None, "write_partition runs only in a Spark task"
    _write_batches(task(batches), schema, Path(directory, f"part-{context.partitionId():05}.parquet"))


def write_files(directory: str, files: dict[str, pa.Table | str]) -> None:
    """Write each table or line of text in `files` as the only file of the subdirectory of `directory` that it names."""
    for name, content in files.items():
        subdirectory = Path(directory, name)
        subdirectory.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            (subdirectory / "part-00000.txt").write_text(content + "\n", encoding="utf-8")
        else:
            _write_batches(content.to_batches(WRITE_BATCH_ROWS), content.schema, subdirectory / "part-00000.parquet")


def _write_batches(batches: Batches, schema: pa.Schema, path: Path) -> None:
    """Write `batches` to the Parquet file `path` atomically."""
    # Spark skips files whose names start with a dot.
    temporary_path = path.with_name(f".{uuid.uuid4().hex}")
    # On the numbers inside vectors, dictionaries and statistics only cost time.
    scalar_columns = [field.name for field in schema if not pa.types.is_nested(field.type)]
    with pq.ParquetWriter(
        temporary_path, schema, use_dictionary=scalar_columns, write_statistics=scalar_columns, store_schema=True
    ) as writer:
        for batch in batches:
            writer.write_batch(batch.cast(schema))
    temporary_path.replace(path)
