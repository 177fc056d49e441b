"""Sums, counts, extremes and ages of each row's events. The counterpart of the macro `_build_aggregate`."""

from typing import Any

import numpy as np
import pyarrow as pa

from tallyvec.aggregation.column_parser import NULL_CODE
from tallyvec.aggregation.frames import DictionaryColumn, RowSelection
from tallyvec.aggregation.grouping import EventGroups
from tallyvec.aggregation.input_events import InputEvents
from tallyvec.aggregation.time_parsing import DAY_MICROSECONDS
from tallyvec.aggregation.time_patterns import has_two_digit_year
from tallyvec.config.columns import AggregateConfig, build_column_name
from tallyvec.errors import TallyvecError
from tallyvec.log import log
from tallyvec.model.encoded_levels import find_run_boundaries

KINDS_WITH_CUTOFF = ("days_since", "days_since_first", "days_since_last")
"""The kinds of aggregate that measure up to a cutoff."""


def compute_aggregate(groups: EventGroups, aggregate: AggregateConfig) -> np.ndarray:
    """Return the value of `aggregate` for each row of `groups`, with NaN for null."""
    events = groups.inputs[aggregate.input]
    kind = aggregate.kind
    row_count = groups.row_count
    window_events = events.get_window_selection(aggregate.window)
    row_indices = events.group_indices[window_events]
    if kind == "events":
        return np.bincount(row_indices, minlength=row_count)
    if kind in ("days_since_first", "days_since_last"):
        days = (events.get_cutoffs() - events.times[0]) / DAY_MICROSECONDS
        return _reduce_per_row(np.fmax if kind == "days_since_first" else np.fmin, days, row_indices, row_count)

    column = events.frame.get_column(aggregate.column, "count_distinct" if kind == "distinct" else kind)
    if kind == "days_since":
        return _reduce_per_row(np.fmin, _count_days_since(events, column, aggregate), row_indices, row_count)
    if kind in ("count", "distinct"):
        return _count_values(events, column, window_events, row_count, is_distinct=kind == "distinct")

    numbers = events.parser.parse_numbers(column, events.selected_rows)[window_events]
    if kind in ("min", "max"):
        return _reduce_per_row(np.fmin if kind == "min" else np.fmax, numbers, row_indices, row_count)
    is_present: np.ndarray = ~np.isnan(numbers)
    present_row_indices = row_indices[is_present]
    counts: np.ndarray = np.bincount(present_row_indices, minlength=row_count)
    sums: np.ndarray = np.bincount(present_row_indices, numbers[is_present], row_count)
    if kind == "mean":
        means: np.ndarray = sums / np.where(counts, counts, np.nan)
        return means
    magnitudes: np.ndarray = np.abs(sums)
    if magnitudes.max(initial=0) >= 2**63 and is_integer_column(column):
        raise TallyvecError(
            f"the sum of the column `{build_column_name(aggregate.input, column.name)}` is too large for its type,"
            f"{groups.describe_row(int(magnitudes.argmax()))}. Cast it to double, or if a huge value stands for a "
            "missing one, list that in `null_values`."
        )
    # No events sum to 0. Events whose values are all null have an unknown sum.
    has_no_events: np.ndarray = np.bincount(row_indices, minlength=row_count) == 0
    return np.where((counts > 0) | has_no_events, sums, np.nan)


def is_integer_column(column: DictionaryColumn) -> bool:
    """Return whether `column` has an integer type."""
    if isinstance(column.source, pa.Array):
        return bool(pa.types.is_integer(column.source.type))
    return set(map(type, column.values)) - {type(None)} == {int}


def _count_values(
    events: InputEvents, column: DictionaryColumn, window_events: RowSelection, row_count: int, is_distinct: bool
) -> np.ndarray:
    """Return each row's number of non-null values of `column` in `window_events`, or of distinct ones."""
    code_table: dict[Any, int] = {None: NULL_CODE}
    value_codes = [
        code_table.setdefault(repr(value) if isinstance(value, list | dict) else value, len(code_table))
        for value in column.map_values(events.parser.nulls.nullify, events.selected_rows)
    ]
    codes: np.ndarray = column.expand_to_rows(np.array(value_codes, int), events.selected_rows)[window_events]
    pairs: np.ndarray = events.group_indices[window_events].astype(int) * len(code_table) + codes
    pairs = pairs[codes != NULL_CODE]
    if is_distinct:
        pairs.sort()
        pairs = pairs[find_run_boundaries(pairs)[:-1]]
    return np.bincount(pairs // len(code_table), minlength=row_count)


def _count_days_since(events: InputEvents, column: DictionaryColumn, aggregate: AggregateConfig) -> np.ndarray:
    """Return the days from each event's date in `column` to its cutoff, or NaN where that date was not yet known."""
    cutoffs = events.get_cutoffs()
    times = events.parser.time_reader.read_times(column, events.selected_rows)
    days: np.ndarray = (cutoffs - times) / DAY_MICROSECONDS
    # A model that was stored before the option existed has None, and was fitted on the later dates too.
    if aggregate.known_in_advance is not False:
        return days
    is_late: np.ndarray = events.get_last_instants(column, times) >= cutoffs
    late_count = np.count_nonzero(is_late)
    if late_count:
        message = f"tallyvec: in `{aggregate.name}`, {late_count:,} dates after the cutoff count as null."
        if has_two_digit_year(events.config.time_format):
            log.warning(f"{message} `yy` in `time_format` is from 1969 to 2068: write an earlier year with 4 digits.")
        else:
            log.info(message)
    return np.where(is_late, np.nan, days)


def _reduce_per_row(ufunc: np.ufunc, numbers: np.ndarray, row_indices: np.ndarray, row_count: int) -> np.ndarray:
    """Reduce `numbers` by `row_indices` with `ufunc`, which must ignore NaN. A row with no number gets NaN."""
    results = np.full(row_count, np.nan)
    ufunc.at(results, row_indices, numbers)
    return results
