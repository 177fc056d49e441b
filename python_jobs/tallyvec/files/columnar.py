"""Converts Parquet, Feather and ORC files to Parquet with the types that Spark reads."""

from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import orc

from tallyvec.files.database import Database, build_scan, get_spark_type, quote_identifier
from tallyvec.files.listing import DataFile
from tallyvec.files.names import deduplicate_names
from tallyvec.model.column_types import FILE_DURATION_TYPE

_MAX_DECIMAL_PRECISION = 38
_NANOSECONDS_PER_UNIT = {"s": 10**9, "ms": 10**6, "us": 1000, "ns": 1}


def convert_columnar(database: Database, file: DataFile, file_format: str, path: Path) -> list[str]:
    """Write the rows of `file`, which is in `file_format`, to `path`. Return its own column names, with repeats."""
    with file.path.open("rb") as stream:
        # In a name such as `.parquet.gzip`, the last extension usually describes the compression inside the file.
        is_compressed = file.compression and not stream.read(6).startswith((b"PAR1", b"ARROW1", b"ORC"))
    with pa.BufferReader(file.open().read()) if is_compressed else pa.OSFile(str(file.path)) as stream:
        schema, batches = _open_batches(stream, file_format)
        names = deduplicate_names(schema.names)
        if file_format == "parquet" and not is_compressed and not any(map(_is_wide_decimal, schema.types)):
            scan = build_scan(file.path)
        else:
            scan = build_scan(_copy_batches(schema, batches, names, database.scratch_directory / "arrow.parquet"))

    columns = []
    source_types = database.get_types(f"from {scan}")
    for (source_name, dtype), name, arrow_type in zip(source_types.items(), names, schema.types, strict=True):
        value = quote_identifier(source_name)
        if pa.types.is_duration(arrow_type):
            # DuckDB reads a duration as an integer, without its unit.
            microseconds = f"{value}::hugeint * {_NANOSECONDS_PER_UNIT[arrow_type.unit]} // 1000"
            value = f"(({microseconds})::decimal(31, 0) * 0.000001)::{FILE_DURATION_TYPE}"
        elif str(dtype) in ("BLOB", "BLOB[]") and _is_utf8(
            database, scan, value if dtype.id == "blob" else f"unnest({value})"
        ):
            value = f"decode({value})" if dtype.id == "blob" else f"[decode(item) for item in {value}]"
        else:
            value = f"{value}::{get_spark_type(dtype)}"
        columns.append(f"{value} as {quote_identifier(name)}")
    database.write_parquet(f"select {', '.join(columns)} from {scan}", path)
    return list(schema.names)


def _open_batches(stream: Any, file_format: str) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    if file_format == "parquet":
        reader = pq.ParquetFile(stream)
        return reader.schema_arrow, reader.iter_batches()
    if file_format == "orc":
        reader = orc.ORCFile(stream)
        return reader.schema, map(reader.read_stripe, range(reader.nstripes))
    reader = pa.ipc.open_file(stream)
    return reader.schema, map(reader.get_batch, range(reader.num_record_batches))


def _copy_batches(schema: pa.Schema, batches: Iterator[pa.RecordBatch], names: list[str], path: Path) -> Path:
    """Write `batches` to `path` under `names`, with wide decimals as text, since DuckDB would round them."""
    text_types = [pa.list_(pa.string()) if dtype.num_fields else pa.string() for dtype in schema.types]
    types = [text if _is_wide_decimal(dtype) else dtype for dtype, text in zip(schema.types, text_types, strict=True)]
    with pq.ParquetWriter(path, pa.schema(zip(names, types, strict=True))) as writer:
        for batch in batches:
            columns = [_format_decimal(array.to_pylist()) if _is_wide_decimal(array.type) else array for array in batch]
            writer.write_batch(pa.record_batch(columns, schema=writer.schema))
    return path


def _is_wide_decimal(dtype: pa.DataType) -> bool:
    element_type = dtype.value_type if pa.types.is_list(dtype) or pa.types.is_large_list(dtype) else dtype
    return bool(pa.types.is_decimal(element_type) and element_type.precision > _MAX_DECIMAL_PRECISION)


def _format_decimal(value: Decimal | list[Any] | None) -> Any:
    """Return `value`, or each decimal in it, as text with no trailing zeros in the fraction."""
    if isinstance(value, Decimal):
        text = f"{value:f}"
        return text.rstrip("0").rstrip(".") if "." in text else text
    return None if value is None else list(map(_format_decimal, value))


def _is_utf8(database: Database, scan: str, value: str) -> bool:
    """Return whether every binary `value` in `scan` is text. Impala and old Hive write strings as plain binary."""
    is_binary = "item is not null and coalesce(contains(try(decode(item)), chr(0)), true)"
    return not database.fetch_rows(f"from (select {value} as item from {scan}) where {is_binary} limit 1")
