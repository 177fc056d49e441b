"""Collects the levels of a `categorical` column. The counterpart of `collect_list` and `_values_per_level.sql`."""

import numpy as np

from tallyvec.aggregation.frames import ALL_ROWS
from tallyvec.aggregation.grouping import EventGroups
from tallyvec.aggregation.input_events import InputEvents
from tallyvec.aggregation.time_parsing import parse_span
from tallyvec.config.columns import CategoricalConfig, build_column_name
from tallyvec.model.encoded_levels import EncodedLevels, find_run_boundaries


def collect_categorical(groups: EventGroups, categorical: CategoricalConfig) -> dict[str, EncodedLevels]:
    """Return the columns of `__collected` for `categorical`, with a row for each of `groups`.

    Each window has an array of levels, and with a `value` or a `half_life` also a map from level to number.
    """
    events = groups.inputs[categorical.input]
    levels, codes, event_indices = events.parser.parse_categorical(events.frame, categorical, events.selected_rows)
    event_values = None
    if categorical.value:
        value_column = events.frame.get_column(categorical.value, "value")
        event_values = events.parser.parse_numbers(value_column, events.selected_rows)
    row_indices = events.group_indices[event_indices]

    columns = {}
    windows: list[str | None] = [*events.config.windows] or [None]
    for window in windows:
        window_events = events.get_window_selection(window)
        window_items = ALL_ROWS if isinstance(window_events, slice) else window_events[event_indices]
        items = EncodedLevels(levels, codes[window_items], row_indices[window_items], groups.row_count)
        if categorical.is_valued:
            item_events = np.arange(len(events.group_indices))[event_indices][window_items]
            item_values = np.ones(len(item_events)) if event_values is None else event_values[item_events]
            level_values = _aggregate_per_level(categorical, events, items, item_events, item_values)
            columns[build_column_name("values", categorical.name, window)] = level_values
            has_value = ~np.isnan(item_values)
            if not has_value.all():
                # An event whose value is null does not count for the vocabulary either.
                items = EncodedLevels(levels, items.codes[has_value], items.row_indices[has_value], groups.row_count)
        columns[build_column_name("collected", categorical.name, window)] = items
    return columns


def _aggregate_per_level(
    categorical: CategoricalConfig,
    events: InputEvents,
    items: EncodedLevels,
    item_events: np.ndarray,
    item_values: np.ndarray,
) -> EncodedLevels:
    """Reduce the non-null `item_values` to one for each row and level. `item_events` indexes `events`."""
    item_indices: np.ndarray = np.flatnonzero(~np.isnan(item_values))
    pairs: np.ndarray = items.row_indices[item_indices].astype(int) * len(items.levels) + items.codes[item_indices]
    sort_keys = [pairs]
    if categorical.aggregate == "last":
        # `lexsort` sorts by its last key first: the pair, `time`, `known_at`, and then the value.
        time_keys = [times[item_events[item_indices]] for times in reversed(events.times)]
        sort_keys = [item_values[item_indices], *time_keys, pairs]
    order: np.ndarray = np.lexsort(sort_keys)
    item_indices = item_indices[order]
    boundaries = find_run_boundaries(pairs[order])
    starts = boundaries[:-1]
    values: np.ndarray = item_values[item_indices]

    if categorical.aggregate == "last":
        results = values[boundaries[1:] - 1]
    elif categorical.aggregate == "min":
        results = np.minimum.reduceat(values, starts)
    elif categorical.aggregate == "max":
        results = np.maximum.reduceat(values, starts)
    else:
        weights = _compute_decay_weights(categorical, events, item_events[item_indices], boundaries)
        results = np.add.reduceat(values * weights, starts)
        if categorical.aggregate == "mean":
            results = results / np.add.reduceat(weights, starts)
    first_items = item_indices[starts]
    return EncodedLevels(
        items.levels, items.codes[first_items], items.row_indices[first_items], items.row_count, results
    )


def _compute_decay_weights(
    categorical: CategoricalConfig, events: InputEvents, event_indices: np.ndarray, boundaries: np.ndarray
) -> np.ndarray:
    """Return the weight by `half_life` of each of `event_indices`. `boundaries` delimit each row's levels."""
    half_life = parse_span(categorical.half_life)
    if not half_life:
        return np.ones(len(event_indices))
    event_ages: np.ndarray = events.get_cutoffs() - events.times[0]
    ages: np.ndarray = event_ages[event_indices] / half_life
    if categorical.aggregate == "mean":
        # A mean counts from the level's most recent event, or the weights of old events would all round to 0.
        min_ages: np.ndarray = np.minimum.reduceat(ages, boundaries[:-1])
        run_lengths: np.ndarray = np.diff(boundaries)
        ages = ages - min_ages.repeat(run_lengths)
    weights: np.ndarray = np.exp2(-ages)
    return weights
