"""Converts each file of a source to one Parquet file, in that file's own columns and types."""

import json
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from tallyvec.errors import TallyvecError
from tallyvec.files.cache import ConversionCache
from tallyvec.files.columnar import convert_columnar
from tallyvec.files.database import Database, build_scan, quote_identifier, quote_literal
from tallyvec.files.delimited import DelimitedFile
from tallyvec.files.dialect import MalformedRowError
from tallyvec.files.json_records import convert_json
from tallyvec.files.listing import DataFile
from tallyvec.files.names import format_names
from tallyvec.files.spec import FileSpec
from tallyvec.files.text import TextFile
from tallyvec.files.workbook import export_sheet
from tallyvec.log import log

_SKIP_REASONS = {
    "empty": "are empty or a horizontal rule",
    "repeated_header": "repeat the header or the title",
    "totals": "are totals",
}


@dataclass
class ConversionReport:
    """What the conversion of one file found. It is cached as JSON."""

    header: list[str] = field(default_factory=list)
    """The file's own column names, with repeats."""
    detected_keys: dict[str, Any] = field(default_factory=dict)
    """Values for `FileSpec` keys, with None for a default."""
    skipped_counts: dict[str, int] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Part:
    """`file`, converted with `spec` and `expected_names` to the Parquet file at `path`."""

    file: DataFile
    spec: FileSpec
    expected_names: list[str]
    path: Path
    types: dict[str, DuckDBPyType]
    report: ConversionReport

    @property
    def format(self) -> str:
        return self.file.get_format(self.spec)

    @property
    def scan(self) -> str:
        """SQL that reads the rows."""
        return build_scan(self.path)

    @cached_property
    def names(self) -> dict[str, str]:
        """The column names, by their lowercase form."""
        return {name.lower(): name for name in self.types}

    @cached_property
    def duplicate_names(self) -> set[str]:
        """The lowercase names that the header has more than once."""
        return {name for name, count in Counter(map(str.lower, self.report.header)).items() if count > 1}

    def has_text(self, name: str) -> bool:
        """Return whether the file has a text column `name`."""
        return name.lower() in self.names and self.types[self.names[name.lower()]].id == "varchar"

    def build_value(self, name: str) -> str:
        """Return SQL for the column `name`: the file's column, or else its partition value, or else null."""
        if name.lower() in self.names:
            return quote_identifier(self.names[name.lower()])
        partition_value = {key.lower(): value for key, value in self.file.partitions.items()}.get(name.lower())
        return "null" if partition_value is None else quote_literal(partition_value)

    def locate_value(self, database: Database, name: str, value: str) -> str | None:
        """Return the file's name, with the line if it has lines, if its text column `name` holds `value`."""
        query = f"from {self.scan} where trim({self.build_value(name)}) = trim({quote_literal(value)}) limit 1"
        if not self.has_text(name) or not database.fetch_rows(query):
            return None
        if self.format not in ("csv", "xlsx"):
            return self.file.name
        text, spec = _open_text(database, self.file, self.spec, self.expected_names, ConversionReport())
        line = DelimitedFile(database, text, spec, self.expected_names).find_line(self.names[name.lower()], value)
        return f"{self.file.name}, line {line}" if line else self.file.name


def convert_files(
    database: Database, cache: ConversionCache, files: list[DataFile], spec: FileSpec, expected_names: Collection[str]
) -> list[Part]:
    """Return a part for each non-empty one of `files`. `expected_names` identify the header of the first."""
    try:
        parts = _convert_all(database, cache, files, spec, expected_names)
    except MalformedRowError as error:
        # The first \" can be on any line of any file, and it decides the escape character for all of them.
        if spec.escape or not error.may_need_escape:
            raise
        try:
            parts = _convert_all(database, cache, files, replace(spec, escape="\\"), expected_names)
        except MalformedRowError as second_error:
            raise max(error, second_error, key=lambda raised: raised.line_number) from None
    for part in parts:
        counts = {cause: part.report.skipped_counts.get(reason) for reason, cause in _SKIP_REASONS.items()}
        skip_notices = [f"skipped {count:,} rows that {cause}" for cause, count in counts.items() if count]
        for notice in [*part.report.notices, *skip_notices]:
            log.info(f"{part.file.name}: {notice}")
    return parts


