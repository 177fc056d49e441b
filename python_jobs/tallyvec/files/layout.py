"""Detects the dialect and the header of a delimited file from its first lines."""

import re
from collections import Counter
from collections.abc import Collection
from functools import cached_property
from itertools import pairwise

from tallyvec.errors import TallyvecError
from tallyvec.files.database import Database
from tallyvec.files.dialect import Dialect, MalformedRowError, Record, sniff_delimiter
from tallyvec.files.numbers import NULL_SPELLINGS
from tallyvec.files.spec import WHITESPACE, FileSpec

MAX_TITLE_ROWS = 50
TOTAL_LABEL = (
    r"((grand|overall|\d+) )?((sub[- ]?)?totals?|sum|(zwischen)?summe|gesamt(summe|ergebnis)?|totale|totaal"
    r"|итого|合[计計]) ?:?|\(?all\)?|average|mean"
)
"""Matches a lowercase cell that can only name an aggregate."""
POSSIBLE_TOTAL_LABEL = rf"(.* )?({TOTAL_LABEL}|\w*saldo|balance)([ :].*)?"
"""Also matches `north total`, and therefore `bilirubin total`, which is data."""
_YEAR = r"(19|20)\d\d"


class Layout:
    """Where the table is in the file `file_name`, which starts with `lines` in `dialect`.

    `spec` overrides what is detected, and `expected_names` are lowercase names that identify the header.
    """

    def __init__(
        self, file_name: str, lines: list[str], dialect: Dialect, spec: FileSpec, expected_names: Collection[str]
    ) -> None:
        records = list(dialect.parse_records(lines, file_name))
        header_row_count = (0 if spec.columns else 1) if spec.header_rows is None else spec.header_rows
        start = sum(record.first_line <= (spec.skip or 0) for record in records)
        if start == len(records):
            raise TallyvecError(f"{file_name} has no rows after the {spec.skip or 0} lines that `skip` excludes.")
        if spec.skip is None and header_row_count:
            start = _find_header_index(records, expected_names)
        end = start + header_row_count
        self.dialect = dialect
        self.first_record = records[start]
        self.header = records[start] if header_row_count else None
        self.headings = records[:end]
        """The titles and the header rows."""
        self.sample_rows = rows = records[end:]
        skip = self.first_record.first_line - 1
        self.data_offset = self.headings[-1].last_line if self.header else skip
        self.detected_skip = skip if skip or start != _find_header_index(records, ()) else None
        """The `skip` key with which a load finds this header without `expected_names`."""
        self.names = spec.columns or self.first_record.cells
        # Some writers end each row with a delimiter, but not the header.
        if sum(row.cells[len(self.names) :] == [""] for row in rows) > max(len(rows) - 2, len(rows) / 2):
            self.names = [*self.names, ""]

        first_lines = [lines[record.first_line - 1].split(dialect.separator) for record in [records[start], *rows[:1]]]
        has_leading = all(cell.startswith(" ") for cell in first_lines[0][1:] + first_lines[-1][1:2])
        has_trailing = all(cell.endswith(" ") for cell in first_lines[0][:-1] + first_lines[-1][:1])
        trim_functions = {(True, True): "trim", (True, False): "ltrim", (False, True): "rtrim"}
        self.trim_function = trim_functions.get((has_leading, has_trailing), "") if len(self.names) > 1 else ""
        """The SQL function that removes the padding around delimiters, or '' if there is no padding."""

    @cached_property
    def sample_columns(self) -> list[list[str]]:
        """The non-empty values of each column, from the sample rows that are certainly data."""
        rows = [
            row
            for row in self.sample_rows
            if row.cells != self.names
            and len(row.values) >= min(len(self.names), 2)
            and not re.fullmatch(POSSIBLE_TOTAL_LABEL, row.values[0].lower())
        ]
        return _transpose([row for row in rows if len(row.cells) >= len(self.names)] or rows, len(self.names))

    @cached_property
    def has_numeric_first_column(self) -> bool:
        return is_numeric(self.sample_columns[0])


def has_letter(cell: str) -> bool:
    """Return whether `cell` contains a letter of any script."""
    return any(map(str.isalpha, cell))


def is_numeric(column: list[str]) -> bool:
    """Return whether `column` has values, and none with a letter. Dates count as numeric."""
    return bool(column) and not any(map(has_letter, column))


def is_sentence(cell: str, column: list[str]) -> bool:
    """Return whether `cell` has at least three words, and more than any value in `column`."""
    return bool(column) and len(cell.split()) > max(2, *(len(value.split()) for value in column))


