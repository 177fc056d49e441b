"""Converts JSON Lines, or a JSON array of records, to Parquet."""

import json
import re
from pathlib import Path

from tallyvec.errors import TallyvecError
from tallyvec.files.database import Database, build_scan, get_spark_type, quote_identifier, quote_literal
from tallyvec.files.dialect import MAX_ROW_BYTES
from tallyvec.files.numbers import find_lossless_type
from tallyvec.files.text import TextFile


def convert_json(database: Database, text: TextFile, decimal_separator: str, path: Path) -> None:
    """Write the records in `text` to `path`. A number in a column of strings gets `decimal_separator`."""
    json_path = database.scratch_directory / "records.json"
    with json_path.open("w", encoding="utf-8") as stream:
        stream.writelines(text.read_chunks())
    if text.file.extension not in (".jsonl", ".ndjson") and _is_wrapped_table(json_path):
        raise TallyvecError(
            f"{text.file.name} is a single JSON object with a table nested in it. Save it as an array of records or "
            "as JSON Lines; in pandas, pass orient='records'. If it is one record, name the file *.jsonl."
        )

    def scan_json(**options: object) -> str:
        return build_scan(json_path, "read_json", records=True, maximum_object_size=MAX_ROW_BYTES, **options)

    inference = scan_json(sample_size=-1, map_inference_threshold=-1, field_appearance_threshold=0)
    types = database.get_types(f"from {inference}")
    # With its inferred types, DuckDB would reformat strings that look like dates, and round long integers.
    read_types = []
    columns = []
    for name, dtype in types.items():
        column = value = quote_identifier(name)
        read_type = get_spark_type(dtype, keep_temporal=False)
        if match := re.fullmatch(r"(?:DOUBLE|JSON|U?HUGEINT)((\[\])*)", str(dtype)):
            read_type = f"json{match[1]}"
            value = _build_text(column, decimal_separator if str(dtype) == "JSON" else ".", match[1].count("["))
        read_types.append(f"{column}: {quote_literal(read_type)}")
        columns.append(f"{value} as {column}")
    text_path = database.scratch_directory / "records.parquet"
    records = scan_json(columns="{" + ", ".join(read_types) + "}")
    database.write_parquet(f"select {', '.join(columns)} from {records}", text_path)

    scan = build_scan(text_path)
    casts = []
    for name, dtype in types.items():
        column = quote_identifier(name)
        # DuckDB appends _1 to the second of two keys that differ only in case, and then finds no value for it.
        key = re.sub(r"_\d+$", "", name)
        is_renamed = key != name and any(key.lower() == other.lower() and key != other for other in types)
        if is_renamed and not database.fetch_value(f"select count({column}) from {scan}"):
            raise TallyvecError(f"{text.file.name} spells the key `{key}` in two cases. Use one in all records.")
        if dtype.id in ("double", "hugeint", "uhugeint"):
            casts.append(f"{column}::{find_lossless_type(database, f'select {column} from {scan}')} as {column}")
    if casts:
        database.write_parquet(f"select * replace ({', '.join(casts)}) from {scan}", path)
    else:
        text_path.replace(path)


def _is_wrapped_table(path: Path) -> bool:
    """Return whether the file at `path` is one object such as `{"data": [...]}`, or pandas' `{column: {row: ...}}`."""
    with path.open(encoding="utf-8") as stream:
        lines = filter(str.strip, stream)
        first_line = next(lines).strip()
        is_json_lines = first_line.endswith("}") and next(lines, "").lstrip().startswith("{")
    if is_json_lines or not first_line.startswith("{"):
        return False
    try:
        values = json.loads(path.read_text(encoding="utf-8")).values()
    except json.JSONDecodeError:
        return False
    has_rows = any(isinstance(value, list) and value and isinstance(value[0], dict | list) for value in values)
    return has_rows or all(isinstance(value, dict | list) for value in values)


def _build_text(value: str, decimal_separator: str, list_depth: int) -> str:
    """Return SQL for the JSON `value` as text, inside `list_depth` lists. 3 and 3.0 are both `3`, and NaN is null."""
    if list_depth:
        item = f"item{list_depth}"
        return f"[{_build_text(item, decimal_separator, list_depth - 1)} for {item} in {value}]"
    number = rf"replace(regexp_replace({value}::varchar, '^(-?\d+)\.0$', '\1'), '.', '{decimal_separator}')"
    return f"if(starts_with({value}::varchar, '\"'), {value} ->> '$', nullif(nullif({number}, 'NaN'), 'null'))"
