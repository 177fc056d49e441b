"""Converts a delimited file to Parquet. Every cell stays text."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path

import duckdb

from tallyvec.files import totals
from tallyvec.files.database import ROW_GROUP_SIZE, Database, build_scan, quote_identifier, quote_literal
from tallyvec.files.dialect import BACKSLASH_PLACEHOLDER, HORIZONTAL_RULE, QUOTE_REMEDY, MalformedRowError, Record
from tallyvec.files.footer import find_footer
from tallyvec.files.layout import POSSIBLE_TOTAL_LABEL, TOTAL_LABEL, detect_layout, has_letter
from tallyvec.files.names import deduplicate_names
from tallyvec.files.spec import WHITESPACE, FileSpec
from tallyvec.files.text import TextFile

SAMPLE_LINES = 300
MAX_FOOTER_LINES = 20
ROW_GROUP_BYTES = 32_000_000
# Appended as the last line. DuckDB silently drops a quoted cell that is never closed, and then this line with it.
_END_MARKER = "\ue000\ue001"
# Concatenated files keep their byte order marks.
_PADDING = " \t\ufeff"
_ROW_KINDS = ("end_marker", "empty", "repeated_header", "labelled", "short")


class DelimitedFile:
    """The table in `text`, laid out as `spec` says. `expected_names` are lowercase names that identify the header."""

    def __init__(self, database: Database, text: TextFile, spec: FileSpec, expected_names: Collection[str]) -> None:
        self._database = database
        self._text = text
        self._spec = spec
        self._file_name = text.file.name
        lines = next(text.read_chunks()).split("\n")[: SAMPLE_LINES + (spec.skip or 0)]
        self._mean_line_length = sum(map(len, lines)) // len(lines) + 1
        self.layout = layout = detect_layout(database, self._file_name, lines, spec, expected_names)
        self.names = deduplicate_names(layout.names)
        self.skipped_counts = Counter(title=len(layout.headings) - bool(layout.header))
        self.notices: list[str] = []

        # A trailing tab is invisible. It can only mean shifted cells if the last column has empty values.
        has_full_last_column = all(any(row.cells[len(self.names) - 1 :]) for row in layout.sample_rows)
        self._allows_trailing_tab = layout.dialect.delimiter == "\t" and (not layout.header or has_full_last_column)

    def write_parquet(self, path: Path) -> None:
        """Write the data rows to `path`, and count the others in `skipped_counts`."""
        body_path = self._database.scratch_directory / "body.csv"
        line_count, last_line = self._write_body(body_path)
        is_parallel = all(row.first_line == row.last_line for row in self.layout.sample_rows)
        try:
            counts = self._convert_body(body_path, path, is_parallel)
        except duckdb.Error:
            self._validate_records()
            raise
        body_path.unlink()

        self.skipped_counts.update(empty=counts["empty"], repeated_header=counts["repeated_header"])
        if counts["short"]:
            self.notices.append(f"{counts['short']:,} rows omit their last cells, which are null")
        if (
            counts["data"] + counts["empty"] + counts["repeated_header"] < line_count
            and len(self.names) > 1
            and not self._spec.quote
        ):
            self._reject_merged_rows(path)
        may_end_in_total = re.search(rf"(?i)(?<!\w)({TOTAL_LABEL})(?!\w)", last_line)
        if (counts["labelled"] or may_end_in_total) and self._spec.totals != "keep" and len(self.names) > 1:
            self._remove_totals(path, counts["data"])

    def find_line(self, name: str, value: str) -> int | None:
        """Return the number of the first line whose column `name` holds `value`."""
        index = self.names.index(name)
        matches = (record for record in self._read_records() if record.cells[index : index + 1] == [value.strip()])
        return next((record.first_line for record in matches), None)

    def _write_body(self, body_path: Path) -> tuple[int, str]:
        """Copy the lines between header and footer to `body_path` in UTF-8. Return their count and the last one."""
        line_count = 0
        tail = ""
        with body_path.open("w", encoding="utf-8", newline="") as body:
            for chunk in self._text.read_chunks(self.layout.data_offset):
                # The last lines are held back, since they may be a footer.
                text = tail + self.layout.dialect.normalize(chunk)
                tail = "\n".join(text.rsplit("\n", MAX_FOOTER_LINES)[-MAX_FOOTER_LINES:])
                head = text.removesuffix(tail)
                body.write(head)
                line_count += head.count("\n")
            lines = tail.split("\n")
            first_line = self.layout.data_offset + line_count + 1
            footer = find_footer(self._file_name, lines, first_line, self.layout, self._spec.totals)
            tail = "\n".join(lines[: footer[0].first_line - first_line] if footer else lines).rstrip("\n")
            body.write(f"{tail}\n{_END_MARKER}\n" if tail else f"{_END_MARKER}\n")
        self.skipped_counts["footer"] = len(footer)
        self.notices += [f"skipped line {row.first_line}, a footer: {row.values[0][:60]!r}" for row in footer]
        last_line = tail.rstrip(f'\n "{self.layout.dialect.separator}').rpartition("\n")[2]
        return line_count + len(tail.splitlines()), last_line

    def _convert_body(self, body_path: Path, path: Path, is_parallel: bool) -> dict[str, int]:
        """Stream the rows from `body_path` to `path` in one pass, and return the number of rows of each kind."""
        layout = self.layout
        cells = [f"c{index}" for index in range(len(self.names))]
        scan = layout.dialect.build_scan(
            body_path, [*cells, "extra"] if self._allows_trailing_tab else cells, is_parallel
        )
        row_filter = self._build_row_filter(cells)
        if layout.dialect.escape == "\\":
            cells = [f"replace({cell}, '{BACKSLASH_PLACEHOLDER}', '\\')" for cell in cells]
        columns = [
            f"nullif({layout.trim_function}({cell}), '') as {quote_identifier(name)}"
            for cell, name in zip(cells, self.names, strict=True)
        ]
        query = f"select {', '.join(columns)} from {scan} where {row_filter}"
        group_size = min(max(ROW_GROUP_BYTES // self._mean_line_length, 2048), ROW_GROUP_SIZE)

        self._database.fetch_rows("; ".join(f"create or replace temp sequence {kind}" for kind in _ROW_KINDS))
        try:
            row_count = self._database.write_parquet(query, path, group_size, is_stream=True)
        except duckdb.Error:
            if not is_parallel:
                raise
            # DuckDB pads short rows in parallel only if no cell contains a line break, and fails otherwise.
            return self._convert_body(body_path, path, is_parallel=False)
        counts = {kind: self._database.fetch_value(f"select nextval('{kind}') - 1") for kind in _ROW_KINDS}
        if not counts["end_marker"]:
            raise duckdb.InvalidInputException("A quote is not closed.")
        return counts | {"data": row_count}

    def _build_row_filter(self, cells: list[str]) -> str:
        """Return the SQL condition that keeps a row, over its `cells`. It fails where `_get_row_error` has a cause.

        A sequence for each of `_ROW_KINDS` counts the rows that reach its branch, which saves a second pass.
        """
        layout = self.layout
        starts = {_END_MARKER, *layout.names, *(record.values[0] for record in layout.headings)}
        patterns = [re.sub(r"([!-/:-@[-`{-~])", r"\\\1", start) for start in sorted(starts)]
        special_start = f"[{_PADDING}]*({'|'.join(patterns)}|{HORIZONTAL_RULE})?[{_PADDING}]*"
        is_notable = totals.matches_label(cells[0], f"{special_start}| *({POSSIBLE_TOTAL_LABEL}) *")
        label = totals.build_label(cells)
        # Only a row that passes this cheap test is compared as a whole.
        is_special = f"coalesce({totals.matches_label(label, special_start)}, true)"
        trimmed = f"[lower(trim(cell, '{_PADDING}')) for cell in [{', '.join(cells)}]]"
        key = f"rtrim(array_to_string({trimmed}, chr(9)), chr(9))"
        is_empty = f"regexp_full_match({key}, '(\\t|{HORIZONTAL_RULE})*')"
        is_heading = f"list_contains({_build_lowercase_list(record.key for record in layout.headings)}, {key})"

        has_extra_cell = "coalesce(extra != '', false)" if self._allows_trailing_tab else "false"
        errors = ["false"]
        if layout.header:
            sorted_values = f"list_sort([cell for cell in {trimmed} if cell != ''])"
            sorted_names = f"list_sort({_build_lowercase_list(filter(None, layout.names))})"
            errors.append(f"if({is_special}, {sorted_values} = {sorted_names}, false)")
        if layout.dialect.delimiter == WHITESPACE:
            errors.append(f"{cells[-1]} is null")
        elif self.layout.has_numeric_first_column:
            errors.append(f"({cells[-1]} is null and regexp_matches({cells[0]}, '\\pL'))")
        last_named_cell = cells[max((index for index, name in enumerate(layout.names) if name), default=0)]
        return f"""case
            when {has_extra_cell} then error('A row has too many cells.')
            when {cells[-1]} is not null and not {is_notable} then true
            when {cells[0]} = '{_END_MARKER}' then nextval('end_marker') < 0
            when if({is_special}, {is_empty}, false) then nextval('empty') < 0
            when if({is_special}, {is_heading}, false) then nextval('repeated_header') < 0
            when {" or ".join(errors)} then error('A row does not fit the header.')
            when if({totals.matches_label(label)}, nextval('labelled') < 0, false) then false
            when {last_named_cell} is null then nextval('short') > 0
            else true end"""

    def _get_row_error(self, cells: list[str]) -> str | None:
        """Return why the row with `cells` cannot be loaded, or None if it can."""
        column_count = len(self.names)
        delimiter = self.layout.dialect.delimiter
        if len(cells) > column_count and not (self._allows_trailing_tab and cells[column_count:] == [""]):
            return (
                f"the row has too many cells: {len(cells)}, and the header {column_count}. Fix the row, or put a cell "
                f"that holds {delimiter!r} in quotes."
            )
        if len(cells) < column_count and delimiter == WHITESPACE:
            return f'the row has {len(cells)} of {column_count} cells. Write an empty cell as "" or NA.'
        if len(cells) < column_count and self.layout.has_numeric_first_column and has_letter(cells[0]):
            return (
                "the row is short, and starts with a word where the others have a number. If it is a note, delete it. "
                "If it continues the row above, put the cell that holds the line break in quotes."
            )
        sorted_names = sorted(filter(None, map(str.lower, self.layout.names)))
        if self.layout.header and sorted(filter(None, map(str.lower, cells))) == sorted_names:
            return "the header comes again, with its columns in another order. Save each part as a separate file."
        return None

    def _read_records(self, is_strict: bool = False) -> Iterator[Record]:
        """Yield the records below the header, except repeats of it. This is slow, and serves error messages."""
        offset = self.layout.data_offset
        lines = (line for chunk in self._text.read_chunks(offset) for line in chunk.removesuffix("\n").split("\n"))
        records = self.layout.dialect.parse_records(lines, self._file_name, offset + 1, is_strict)
        heading_keys = {record.key.lower() for record in self.layout.headings}
        return (record for record in records if record.key.lower() not in heading_keys)

    def _validate_records(self) -> None:
        """Raise `MalformedRowError` for the first invalid row, if there is one."""
        for record in self._read_records(is_strict=True):
            if cause := self._get_row_error(record.cells):
                raise MalformedRowError(self._file_name, record.first_line, cause)

    def _reject_merged_rows(self, path: Path) -> None:
        """Raise if a literal quote at the start of a cell has merged all rows up to the next quote into that cell."""
        separator = quote_literal(self.layout.dialect.separator)
        column_count = len(self.names)
        # Two lines with one comma between them are more often prose.
        min_line_count = 3 if (self.layout.dialect.separator, column_count) == (",", 2) else 2
        query = f"""select bool_and(
                len(lines) >= {min_line_count}
                and list_distinct([len(split(line, {separator})) for line in lines]) = [{column_count}])
            from (
                select split(array_to_string(
                    [if(contains(cell, chr(10)), cell, '') for cell in [*columns(*)]], {separator}), chr(10)) as lines
                from {build_scan(path)} where contains(concat(*columns(*)), chr(10)))"""
        if self._database.fetch_value(query):
            record = next(record for record in self._read_records() if record.last_line > record.first_line)
            cause = (
                f"a quote opens a cell that spans several lines, each of which looks like a row. {QUOTE_REMEDY} "
                f"If it is one cell, set `quote` to {self.layout.dialect.quote!r}."
            )
            raise MalformedRowError(self._file_name, record.first_line, cause)

    def _remove_totals(self, path: Path, row_count: int) -> None:
        """Rewrite `path` without its totals, or raise if they are ambiguous and the source has no `totals` key."""
        suspects = totals.find_suspect_rows(self._database, path, self.names, self.layout, row_count)
        if not suspects.indices:
            return
        if not suspects.is_verified and self._spec.totals != "skip":
            record = next(islice(self._read_records(), suspects.indices[0], None))
            raise totals.AmbiguousRowError(self._file_name, record.first_line, ",".join(record.cells), "a total")
        unfiltered_path = path.replace(self._database.scratch_directory / "unfiltered.parquet")
        is_data = f"row_number() over () - 1 not in ({', '.join(map(str, suspects.indices))})"
        self._database.write_parquet(f"from {build_scan(unfiltered_path)} qualify {is_data}", path)
        self.skipped_counts["totals"] = len(suspects.indices)


def _build_lowercase_list(texts: Iterable[str]) -> str:
    """Return an SQL list of `texts` in DuckDB's lowercase, which differs from Python's for İ and a final Σ."""
    return f"[{', '.join(f'lower({quote_literal(text)})' for text in texts)}]"