def is_outlier(cell: str, column: list[str]) -> bool:
    """Return whether `cell` is a word while `column` is numeric, or a sentence while it holds words."""
    is_word = has_letter(cell) and cell.lower() not in NULL_SPELLINGS
    return is_word and (is_numeric(column) or is_sentence(cell, column))


def detect_layout(
    database: Database, file_name: str, lines: list[str], spec: FileSpec, expected_names: Collection[str]
) -> Layout:
    """Return the `Layout` of the file that starts with `lines`, in the dialect that `spec` sets or DuckDB finds."""
    text = "\n".join(lines[spec.skip :])
    if not spec.format and re.match(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:', text):
        raise TallyvecError(f"{file_name} looks like JSON. Set `format: json`, or for `init` pass --format json.")
    quote = spec.quote or ("'" if re.match(r"'[^'\n]+'(\W{1,2}'[^'\n]+')+\n", text) else '"')
    quote = quote.removeprefix("none")

    def build_layout(delimiter: str) -> Layout:
        return Layout(
            file_name, lines, Dialect(delimiter, quote, quote and (spec.escape or quote)), spec, expected_names
        )

    layout = build_layout(sniff_delimiter(database, text, quote))
    first_record = layout.first_record
    records = [*layout.headings[-3:], *layout.sample_rows]
    unsplit_count = sum(len(record.cells) < max(len(spec.columns), 2) for record in records)
    if spec.delimiter:
        is_used = spec.delimiter == WHITESPACE or spec.delimiter in lines[first_record.first_line - 1]
        if len(first_record.cells) > 1 and not is_used:
            cause = (
                f"the cells are separated by {layout.dialect.delimiter!r}, but the source's `delimiter` is "
                f"{spec.delimiter!r}. Save the file with that delimiter, or change the key."
            )
            raise MalformedRowError(file_name, first_record.first_line, cause)
        layout = build_layout(spec.delimiter)
    elif unsplit_count > len(records) / 2 and (spec.columns or "  " in text):
        aligned = build_layout(WHITESPACE)
        if len(aligned.names) > 1 and {len(row.cells) for row in aligned.sample_rows[:5]} == {len(aligned.names)}:
            layout = aligned
    _validate_delimiter(file_name, layout, spec)
    _validate_header(file_name, layout, spec)
    return layout


def _transpose(rows: list[Record], column_count: int) -> list[list[str]]:
    return [[cell for row in rows for cell in row.cells[index : index + 1] if cell] for index in range(column_count)]


def _find_header_index(records: list[Record], expected_names: Collection[str]) -> int:
    """Return the index of the first record with the most `expected_names`, or else with a name for every column."""
    candidates = records[:MAX_TITLE_ROWS]
    match_counts = [len({cell.lower() for cell in record.cells}.intersection(expected_names)) for record in candidates]
    if max(match_counts):
        return match_counts.index(max(match_counts))

    cell_counts = Counter(pair for cells in {tuple(record.cells) for record in records} for pair in enumerate(cells))
    used_columns = {index for row in records[len(records) // 2 :] for index, cell in enumerate(row.cells) if cell}

    def names_every_column(index: int) -> bool:
        cells = dict(enumerate(records[index].cells)) if index < len(records) else {}
        # pandas leaves its index column unnamed.
        columns = used_columns - {0} if cells.get(0) == "" and len(used_columns) > 1 else used_columns
        names = [cells.get(column, "") for column in columns]
        return all(has_letter(name) or re.fullmatch(_YEAR, name) for name in names)

    for index, record in enumerate(candidates):
        if not names_every_column(index):
            continue
        gaps = [below.first_line - above.last_line for above, below in pairwise(records[index : index + 3])]
        is_set_apart = (len(gaps) == 2 and gaps[0] > gaps[1]) or record.cells[0].startswith("# ")
        if is_set_apart and names_every_column(index + 1) and not names_every_column(index + 2):
            continue
        # If its cells recur, this is a data row under a header that leaves a column unnamed.
        if index == 0 or all(cell_counts[column, cell] == 1 for column, cell in enumerate(record.cells) if cell):
            return index
        break
    max_value_count = max(len(record.values) for record in records)
    return next((index for index, record in enumerate(candidates) if len(record.values) > max_value_count / 2), 0)


def _get_shape(cell: str) -> str:
    """Return `cell` with its digits masked, so that values of one kind compare equal."""
    if re.fullmatch(_YEAR, cell):
        return "year"
    return "9" if re.fullmatch(r"[-+(]?\d[\d.,]*\)?", cell) else re.sub(r"\d+", "9", cell)


def _is_data_row(record: Record, columns: list[list[str]]) -> bool:
    """Return whether `record`, the supposed header, resembles the values of `columns`."""
    numbers = [int(cell) for cell in record.values if cell.isdecimal() and len(cell) < 9]
    is_numbered = len(numbers) >= min(len(record.values), 3) and numbers == list(range(len(numbers)))
    if is_numbered or (len(numbers) >= 3 and numbers == list(range(1, len(numbers) + 1))):
        return False
    pairs = list(zip(record.cells, columns, strict=False))
    if all(not has_letter(cell) or cell in column for cell, column in pairs):
        return True
    is_alike = [bool(re.search(r"\d", cell)) and _get_shape(cell) in map(_get_shape, column) for cell, column in pairs]
    starts_with_id = is_alike[0] and _get_shape(record.cells[0]) == "9"
    return starts_with_id or (any(is_alike) and not any(is_outlier(cell, column) for cell, column in pairs))


def _is_second_header(record: Record, header: Record, columns: list[list[str]]) -> bool:
    """Return whether `record`, the row under `header`, holds units or descriptions instead of values of `columns`."""
    if record.cells == header.cells or re.fullmatch(TOTAL_LABEL, record.values[0].lower()):
        return False
    pairs = [(cell, column) for cell, column in zip(record.cells, columns, strict=True) if cell]
    are_units = all(is_numeric(column) and not re.search(r"\d", cell) for cell, column in pairs)
    if are_units and not record.cells[0] and not NULL_SPELLINGS.issuperset(map(str.lower, record.values)):
        return True
    if not all(map(has_letter, record.values)):
        return False
    outlier_count = sum(is_outlier(cell, column) for cell, column in pairs)
    letters = [[re.sub(r"[\W_]", "", cell.lower()) for cell in row.cells] for row in (header, record)]
    repeats_name = any(name and name == cell for name, cell in zip(*letters, strict=False))
    return outlier_count > max(len(pairs) / 2, 1) or (outlier_count > 0 and repeats_name)


def _validate_delimiter(file_name: str, layout: Layout, spec: FileSpec) -> None:
    """Raise where the cells of `layout` suggest that its delimiter is wrong."""
    rows = layout.sample_rows
    cell_count = max((len(row.cells) for row in rows), default=0)
    if 0 < cell_count < len(spec.columns) and (cell_count == 1 or not spec.delimiter):
        cause = f"`columns` has {len(spec.columns)} names, but no row has more than {cell_count}. Set `delimiter`."
        raise MalformedRowError(file_name, rows[0].first_line, cause)
    # The sniffer can take the separator of a list, as in 1,a|b|c, for the delimiter.
    for delimiter in () if spec.delimiter else (",", ";", "\t", "|", "::"):
        if all(delimiter in record.cells[0] for record in [layout.first_record, *rows[:2]]):
            cause = f"the cells could be separated by {layout.dialect.delimiter!r} or {delimiter!r}. Set `delimiter`."
            raise MalformedRowError(file_name, layout.first_record.first_line, cause)


def _validate_header(file_name: str, layout: Layout, spec: FileSpec) -> None:
    """Raise where a data row would be consumed as the header, or a second header row would be loaded as data."""
    header = layout.header
    rows = layout.sample_rows
    if not header:
        return
    # Qualtrics writes three header rows: the names, the questions, and import ids.
    for row_count, row in enumerate(rows[:2], (spec.header_rows or 1) + 1):
        if row.values[0].startswith('{"ImportId"'):
            remedy = f"Set `header_rows: {row_count}`, or for `init` pass --header-rows {row_count}."
            raise MalformedRowError(file_name, row.first_line, f"this is still the header. {remedy}")
    if spec.header_rows is not None:
        return
    if (rows or len(header.cells) > 1) and _is_data_row(header, layout.sample_columns):
        cause = (
            "this looks like data, not a header. If the file has no header, give the names in `columns`, or for "
            "`init` in --columns. If it is the header, set `header_rows: 1`."
        )
        raise MalformedRowError(file_name, header.first_line, cause)
    if len(rows) > 1 and _is_second_header(rows[0], header, _transpose(rows[1:], len(rows[0].cells))):
        second = rows[0]
        cause = (
            "this looks like a second header row. If so, set `header_rows: 2`, or for `init` pass --header-rows 2. "
            f"If the names are in this row, set `skip: {second.first_line - 1}`; if it is data, `header_rows: 1`."
        )
        raise MalformedRowError(file_name, second.first_line, cause)
