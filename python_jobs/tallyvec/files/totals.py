"""Finds the rows of a table that may be totals of other rows.

A label alone never deletes a row. It selects candidates, and their cells and arithmetic decide which are suspect.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyvec.errors import TallyvecError
from tallyvec.files.database import Database, build_scan, quote_identifier, quote_literal
from tallyvec.files.layout import POSSIBLE_TOTAL_LABEL, TOTAL_LABEL, Layout
from tallyvec.files.numbers import is_number, normalize_number

LABEL_COLUMN_COUNT = 8
"""A label is the first non-empty cell among this many."""
ROUNDING_TOLERANCE = 1e-3
"""The relative difference up to which a number may be a sum of rounded terms."""


@dataclass(frozen=True)
class SuspectRows:
    """The rows that may be totals, by their index in the table."""

    indices: list[int]
    is_verified: bool
    """Whether the only one is the last row, labelled as a total, with every number equal to its column's sum."""


class AmbiguousRowError(TallyvecError):
    """The row at `line_number`, which reads `text`, may be `kind` instead of data."""

    def __init__(self, file_name: str, line_number: int, text: str, kind: str) -> None:
        super().__init__(
            f"{file_name}, line {line_number}: the row {text[:60]!r} may be {kind} and not data. Set `totals: skip` "
            "to skip such rows, or `totals: keep` to load them. For `init`, pass --totals skip or --totals keep."
        )


def build_label(cells: list[str]) -> str:
    """Return SQL for the label of the row whose cells are the expressions `cells`."""
    values = [f"nullif(trim({cell}), '')" for cell in cells[:LABEL_COLUMN_COUNT]]
    return f"coalesce({', '.join(values)})"


def matches_label(value: str, pattern: str = POSSIBLE_TOTAL_LABEL) -> str:
    """Return the SQL condition that the expression `value` matches `pattern` in any case."""
    return f"regexp_full_match({value}, {quote_literal(pattern)}, 'i')"


def find_suspect_rows(database: Database, path: Path, names: list[str], layout: Layout, row_count: int) -> SuspectRows:
    """Return the suspect rows of the Parquet file at `path`, which has the text columns `names` and `row_count` rows.

    A row is suspect if one of these holds:
    - its label can only name an aggregate, and it has no other word;
    - its label is a word in a first column that otherwise holds numbers or dates;
    - every row with its label holds a sum of the adjacent rows, or of all rows above.
    """
    cells = list(map(quote_identifier, names))
    candidates = _select_candidates(database, path, len(cells), row_count, layout.has_numeric_first_column)
    indices = candidates["row_index"]
    labels = candidates["label"]
    if not len(indices):
        return SuspectRows([], is_verified=False)

    # The sum of one row is evidence only under a label that names that row, as `Ann Total` does.
    min_term_counts = np.where(candidates["names_previous_row"], 1, 2)
    has_sum = np.zeros(len(indices), bool)
    exact_matches = []
    for position in sorted({position for positions in candidates["digit_positions"] for position in positions}):
        readings = [_read_numbers(database, path, cells[position - 1], separator) for separator in ".,"]
        for numbers in readings:
            has_sum |= _match_sums(numbers, indices, min_term_counts)
        if position in candidates["digit_positions"][-1]:
            exact_matches.append(any(np.isclose(row[-1], np.nansum(row[:-1]), 1e-12, 1e-9) for row in readings))

    is_labelled_total = candidates["is_explicit"] & candidates["is_leading"] & candidates["has_no_words"]
    # A label such as `bilirubin total` recurs in data, where some row equals a sum by chance.
    always_has_sum = ~np.isin(labels.astype(str), labels[~has_sum].astype(str))
    is_suspect = (
        is_labelled_total | always_has_sum | (candidates["is_in_first_column"] & layout.has_numeric_first_column)
    )
    suspects = indices[is_suspect].tolist()
    # One row above is too little evidence: any id that both rows share would pass for a sum.
    is_closing_total = suspects == [row_count - 1] and row_count > 2 and bool(is_labelled_total[-1])
    return SuspectRows(suspects, is_verified=is_closing_total and set(exact_matches) == {True})


def _select_candidates(
    database: Database, path: Path, column_count: int, row_count: int, allows_words: bool
) -> dict[str, NDArray[Any]]:
    """Return an array for each property of the rows whose label may name a total.

    Unless `allows_words`, a row with other words counts only if its label is explicit.
    """
    # The columns are renamed, since theirs could clash with the names in this query.
    cells = [f"c{index}" for index in range(column_count)]
    first_value = build_label(cells)
    row = f"[{', '.join(cells)}]"
    # In the last row, the label can be in any column.
    last_label = f"trim(list_filter({row}, lambda cell: {matches_label('trim(cell)')})[1])"
    is_other = f"not {matches_label('trim(cell)')}"
    is_word = f"regexp_matches(cell, '\\pL') and {is_other} and not {is_number('cell', '.')}"
    has_digit = f"regexp_matches(cell, '\\d') and {is_other}"
    columns = database.connection.sql(
        f"""with labelled as materialized (
            select row_index, label, {row} as cells, label = {first_value} as is_leading, previous_value
            from (
                select *, row_number() over () - 1 as row_index, lower(trim(lag(c0) over ())) as previous_value,
                    if(row_index = {row_count - 1}, {last_label}, {first_value}) as label
                from {build_scan(path)} as parquet({", ".join(cells)}))
            where {matches_label("label")})
        select row_index, lower(label) as label, coalesce(is_leading, false) as is_leading,
            {matches_label("label", TOTAL_LABEL)} as is_explicit,
            coalesce(contains(lower(label), nullif(previous_value, lower(label))), false) as names_previous_row,
            coalesce(label = trim(cells[1]), false) as is_in_first_column,
            len(list_filter(cells, lambda cell: {is_word})) = 0 as has_no_words,
            [position for cell, position in cells if {has_digit}] as digit_positions
        from labelled where has_no_words or is_explicit or ({allows_words} and is_in_first_column) order by row_index"""
    ).fetchnumpy()
    return {name: np.asarray(values) for name, values in columns.items()}


def _read_numbers(database: Database, path: Path, cell: str, separator: str) -> NDArray[np.float64]:
    """Return the column `cell` parsed with the decimal `separator`, with NaN for anything but a number."""
    number = f"if(regexp_full_match({cell}, '-?\\d+'), {cell}, {normalize_number(cell, separator)})"
    query = f"select coalesce(try_cast({number} as double), 'nan') as number from {build_scan(path)}"
    return np.asarray(database.connection.sql(query).fetchnumpy()["number"])


def _match_sums(
    numbers: NDArray[np.float64], indices: NDArray[np.int64], min_term_counts: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Return for each row in `indices` whether its number is a sum of at least `min_term_counts` other `numbers`.

    The rows in `indices` divide the others into blocks. A sum covers the block above, the block below, or all above.
    """
    terms = numbers.copy()
    terms[indices] = np.nan
    block_starts = np.concatenate([[0], indices])
    sums = np.add.reduceat(np.nan_to_num(terms), block_starts)
    counts = np.add.reduceat(np.nan_to_num(terms) != 0, block_starts, dtype=np.int64)
    spans = [(sums[:-1], counts[:-1]), (sums[1:], counts[1:]), (sums.cumsum()[:-1], counts.cumsum()[:-1])]
    has_sum = np.zeros(len(indices), bool)
    for span_sums, term_counts in spans:
        has_sum |= np.isclose(numbers[indices], span_sums, ROUNDING_TOLERANCE) & (term_counts >= min_term_counts)
    return has_sum