def reject_values(database: Database, parts: list[Part], names: list[str], condition: str, cause: str) -> None:
    """Raise with `cause` for the first value in the text columns `names` that meets `condition`, SQL over `text`."""
    for name, part in [(name, part) for name in names for part in parts if part.has_text(name)]:
        distinct = f"select {part.build_value(name)} as text, min(file_row_number) as first from {part.scan} group by 1"
        query = f"with texts as materialized ({distinct}) select text from texts where {condition} order by first"
        value = database.fetch_value(f"{query} limit 1")
        if value is not None:
            location = part.locate_value(database, name, value)
            raise TallyvecError(f'{location}: the column `{name}` holds "{value[:80]}", {cause}')


def _convert_all(
    database: Database, cache: ConversionCache, files: list[DataFile], spec: FileSpec, expected_names: Collection[str]
) -> list[Part]:
    parts: list[Part] = []
    for file in files:
        names = sorted(parts[0].names if parts else expected_names)
        part = _get_part(database, cache, file, spec, names)
        if not part:
            log.info(f"{file.name} is empty")
        elif parts and part.names.keys().isdisjoint(names):
            line = f", line {(part.report.detected_keys['skip'] or 0) + 1}" if part.format in ("csv", "xlsx") else ""
            raise TallyvecError(
                f"{file.name}{line}: it has none of the columns of {parts[0].file.name}. Its own are: "
                f"{format_names(list(part.types))} Save it like the others, check the source's `skip`, or exclude it "
                "with a pattern such as data/*.csv."
            )
        else:
            parts.append(part)
    if not parts:
        raise TallyvecError(f"{spec.path} is empty. It needs a header row at least.")
    return parts


def _get_part(
    database: Database, cache: ConversionCache, file: DataFile, spec: FileSpec, expected_names: list[str]
) -> Part | None:
    inputs = (file.name, file.signature, spec, expected_names)
    path = cache.get_path(".parquet", *inputs)
    report_path = cache.get_path(".json", *inputs)
    if not (path.exists() and report_path.exists()):
        try:
            report = _convert_file(database, file, spec, expected_names, path)
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            # The library's message names a temporary file.
            cause = re.sub(r'^[\w ]+ Error: | in file "[^"]*"', "", str(error).partition("\n")[0]).rstrip(". ")
            raise TallyvecError(
                f"{file.name} cannot be read as {file.get_format(spec)}: {cause}. Fix the file, or export it again."
            ) from None
        if not report:
            return None
        report_path.write_text(json.dumps(asdict(report)))
    report = ConversionReport(**json.loads(report_path.read_text()))
    return Part(file, spec, expected_names, path, database.get_types(f"from {build_scan(path)}"), report)


def _convert_file(
    database: Database, file: DataFile, spec: FileSpec, expected_names: list[str], path: Path
) -> ConversionReport | None:
    """Write `file` to `path`. Return None if it is empty."""
    file_format = file.get_format(spec)
    if file_format in ("parquet", "feather", "orc"):
        return ConversionReport(header=convert_columnar(database, file, file_format, path))
    report = ConversionReport()
    text, spec = _open_text(database, file, spec, expected_names, report)
    if not any(chunk.strip(",[]\n\t ") for chunk in text.read_chunks()):
        return None
    if file_format == "json":
        convert_json(database, text, spec.decimal or ".", path)
        return report

    delimited = DelimitedFile(database, text, spec, expected_names)
    try:
        delimited.write_parquet(path)
    except MalformedRowError as error:
        error.may_need_escape = any("\\" + delimited.layout.dialect.quote in chunk for chunk in text.read_chunks())
        raise
    layout = delimited.layout
    report.header = layout.names
    report.skipped_counts = dict(+delimited.skipped_counts)
    report.notices += delimited.notices
    if file_format == "csv":
        dialect = layout.dialect
        report.detected_keys["delimiter"] = dialect.delimiter
        report.detected_keys["quote"] = None if dialect.quote == '"' else dialect.quote or "none"
        report.detected_keys["escape"] = None if dialect.escape == dialect.quote else dialect.escape
    report.detected_keys["skip"] = layout.detected_skip
    return report


def _open_text(
    database: Database, file: DataFile, spec: FileSpec, expected_names: list[str], report: ConversionReport
) -> tuple[TextFile, FileSpec]:
    """Return the text of `file` and the spec that parses it, and note in `report` what was detected."""
    if file.get_format(spec) == "xlsx":
        sheet_path = database.scratch_directory / "sheet.csv"
        report.detected_keys["sheet"] = export_sheet(file, spec, expected_names, sheet_path)
        return TextFile(replace(file, path=sheet_path), "utf-8"), replace(spec, delimiter=",", quote='"', escape='"')
    text = TextFile(file, spec.encoding)
    if not spec.encoding and text.encoding != "utf-8":
        report.notices.append(f"read as {text.encoding}; set `encoding` if that is wrong")
    return text, spec
