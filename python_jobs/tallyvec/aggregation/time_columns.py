"""A column of times, and when each of them precedes a cutoff. The counterpart of `macros/events/day_end.sql`.

Times are microseconds since 1970 in UTC. They are floats, which are exact for centuries around 1970, and NaN is null.
"""

from datetime import UTC, datetime, time, tzinfo
from typing import Any

import numpy as np
import pyarrow as pa

from tallyvec.aggregation.frames import DictionaryColumn, RowSelection
from tallyvec.aggregation.time_parsing import DAY_MICROSECONDS, Period, get_period, parse_time
from tallyvec.aggregation.time_zones import convert_to_local, convert_to_utc, load_zone
from tallyvec.aggregation.values import NullValueMatcher
from tallyvec.config.feature_set import InputConfig

_NUMPY_UNITS = {Period.DAY: "D", Period.MONTH: "M", Period.YEAR: "Y"}


def waits_for_day_end(as_of: float | None) -> bool:
    """Return whether a date with no time of day precedes `as_of` only once its day has ended.

    An `as_of` with a fraction of one microsecond repeats an automatic cutoff, which follows every row of its build.
    """
    return as_of is not None and as_of % 1_000_000 != 1


def _is_local_midnight(value: Any) -> bool:
    return isinstance(value, datetime) and value.tzinfo is None and value.time() == time()


class TimeReader:
    """Reads the time columns of `input_config` by its `time_format` and `time_zone`, with `nulls` as null.

    `fitted_types` has the input's entry in the model's `ColumnTypes`, if the model recorded any.
    """

    def __init__(
        self, input_config: InputConfig, nulls: NullValueMatcher, fitted_types: dict[str, str] | None = None
    ) -> None:
        self.zone = load_zone(input_config.time_zone)
        self._pattern = input_config.time_format
        self._nulls = nulls
        self._fitted_types = fitted_types

    def read_times(self, column: DictionaryColumn, rows: RowSelection) -> np.ndarray:
        """Return the time in each of the `rows` of `column`. That of a date is the start of its day."""
        zone = self.get_zone(column)
        array = self._get_temporal_array(column)
        if array is not None:
            times = np.asarray(array.cast(pa.timestamp("us")).cast(pa.int64()), float)[rows]
            return convert_to_utc(times, zone)
        return column.map_rows_to_floats(
            lambda value: parse_time(self._nulls.trim_and_nullify(value), self._pattern, zone), rows
        )

    def read_periods(self, column: DictionaryColumn, rows: RowSelection) -> np.ndarray | None:
        """Return the `Period` in each of the `rows` of `column`, or None if all have a time of day."""
        array = self._get_temporal_array(column)
        if array is not None:
            is_date = pa.types.is_date(array.type) or self._is_converted_date(column)
            return np.full(len(array), Period.DAY, np.int8)[rows] if is_date else None
        if self._is_converted_date(column):
            return np.full(len(column.source), Period.DAY, np.int8)[rows]
        periods = column.map_values(lambda value: get_period(self._nulls.trim_and_nullify(value), self._pattern), rows)
        return column.expand_to_rows(np.array(periods, np.int8), rows) if any(periods) else None

    def get_zone(self, column: DictionaryColumn) -> tzinfo:
        """Return the zone in which to read those values of `column` that have none."""
        return UTC if column.is_utc else self.zone

    def get_last_instants(self, times: np.ndarray, periods: np.ndarray | None) -> np.ndarray:
        """Return the last microsecond that each of `times` can denote, given its entry in `periods`."""
        if periods is None:
            return times
        last_instants = times.copy()
        for period, unit in _NUMPY_UNITS.items():
            indices = np.flatnonzero(periods == period)
            if len(indices):
                local_times = np.nan_to_num(convert_to_local(times[indices], self.zone))
                starts = local_times.astype("int64").astype("datetime64[us]").astype(f"datetime64[{unit}]")
                next_starts = starts + np.array(1, f"timedelta64[{unit}]")
                next_microseconds = next_starts.astype("datetime64[us]").astype("int64").astype(float)
                last_instants[indices] = convert_to_utc(next_microseconds, self.zone) - 1
        return np.where(np.isnan(times), np.nan, last_instants)

    def get_window_ages(
        self, times: np.ndarray, periods: np.ndarray | None, cutoffs: np.ndarray | int, is_floored: bool
    ) -> np.ndarray:
        """Return the ages at `cutoffs` by which events with these `times` and `periods` enter windows.

        A date's age is counted on the local calendar, and if `is_floored`, to the start of the cutoff's day.
        """
        ages: np.ndarray = cutoffs - times
        if periods is None:
            return ages
        window_ends = convert_to_local(np.atleast_1d(np.asarray(cutoffs, float)), self.zone)
        if is_floored:
            window_ends = window_ends - window_ends % DAY_MICROSECONDS
        return np.where(periods != Period.INSTANT, window_ends - convert_to_local(times, self.zone), ages)

    def _is_converted_date(self, column: DictionaryColumn) -> bool:
        """Return whether `column` holds dates that a reader such as pandas has converted to timestamps.

        It does if the model was fitted on another type there, and every value is a midnight with no zone.
        """
        if self._fitted_types is None or column.is_utc:
            return False
        if self._fitted_types.get(column.name.lower(), "string").startswith("timestamp"):
            return False
        array = self._get_temporal_array(column)
        if array is not None:
            return not (array.drop_null().cast(pa.int64()).to_numpy() % DAY_MICROSECONDS).any()
        return all(value is None or _is_local_midnight(value) for value in column.values)

    def _get_temporal_array(self, column: DictionaryColumn) -> pa.Array | None:
        """Return `column` as Arrow dates or timestamps if it is such, and `null_values` can match none of them."""
        source = column.source
        if not self._nulls.has_only_words or not isinstance(source, pa.Array):
            return None
        return source if pa.types.is_timestamp(source.type) or pa.types.is_date(source.type) else None
