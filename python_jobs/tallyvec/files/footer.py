"""Finds the notes at the end of a delimited file."""

import re

from tallyvec.files.dialect import MalformedRowError, Record
from tallyvec.files.layout import TOTAL_LABEL, Layout, has_letter, is_numeric, is_outlier, is_sentence
from tallyvec.files.totals import AmbiguousRowError


def find_footer(file_name: str, lines: list[str], first_line: int, layout: Layout, totals: str | None) -> list[Record]:
    """Return the footer's records among `lines`, the file's last lines, which are numbered from `first_line`.

    The footer starts at the first of the trailing text-only rows that cannot be data. `totals` is the source's key,
    which also decides about a row that could be either. Raises `MalformedRowError` if the file is truncated.
    """
    column_count = len(layout.names)
    quote = layout.dialect.quote
    # A line with an odd number of quotes belongs to a multi-line cell, so only later lines can be parsed alone.
    start = max((index + 1 for index, line in enumerate(lines) if quote and line.count(quote) % 2), default=0)
    records = list(layout.dialect.parse_records(lines[start:], file_name, first_line + start))
    if column_count == 1 or not records:
        return []
    last_line = first_line + len(lines) - 1
    column_index = next((index for index, values in enumerate(layout.sample_columns) if values), 0)
    column = layout.sample_columns[column_index]

    def is_text_only(record: Record) -> bool:
        label = record.values[0]
        if record.cells.index(label) > column_index:
            return False
        if len(record.values) == 1:
            return has_letter(label) or not re.search(r"\d", label)
        return len(record.values) < column_count and is_sentence(label, [value for value in column if value != label])

    def count_min_cells(record: Record) -> int:
        """Return the cell count of the shortest sample row above `record`."""
        counts = [len(row.cells) for row in layout.sample_rows if row.first_line < record.first_line]
        return min([column_count, *counts])

    text_start = max((index + 1 for index, record in enumerate(records) if not is_text_only(record)), default=0)
    column = [value for value in column if all(value != record.values[0] for record in records[text_start:])]

    for index, record in enumerate(records[text_start:], text_start):
        label = record.values[0]
        is_single = len(record.values) == 1
        is_short = len(record.cells) < column_count == count_min_cells(record)
        previous_line = records[index - 1].last_line if index else first_line + start - 1
        is_below_gap = record.first_line > previous_line + 1
        is_below_total = index > 0 and totals != "keep" and _is_labelled_total(records[index - 1])
        is_set_apart = is_below_gap and is_single
        is_complete = record.last_line < last_line
        if (
            (is_single and re.fullmatch(r"\W+|# .*|\(\d+ rows?.*\)", label))
            or (is_below_gap and is_short)
            or (is_below_total and (is_short or is_single))
            or (is_set_apart and is_outlier(label, column))
            or (is_sentence(label, column) and (is_short or (is_single and is_numeric(column))))
            or (is_outlier(label, column) and is_short and is_complete and not re.search(r"\d", label))
        ):
            return records[index:]
        is_ambiguous = is_set_apart or (is_sentence(label, column) and (is_single or is_numeric(column)))
        if is_ambiguous and totals != "keep":
            if totals == "skip":
                return records[index:]
            raise AmbiguousRowError(file_name, record.first_line, label, "a note")

    last = records[-1]
    is_below_data = any(row.first_line < last.first_line for row in layout.sample_rows)
    if is_below_data and last.last_line == last_line and len(last.cells) < count_min_cells(last):
        cause = (
            f"the file ends in the middle of a row, after {len(last.cells)} of {column_count} cells. "
            "Copy or export it again. If the row is complete, end it with a line break."
        )
        raise MalformedRowError(file_name, last_line, cause)
    return []


def _is_labelled_total(record: Record) -> bool:
    """Return whether `record` has words, and each can only name an aggregate."""
    words = [value.lower() for value in record.values if has_letter(value)]
    return bool(words) and all(re.fullmatch(TOTAL_LABEL, word) for word in words)
