"""Prints rows on stdout as a table, as CSV or as JSON, and formats the options of suggested commands."""

import csv
import json
import math
import re
import shlex
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

Row = Sequence[Any]

FETCH_BATCH_ROWS = 10_000
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_NESTED_THRIFT_TYPES = ("ARRAY_TYPE", "MAP_TYPE", "STRUCT_TYPE")


def write_result(cursor: Any, output_format: str) -> None:
    """Print the rows of the DB-API `cursor` in `output_format`, which is `table`, `csv` or `json`."""
    column_names = [column[0] for column in cursor.description or []]
    rows = _fetch_rows(cursor)
    # Thrift gives a statement with no result one column of this name.
    if column_names in ([], ["Result"]):
        fetched_rows: list[Row] = []
        # Spark 3.5 sends that column without a list of values, on which PyHive fails.
        with suppress(TypeError):
            fetched_rows = list(rows)
        if not fetched_rows:
            return
        rows = iter(fetched_rows)

    if output_format == "csv":
        write_csv(column_names, rows)
    elif output_format == "json":
        write_json(column_names, rows, [column[1] in _NESTED_THRIFT_TYPES for column in cursor.description])
    else:
        write_table(column_names, rows)


def write_table(column_names: Sequence[str], rows: Iterable[Row]) -> None:
    """Print `rows` under `column_names` as an aligned table. No value is truncated to fit the terminal."""
    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    columns = []
    for index, header in enumerate(map(_format_cell, column_names)):
        is_numeric = any(isinstance(row[index], int | float | Decimal) for row in rows)
        cells = [_format_cell(row[index]) for row in rows]
        column_width = max(map(cell_len, [header, *cells]))
        if is_numeric:
            cells = [cell.rjust(column_width) for cell in cells]
        table.add_column(Text(header), justify="right" if is_numeric else "left", width=column_width)
        columns.append(Segments([Segment(cell) for cell in cells], new_lines=True))
    # Rich lays out one row of multi-line cells several times faster than many rows.
    if rows:
        table.add_row(*columns)
    Console(width=1_000_000).print(table)


def write_csv(column_names: Sequence[str], rows: Iterable[Row]) -> None:
    """Print `column_names` and `rows` as CSV that is safe to open in a spreadsheet."""
    writer = csv.writer(sys.stdout)
    writer.writerow(map(escape_formula, column_names))
    writer.writerows(map(escape_formula, row) for row in rows)


def escape_formula(value: Any) -> Any:
    """Return `value`, after an apostrophe if it is text that a spreadsheet would evaluate as a formula."""
    is_formula = isinstance(value, str) and _FORMULA_START.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value


def write_json(column_names: Sequence[str], rows: Iterable[Row], nested_flags: Sequence[bool]) -> None:
    """Print `rows` as one JSON array of objects. `nested_flags` says which columns are arrays, maps or structs.

    The keys are `column_names`. A name that is repeated gets its one-based column index as a suffix.
    """
    keys = [
        json.dumps(f"{name}_{index + 1}" if name in column_names[:index] else name)
        for index, name in enumerate(column_names)
    ]
    print("[", end="")
    separator = ""
    for row in rows:
        members = ", ".join(
            f"{key}: {_format_json_value(value, is_nested)}"
            for key, value, is_nested in zip(keys, row, nested_flags, strict=True)
        )
        print(f"{separator}\n{{{members}}}", end="")
        separator = ","
    print("\n]")


def format_dbt_options(arguments: Namespace, project_dir: str | None) -> str:
    """Return the dbt options that a suggested command needs for `project_dir` and the target of `arguments`."""
    options = {"--project-dir": project_dir, "--profiles-dir": arguments.profiles_dir, "--target": arguments.target}
    return "".join(f" {option} {shlex.quote(value)}" for option, value in options.items() if value)


def _fetch_rows(cursor: Any) -> Iterator[Row]:
    cursor.arraysize = FETCH_BATCH_ROWS
    # The cursor of dbt's `method: session` has only `fetchall`.
    batches = iter(cursor.fetchmany, []) if hasattr(cursor, "fetchmany") else [cursor.fetchall()]
    return (row for batch in batches for row in batch)


def _format_cell(value: Any) -> str:
    """Return `value` as text, with its control characters escaped so that the terminal does not interpret them."""
    text = "NULL" if value is None else str(value)
    return _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)


def _format_json_value(value: Any, is_nested: bool) -> str:
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, float) and not math.isfinite(value):
        return "null"
    if is_nested and value is not None:
        # Thrift sends an array as text that is JSON, unless it holds dates or unescaped quotes.
        with suppress(ValueError):
            value = json.loads(value, strict=False, parse_constant=lambda _: None)
    return json.dumps(value, default=str, ensure_ascii=False)
