"""The events of one input, with their times and cutoffs. The counterpart of `event_rows.sql`."""

from functools import cached_property

import numpy as np

from tallyvec.aggregation.column_parser import ColumnParser
from tallyvec.aggregation.frames import ALL_ROWS, DictionaryColumn, Frame, RowSelection
from tallyvec.aggregation.time_parsing import parse_span
from tallyvec.log import log


class InputEvents:
    """The rows of `frame` that count as events. Under a spine, a row is one event for each cutoff that it precedes.

    `group_events` sets its attributes, each of whose arrays has one entry for each event.
    """

    def __init__(self, parser: ColumnParser, frame: Frame) -> None:
        self.parser = parser
        self.config = parser.input_config
        self.frame = frame
        self.selected_rows: RowSelection = ALL_ROWS
        """The row in `frame`."""
        self.group_indices: np.ndarray = np.zeros(frame.row_count, np.int32)
        """The output row. Until `group_events` has assigned those, it is the entity, or -1 for a null key."""
        self.times: list[np.ndarray] = []
        """The `time` and the `known_at`, as far as the input has them."""
        self.cutoffs: np.ndarray | int | None = None
        """The cutoff, or one for all events."""
        self.waits_for_day_end = False
        """Whether a date with no time of day precedes a cutoff only once its day has ended."""

    def select(self, event_indices: np.ndarray) -> None:
        """Keep the events at `event_indices`, which is a mask, or indices that can repeat."""
        self.selected_rows = np.arange(self.frame.row_count)[self.selected_rows][event_indices]
        self.group_indices = self.group_indices[event_indices]
        self.times = [times[event_indices] for times in self.times]

    def exclude(self, is_excluded: np.ndarray, reason: str, log_level: int) -> None:
        """Drop the events where `is_excluded`, and log their number and the `reason` at `log_level`."""
        excluded_count = np.count_nonzero(is_excluded)
        if excluded_count:
            origin = f" of `{self.config.name}`" if self.config.name else ""
            log.log(log_level, f"tallyvec: {excluded_count:,} rows{origin} left out ({reason}).")
            self.select(~is_excluded)

    def get_time_column(self, option: str) -> DictionaryColumn:
        """Return the column that `option`, which is `time` or `known_at`, names."""
        return self.frame.get_column(self.config.time_columns[option], option)

    def get_window_selection(self, window: str | None) -> RowSelection:
        """Return a mask of the events in `window`, or `ALL_ROWS` if it has no limit."""
        span = parse_span(window)
        return self._window_ages <= span if span else ALL_ROWS

    def get_usable_from(self) -> np.ndarray:
        """Return the instant that a cutoff must follow for each event to count."""
        instants = [
            self.get_last_instants(self.get_time_column(option), times)
            for option, times in zip(self.config.time_columns, self.times, strict=True)
        ]
        usable_from: np.ndarray = np.maximum(instants[0], instants[-1])
        return usable_from

    def get_last_instants(self, column: DictionaryColumn, times: np.ndarray) -> np.ndarray:
        """Return the last instant that each event's value in `column` can denote. `times` has those values."""
        if not self.waits_for_day_end:
            return times
        reader = self.parser.time_reader
        return reader.get_last_instants(times, reader.read_periods(column, self.selected_rows))

    def get_cutoffs(self) -> np.ndarray | int:
        """Return `cutoffs`, for a feature that is known to have them."""
        assert self.cutoffs is not None
        return self.cutoffs

    @cached_property
    def _window_ages(self) -> np.ndarray:
        """The age by which each event enters windows. It is first read after `group_events` has set the cutoffs."""
        reader = self.parser.time_reader
        periods = reader.read_periods(self.get_time_column("time"), self.selected_rows)
        return reader.get_window_ages(self.times[0], periods, self.get_cutoffs(), self.waits_for_day_end)
