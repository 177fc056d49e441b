"""The in-memory DuckDB database that converts the files, and helpers that build its SQL."""

import glob
import os
from pathlib import Path
from typing import Any

import duckdb
from duckdb.sqltypes import DuckDBPyType

STREAMING_MEMORY_LIMIT = "1200MB"
ROW_GROUP_SIZE = 122_880
TEMPORAL_TYPES = {"date", "timestamp", "timestamp with time zone"}
NESTED_TYPES = {"list", "array", "struct", "map"}
_SPARK_TYPES = {"boolean", "tinyint", "smallint", "integer", "bigint", "float", "double", "decimal", "blob"}
_SPARK_SUBSTITUTES = {
    **dict.fromkeys(["timestamp_ns", "timestamp_ms", "timestamp_s"], "timestamp"),
    **dict.fromkeys(["ubigint", "hugeint", "uhugeint"], "decimal(38,0)"),
    **dict.fromkeys(["utinyint", "usmallint", "uinteger"], "bigint"),
}


class Database:
    """A DuckDB connection that keeps its temporary files in `scratch_directory`."""

    def __init__(self, scratch_directory: Path) -> None:
        self.scratch_directory = scratch_directory
        # Each thread buffers one row group, so the thread count bounds the memory.
        threads = min(os.cpu_count() or 1, 8)
        self.connection = duckdb.connect(
            config={"temp_directory": str(scratch_directory), "autoinstall_known_extensions": False, "threads": threads}
        )
        self.fetch_rows("set enable_progress_bar = false; set timezone = 'UTC'")

    def fetch_rows(self, query: str) -> list[Any]:
        """Run `query` and return its rows as tuples."""
        return self.connection.execute(query).fetchall()

    def fetch_value(self, query: str) -> Any:
        """Run `query` and return the first value of its first row, or None if it has no rows."""
        return next((row[0] for row in self.fetch_rows(query)), None)

    def get_types(self, query: str) -> dict[str, DuckDBPyType]:
        """Return the column types of `query` by name, without running it."""
        relation = self.connection.sql(query)
        return dict(zip(relation.columns, relation.types, strict=True))

    def write_parquet(self, query: str, path: Path, group_size: int = ROW_GROUP_SIZE, is_stream: bool = False) -> int:
        """Write the rows of `query` to `path`, `group_size` to a row group, and return their count.

        `is_stream` caps the memory, since DuckDB otherwise lets its CSV buffers grow with the file.
        """
        if is_stream:
            self.fetch_rows(f"set memory_limit = '{STREAMING_MEMORY_LIMIT}'")
        try:
            options = f"format parquet, row_group_size {group_size}"
            return int(self.fetch_value(f"copy ({query}) to {quote_literal(str(path))} ({options})"))
        finally:
            self.fetch_rows("reset memory_limit")

    def close(self) -> None:
        self.connection.close()


def quote_identifier(name: str) -> str:
    """Return `name` as an SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def quote_literal(text: str) -> str:
    """Return `text` as an SQL string expression."""
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def build_scan(path: Path, function: str = "read_parquet", **options: object) -> str:
    """Return SQL that calls the table `function` with `options` on exactly `path`, even if it looks like a glob."""
    arguments = [f"{name} = {value}" for name, value in {"hive_partitioning": False, **options}.items()]
    return f"{function}({quote_literal(glob.escape(str(path)))}, {', '.join(arguments)})"


def get_spark_type(dtype: DuckDBPyType, keep_temporal: bool = True) -> str:
    """Return the type nearest to `dtype` that Spark reads. Without `keep_temporal`, dates and times become text."""
    if dtype.id in NESTED_TYPES:
        children = {
            name: get_spark_type(child, keep_temporal)
            for name, child in dtype.children
            if isinstance(child, DuckDBPyType)
        }
        if dtype.id == "struct":
            return f"struct({', '.join(f'{quote_identifier(name)} {child}' for name, child in children.items())})"
        arguments = ", ".join(children.values())
        return f"map({arguments})" if dtype.id == "map" else f"{arguments}[]"
    if dtype.id in _SPARK_TYPES or (keep_temporal and dtype.id in TEMPORAL_TYPES):
        return str(dtype)
    return _SPARK_SUBSTITUTES.get(dtype.id, "varchar")
